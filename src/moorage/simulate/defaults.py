"""What the API server, or a node's kubelet, fills in on an object that has passed validation."""

from collections.abc import Callable
from typing import Any

import msgspec

from moorage.api.meta import Kind
from moorage.api.node import HOSTNAME_LABEL, NAMESPACE, NODE
from moorage.api.pod import PodSpec
from moorage.api.quantity import NANO, ResourceList, milli_value, nanos
from moorage.api.requests import CPU, MEMORY, PODS, Amounts, spec_requests
from moorage.api.storage import PERSISTENT_VOLUME
from moorage.api.workloads import REPLICATION_CONTROLLER
from moorage.simulate.manifests import Body, Manifest

KUBELET_MAX_PODS = 110

_GRACE_SECONDS = 30


def apply_defaults(manifest: Manifest) -> None:
    """Pods are not defaulted here but on admission, which those of workloads go through too."""
    if default := _DEFAULTS.get(manifest.kind):
        default(manifest)


def default_pod_spec(spec: Body) -> None:
    for container in containers(spec):
        resources = container.get("resources", {})
        if requests := resources.get("limits", {}) | resources.get("requests", {}):
            resources["requests"] = _rounded(requests)
        for port in container.get("ports", ()):
            port["protocol"] = port.get("protocol") or "TCP"
            if spec.get("hostNetwork") and not port.get("hostPort"):
                port["hostPort"] = port.get("containerPort", 0)
    for field in ("schedulerName", "restartPolicy"):
        if not spec.get(field):
            spec.pop(field, None)
    grace = spec.get("terminationGracePeriodSeconds", _GRACE_SECONDS)
    spec["terminationGracePeriodSeconds"] = 1 if grace < 0 else grace
    if limits := spec.get("resources", {}).get("limits"):
        # What the containers ask for comes before the pod's limit.
        summed = {
            name: f"{amount}m" if name == CPU else amount
            for name, amount in container_requests(spec).items()
            if name in (CPU, MEMORY)
        }
        spec["resources"]["requests"] = limits | summed | spec["resources"].get("requests", {})


def containers(spec: Body) -> list[Body]:
    return [*spec["containers"], *spec.get("initContainers", ())]


def container_requests(spec: Body) -> Amounts:
    only = {part: spec.get(part, ()) for part in ("containers", "initContainers")}
    return spec_requests(msgspec.convert(only, PodSpec))


def _rounded(resources: ResourceList) -> ResourceList:
    """The API server keeps nothing finer than a thousandth."""
    return {
        name: f"{milli_value(amount)}m" if nanos(amount) % (NANO // 1000) else amount
        for name, amount in resources.items()
    }


def _default_node(node: Manifest) -> None:
    status = node.body.setdefault("status", {})
    capacity = status.get("capacity", {})
    status["allocatable"] = dict(status.get("allocatable") or capacity)
    if not node.is_stored:
        status["allocatable"].setdefault(PODS, capacity.get(PODS, KUBELET_MAX_PODS))
        labels = node.metadata.setdefault("labels", {})
        labels.setdefault(HOSTNAME_LABEL, node.name)
        labels.setdefault("kubernetes.io/os", "linux")


def _default_namespace(namespace: Manifest) -> None:
    namespace.metadata.setdefault("labels", {})["kubernetes.io/metadata.name"] = namespace.name


def _default_replication_controller(controller: Manifest) -> None:
    if not controller.spec.get("selector"):
        template = controller.spec["template"]
        controller.spec["selector"] = template.get("metadata", {}).get("labels", {})


def _default_volume(volume: Manifest) -> None:
    """The volume controller, not the API server, would do this."""
    status = volume.body.get("status")
    if not isinstance(status, dict) or status.get("phase", "Pending") == "Pending":
        volume.body["status"] = {"phase": "Available"}


_DEFAULTS: dict[Kind[Any], Callable[[Manifest], None]] = {
    NODE: _default_node,
    NAMESPACE: _default_namespace,
    PERSISTENT_VOLUME: _default_volume,
    REPLICATION_CONTROLLER: _default_replication_controller,
}
