"""Kinds that a simulation reads to do the work of the API server and the controllers."""

from moorage.api.devices import API_VERSION, ResourceClaimTemplate
from moorage.api.meta import Kind, Object

DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments", Object)
DAEMON_SET = Kind("apps/v1", "DaemonSet", "daemonsets", Object)
LIMIT_RANGE = Kind("v1", "LimitRange", "limitranges", Object)
RESOURCE_CLAIM_TEMPLATE = Kind(
    API_VERSION, "ResourceClaimTemplate", "resourceclaimtemplates", ResourceClaimTemplate
)
RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", Object, namespaced=False)
