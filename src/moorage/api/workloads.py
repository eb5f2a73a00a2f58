"""Objects whose selectors say which pods belong together, and that make pods again."""

from moorage.api.meta import Kind, Model, Object, ObjectMeta
from moorage.api.selectors import LabelSelector

# These control a pod, but do not replace it: a static pod's node, and owners of one-off steps.
_NO_REPLACEMENT = frozenset({"Node", "SparkApplication", "TaskRun", "Workflow"})


def is_made_again(pod: ObjectMeta) -> bool:
    """Whether a controller will replace the pod if it is deleted."""
    return pod.controller is not None and pod.controller.kind not in _NO_REPLACEMENT


class _PlainSelectorSpec(Model, frozen=True):
    selector: dict[str, str] | None = None


class Service(Object, frozen=True):
    spec: _PlainSelectorSpec = _PlainSelectorSpec()


class ReplicationController(Object, frozen=True):
    spec: _PlainSelectorSpec = _PlainSelectorSpec()


class _TemplateMeta(Model, frozen=True):
    annotations: dict[str, str] = {}


class _TemplateContainer(Model, frozen=True):
    name: str = ""


class _TemplateSpec(Model, frozen=True):
    containers: tuple[_TemplateContainer, ...] = ()


class _Template(Model, frozen=True):
    metadata: _TemplateMeta = _TemplateMeta()
    spec: _TemplateSpec = _TemplateSpec()


class _WorkloadSpec(Model, frozen=True):
    selector: LabelSelector | None = None
    template: _Template = _Template()
    replicas: int | None = None


class _WorkloadStatus(Model, frozen=True):
    desired_number_scheduled: int = 0


class Workload(Object, frozen=True):
    """A Deployment, or any kind that has its pods' selector and template in the same places."""

    spec: _WorkloadSpec = _WorkloadSpec()
    status: _WorkloadStatus = _WorkloadStatus()

    @property
    def wanted_pods(self) -> int:
        return self.spec.replicas or self.status.desired_number_scheduled

    @property
    def container_names(self) -> list[str]:
        return [container.name for container in self.spec.template.spec.containers]


SERVICE = Kind("v1", "Service", "services", Service)
REPLICATION_CONTROLLER = Kind(
    "v1", "ReplicationController", "replicationcontrollers", ReplicationController
)
REPLICA_SET = Kind("apps/v1", "ReplicaSet", "replicasets", Workload)
STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets", Workload)
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments", Workload)
DAEMON_SET = Kind("apps/v1", "DaemonSet", "daemonsets", Workload)
