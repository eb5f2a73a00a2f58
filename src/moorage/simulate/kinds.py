"""Kinds that a simulation reads to do the work of the API server and the controllers."""

from dataclasses import replace
from typing import Any

from moorage.api.devices import API_VERSION, ResourceClaimTemplate
from moorage.api.meta import Kind, Object
from moorage.api.owners.ray import RAY_CLUSTER

DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments", Object)
DAEMON_SET = Kind("apps/v1", "DaemonSet", "daemonsets", Object)
LIMIT_RANGE = Kind("v1", "LimitRange", "limitranges", Object)
RESOURCE_CLAIM_TEMPLATE = Kind(
    API_VERSION, "ResourceClaimTemplate", "resourceclaimtemplates", ResourceClaimTemplate
)
RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", Object, namespaced=False)

CRON_JOB = Kind("batch/v1", "CronJob", "cronjobs", Object)
RAY_JOB = Kind("ray.io/v1", "RayJob", "rayjobs", Object)
RAY_SERVICE = Kind("ray.io/v1", "RayService", "rayservices", Object)
# KubeRay still serves these, with the same fields.
OLD_VERSIONS: dict[Kind[Any], Kind[Any]] = {
    replace(kind, api_version="ray.io/v1alpha1"): kind
    for kind in (RAY_CLUSTER, RAY_JOB, RAY_SERVICE)
}
SPARK_APPLICATION = Kind(
    "sparkoperator.k8s.io/v1beta2", "SparkApplication", "sparkapplications", Object
)
VOLCANO_JOB = Kind("batch.volcano.sh/v1alpha1", "Job", "jobs", Object)
_TRAINER = "trainer.kubeflow.org/v1alpha1"
TRAINING_RUNTIME = Kind(_TRAINER, "TrainingRuntime", "trainingruntimes", Object)
CLUSTER_TRAINING_RUNTIME = Kind(
    _TRAINER, "ClusterTrainingRuntime", "clustertrainingruntimes", Object, namespaced=False
)
