"""Volcano's Queues, and the marks that it reads on pods and PodGroups."""

from collections.abc import Mapping

import msgspec

from moorage.api.booleans import BOOLEANS
from moorage.api.meta import Kind, Model, Object
from moorage.api.pod import Pod
from moorage.api.quantity import ResourceList

QUEUE_ANNOTATION = "scheduling.volcano.sh/queue-name"
PREEMPTABLE = "volcano.sh/preemptable"
TASK_PRIORITY = "volcano.sh/task-priority"
EVICT = "Evict"  # the reason of a victim's event, and of its condition Ready=False
ROOT_QUEUE = "root"
DEFAULT_QUEUE = "default"
# A scheduling gate, and the annotation by which a pod asks Volcano's webhook for it.
QUEUE_GATE = "scheduling.volcano.sh/queue-allocation-gate"

# A PodGroup's phases.
PENDING, INQUEUE, RUNNING, UNKNOWN, COMPLETED = (
    "Pending",
    "Inqueue",
    "Running",
    "Unknown",
    "Completed",
)


class Guarantee(Model, frozen=True):
    resource: ResourceList = {}


class NodeGroupNames(Model, frozen=True):
    required: tuple[str, ...] = msgspec.field(
        default=(), name="requiredDuringSchedulingIgnoredDuringExecution"
    )
    preferred: tuple[str, ...] = msgspec.field(
        default=(), name="preferredDuringSchedulingIgnoredDuringExecution"
    )


class QueueAffinity(Model, frozen=True):
    node_group_affinity: NodeGroupNames = NodeGroupNames()
    node_group_anti_affinity: NodeGroupNames = NodeGroupNames()


class QueueSpec(Model, frozen=True):
    weight: int = 1
    priority: int = 0
    parent: str = ""
    reclaimable: bool = True
    capability: ResourceList = {}
    deserved: ResourceList = {}
    guarantee: Guarantee = msgspec.field(default_factory=Guarantee)
    affinity: QueueAffinity | None = None


class QueueStatus(Model, frozen=True):
    state: str = ""
    pending: int = 0
    inqueue: int = 0
    running: int = 0
    unknown: int = 0
    completed: int = 0
    allocated: ResourceList | None = None


class Queue(Object, frozen=True):
    spec: QueueSpec = msgspec.field(default_factory=QueueSpec)
    status: QueueStatus = QueueStatus()


QUEUE = Kind(
    "scheduling.volcano.sh/v1beta1", "Queue", "queues", Queue, namespaced=False, optional=True
)


def asks_for_queue_gate(pod: Pod) -> bool:
    return pod.metadata.annotations.get(QUEUE_GATE) == "true"


def is_at_queue_gate(pod: Pod) -> bool:
    """Whether its only gate is the one that the scheduler lifts."""
    gates = pod.spec.scheduling_gates
    return len(gates) == 1 and gates[0].name == QUEUE_GATE and asks_for_queue_gate(pod)


def is_preemptable(
    annotations: Mapping[str, str], labels: Mapping[str, str], *, default: bool
) -> bool:
    """The annotation counts before the label. What cannot be read means no."""
    mark = annotations.get(PREEMPTABLE, labels.get(PREEMPTABLE))
    return default if mark is None else BOOLEANS.get(mark, False)


def eviction_message(action: str) -> str:
    return f"Pod is evicted, because of {action}"
