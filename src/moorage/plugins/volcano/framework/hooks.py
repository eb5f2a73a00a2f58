"""A plugin in a tier is a `JobPlugin` that inherits each hook that it serves.

For nodes it may also inherit the engine's stages, such as `Filter`, `Score` and `Reserve`. No hook
may wait or do I/O. `tiers.py` says how the answers combine.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal

from moorage.api.requests import Amounts
from moorage.engine.cache.arrays import Floats, RowList
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import Plugin
from moorage.engine.framework.status import Status
from moorage.engine.quotas.tree import Allowance
from moorage.plugins.volcano.framework.arguments import TierArgs, Warn, decode_arguments
from moorage.plugins.volcano.framework.handle import Handle
from moorage.plugins.volcano.framework.job import Job, JobQueue, QuotaRequest, Victim
from moorage.plugins.volcano.framework.ledger import Jobs
from moorage.plugins.volcano.framework.network.fabric import Fabric
from moorage.plugins.volcano.framework.switches import Switches

# True permits, None abstains.
Vote = Status | Literal[True] | None


class Undecided(Exception):
    """From `preemptable` or `reclaimable`: no candidate may go for now, whatever others say."""


class JobPlugin(Plugin):
    """A new conf makes new plugins, so what must outlast one belongs in an `Index`."""

    Args: ClassVar[type[TierArgs]] = TierArgs
    shares_outrank_priority = False  # a borrower waits even for a queue of lower priority
    limits_devices = limits_device_capacities = True  # unless it turns counting them off
    nests_queues = False  # it goes by each Queue's `spec.parent`
    has_fractions = True  # if it has a `Score`
    keeps_gangs = False  # minMember is honoured while it has `enableJobReady`
    accounts_for: tuple[str, ...] = ()  # extended resources that it checks per device
    # The annotations that it reads: of pods, in `Shape.annotations`, and of nodes, to filter.
    pod_annotations: tuple[str, ...] = ()
    node_annotations: tuple[str, ...] = ()

    def __init__(self, args: Any, switches: Switches, cluster: Cluster) -> None:
        """Raises `ValueError` to refuse the conf."""
        super().__init__(args, cluster)
        self.switches = switches
        self.warnings: list[str] = []  # about its arguments, for whoever loads the conf
        self.jobs = cluster.index(Jobs)
        self.handle = cluster.shared(Handle)

    @classmethod
    def variant(cls, switches: Switches) -> "type[JobPlugin]":
        """The class to make, for a plugin to which a switch adds hooks."""
        return cls

    @classmethod
    def read_args(cls, values: Mapping[str, Any], warn: Warn) -> object:
        return decode_arguments(cls.Args, values, warn)

    def filters(self) -> Sequence[Plugin]:
        """What runs before and at placement, while it has `enablePredicate`."""
        return (self,)

    def scorers(self) -> Sequence[tuple[Plugin, int]]:
        """What scores, with weights, while it has `enableNodeOrder`."""
        return ((self, 1),)


# Cycles. They are frequent, so these must be cheap.


class CycleStart(JobPlugin, ABC):
    @abstractmethod
    def cycle_started(self) -> None: ...

    def next_alarm(self) -> float | None:
        """The Unix time by which a cycle should start."""
        return None


class CycleEnd(JobPlugin, ABC):
    @abstractmethod
    def cycle_ended(self) -> None: ...


class JobWatcher(JobPlugin, ABC):
    @abstractmethod
    def job_changed(self, job: Job) -> None:
        """Its group, its phase or its pods may have changed. If it has no group, forget it."""


# Order. Lower keys go first, and the first plugin whose keys differ decides.


class QueueOrder(JobPlugin, ABC):
    orders_queues_jointly = False  # a queue's key depends on other queues' allocations

    @abstractmethod
    def queue_order(self, queue: JobQueue) -> Any: ...

    def sibling_order(self, queue: JobQueue) -> Any:
        """The same among queues of one parent, where those above make no difference."""
        return self.queue_order(queue)


class JobOrder(JobPlugin, ABC):
    @abstractmethod
    def job_order(self, job: Job) -> Any: ...


class TaskOrder(JobPlugin, ABC):
    @abstractmethod
    def task_order(self, pod: PodInfo) -> Any: ...


# Admission.


class JobEnqueueable(JobPlugin, ABC):
    refuses_for_room = False  # so its refusal does not hold for a job that may reserve that room

    @abstractmethod
    def enqueueable(self, job: Job) -> Vote:
        """Whether a job that has minResources may leave Pending."""


class JobValid(JobPlugin, ABC):
    @abstractmethod
    def valid(self, job: Job) -> Status | None:
        """What is wrong with the job itself. Asked before admission and every placement."""


class Overused(JobPlugin, ABC):
    @abstractmethod
    def overused(self, queue: JobQueue) -> Status | None:
        """Why the queue may take no more idle room. Not asked for a pod that evicts."""


class Allocatable(JobPlugin, ABC):
    @abstractmethod
    def allocatable(self, request: QuotaRequest) -> Status | None:
        """Why the queue may not have these pods. Asked before every placement."""

    def headroom(self, request: QuotaRequest) -> dict[Allowance, int]:
        """By queue and resource, what `allocatable` would have left after the request."""
        return {}


class JobReady(JobPlugin, ABC):
    @abstractmethod
    def ready(self, job: Job) -> Status | None:
        """The last check of a gang, with its members placed on trial."""


class JobPipelined(JobPlugin, ABC):
    @abstractmethod
    def pipelined(self, job: Job) -> bool | None:
        """Whether a gang that does not fit may have room nominated at once. None abstains."""


# Nodes.


class JobTopology(JobPlugin, ABC):
    LABELS_SETTING = "the plugin network-topology-aware its topology.node-labels"

    @abstractmethod
    def fabric(self) -> Fabric:
        """The network in which jobs with a `networkTopology` are placed."""


class BestNode(JobPlugin, ABC):
    @abstractmethod
    def best_node(self, pod: PodInfo, rows: RowList, scores: Floats) -> int | None:
        """One of the rows, to take whatever its score. None abstains."""


# Evictions. Candidates come least important first, and all that are returned may go at once.
# A guard is a plugin whose refusal of a victim no other tier can overrule.


class JobStarving(JobPlugin, ABC):
    @abstractmethod
    def starving(self, job: Job) -> bool:
        """Whether the job may preempt."""


class Preemptable(JobPlugin, ABC):
    guards_preempt = False
    guards_gang_preempt = False  # in that action, whatever its switches say

    @abstractmethod
    def preemptable(
        self, request: QuotaRequest, candidates: Sequence[Victim]
    ) -> Iterable[Victim] | None:
        """The candidates from the request's own queue that may go. None abstains."""

    def forecast(self, *, lower: bool, elastic: bool) -> bool | None:
        """Whether `preemptable` returns all (True) or none (False) of such pods of other jobs.

        They are of `lower` priority or the same, and of jobs that have a surplus or not.
        """
        return None


class Preemptive(JobPlugin, ABC):
    @abstractmethod
    def preemptive(self, request: QuotaRequest) -> bool:
        """Whether these pods may reclaim."""


class Reclaimable(JobPlugin, ABC):
    guards_reclaim = False
    guards_gang_reclaim = False  # in that action, whatever its switches say

    @abstractmethod
    def reclaimable(
        self, request: QuotaRequest, candidates: Sequence[Victim]
    ) -> Iterable[Victim] | None:
        """The candidates from other queues that may go. None abstains."""


class FairShare(Preemptive, Reclaimable, ABC):
    """Decides what each queue deserves. Without one that is a guard, nothing is reclaimed."""

    @abstractmethod
    def within_share(self, queue: JobQueue, amounts: Amounts) -> bool:
        """Whether the queue would deserve this much, however little it asks for now."""

    @abstractmethod
    def lends(self, queue: JobQueue) -> bool:
        """False if `reclaimable` would return nothing of this queue."""

    def update_shares(self) -> None:
        """Note in `jobs.queue_log` each queue whose share has changed since the last call.

        `lends`, `deserves` and the order of queues are asked again only about those in that log.
        """
        self.jobs.queue_log.note_all()

    def deserved(self, queue: JobQueue) -> Amounts:
        """For people: its share as of now, if that is an amount."""
        return {}

    def is_contested(self, job: Job) -> bool:
        """Whether another queue asks for more than its share, and nothing refuses it that."""
        return False

    def deserves(self, request: QuotaRequest) -> bool:
        """Whether its queue would still be within that amount."""
        return True


class VictimTasks(JobPlugin, ABC):
    @abstractmethod
    def victims(self, *, shuffling: bool) -> Iterable[PodInfo]:
        """Pods to evict for no other pod's sake. Asked if the conf has preempt or shuffle."""


class ShuffleGuard(JobPlugin, ABC):
    @abstractmethod
    def may_shuffle(self, pods: Sequence[PodInfo]) -> Iterable[PodInfo]:
        """Of the pods that any plugin's `victims` named, those that may all go."""

    def shuffled(self, pods: Sequence[PodInfo]) -> None:
        """These are about to be evicted."""
