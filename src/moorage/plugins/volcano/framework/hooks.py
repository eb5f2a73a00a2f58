"""What a plugin in a tier looks like. It overrides the hooks that it has an opinion on.

For nodes it may also have the `filter`, `pre_filter`, `score` and `reserve` stages of any plugin.
No hook may wait or do I/O.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

from moorage.api.requests import Amounts
from moorage.engine.cache.arrays import Floats, Mask, RowList
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import Plugin
from moorage.engine.framework.status import Status
from moorage.engine.gangs.model import Demand
from moorage.engine.quotas.tree import Allowance
from moorage.plugins.volcano.framework.arguments import Arguments
from moorage.plugins.volcano.framework.handle import Handle
from moorage.plugins.volcano.framework.job import Job, JobQueue, QuotaRequest, Victim
from moorage.plugins.volcano.framework.ledger import Jobs

# True permits, None abstains.
Vote = Status | Literal[True] | None


class Undecided(Exception):
    """From `preemptable` or `reclaimable`: no candidate may go for now, whatever others say."""


class JobPlugin(Plugin):
    """A new conf makes new plugins, so what must outlast one belongs in an `Index`."""

    # The hooks on victims in which no other tier may overrule it.
    guards: tuple[str, ...] = ()
    guards_from_gangs = False  # in gangpreempt and gangreclaim, whatever its switches say
    orders_queues_jointly = False  # a queue's place depends on other queues' allocations
    shares_outrank_priority = False  # a borrower waits even for a queue of lower priority
    nests_queues = False  # it goes by each Queue's `spec.parent`
    has_fractions = True  # if it has a `Score`
    keeps_gangs = False  # minMember is honoured while it has `enableJobReady`
    keeps_close = False  # a hard networkTopology is honoured while it has `enablePredicate`
    accounts_for: tuple[str, ...] = ()  # extended resources that it checks in the nodes' stead
    # The annotations that it reads: of pods, in `Shape.annotations`, and of nodes, to filter.
    pod_annotations: tuple[str, ...] = ()
    node_annotations: tuple[str, ...] = ()

    def __init__(self, args: Arguments, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self.args = args
        self.jobs = cluster.index(Jobs)
        self.handle = cluster.shared(Handle)

    def serves(self, hook: str) -> bool:
        return getattr(type(self), hook) is not getattr(JobPlugin, hook)

    def filters(self) -> Sequence[Plugin]:
        """What runs before and at placement, while it has `enablePredicate`."""
        return (self,)

    def scorers(self) -> Sequence[tuple[Plugin, int]]:
        """What scores, with weights, while it has `enableNodeOrder`."""
        return ((self, 1),)

    # Cycles. They are frequent, so these must be cheap.

    def cycle_started(self) -> None:
        pass

    def cycle_ended(self) -> None:
        pass

    def next_alarm(self) -> float | None:
        """The Unix time by which a cycle should start."""
        return None

    def job_changed(self, job: Job) -> None:
        """Its group, its phase or its pods may have changed. If it has no group, forget it."""

    # Order. Lower keys go first, and the first plugin to see a difference decides.

    def queue_order(self, queue: JobQueue) -> Any:
        return 0

    def sibling_order(self, queue: JobQueue) -> Any:
        """The same among queues of one parent, where those above make no difference."""
        return self.queue_order(queue)

    def job_order(self, job: Job) -> Any:
        return 0

    def task_order(self, pod: PodInfo) -> Any:
        return 0

    # Admission.

    def enqueueable(self, job: Job) -> Vote:
        """Whether a job that has minResources may leave Pending."""
        return None

    def valid(self, job: Job) -> Status | None:
        """Asked before every placement, as are the next two."""
        return None

    def overused(self, queue: JobQueue) -> Status | None:
        return None

    def allocatable(self, request: QuotaRequest) -> Status | None:
        return None

    def ready(self, job: Job) -> Status | None:
        """The last word on a gang, with its members seated."""
        return None

    def pipelined(self, job: Job) -> bool | None:
        """Whether a gang that does not fit may hold room at once. None abstains."""
        return None

    # Shares.

    def headroom(self, request: QuotaRequest) -> dict[Allowance, int]:
        """By queue and resource, what `allocatable` would have left after the claim."""
        return {}

    def deserved(self, queue: JobQueue) -> Amounts:
        """For people: its share, as of now."""
        return {}

    def within_share(self, queue: JobQueue, amounts: Amounts) -> bool | None:
        """Whether the queue would deserve this much, however little it asks for now."""
        return None

    # Nodes.

    def domains(self, job: Job) -> Callable[[Demand], Iterable[Mask]] | None:
        """For a gang that must stay together: how to list the places, best first."""
        return None

    def best_node(self, pod: PodInfo, rows: RowList, scores: Floats) -> int | None:
        """One of the rows, to take whatever its score."""
        return None

    # Evictions. Candidates come least important first, and all that are returned may go at once.

    def starving(self, job: Job) -> bool:
        """Whether the job may preempt."""
        return True

    def preemptable(
        self, request: QuotaRequest, candidates: Sequence[Victim]
    ) -> Iterable[Victim] | None:
        """None abstains."""
        return None

    def forecast(self, *, lower: bool, elastic: bool) -> bool | None:
        """Whether `preemptable` returns all (True) or none (False) of such pods of other jobs.

        They are of `lower` priority or the same, and of jobs that have a surplus or not.
        """
        return None

    def is_contested(self, job: Job) -> bool:
        """Whether another queue asks for more than its share, and nothing refuses it that."""
        return False

    def deserves(self, request: QuotaRequest) -> bool:
        """Whether its queue would still be within its share."""
        return True

    def preemptive(self, request: QuotaRequest) -> bool:
        """Whether these pods may reclaim."""
        return True

    def lends(self, queue: JobQueue) -> bool:
        """False if `reclaimable` would return nothing of this queue. Only guards are asked."""
        return True

    def reclaimable(
        self, request: QuotaRequest, candidates: Sequence[Victim]
    ) -> Iterable[Victim] | None:
        return None

    def victims(self, *, shuffling: bool) -> Iterable[PodInfo]:
        """Pods to evict for no other pod's sake. Asked if the conf has preempt or shuffle."""
        return ()

    def may_shuffle(self, pods: Sequence[PodInfo]) -> Iterable[PodInfo]:
        """Of the pods that any plugin's `victims` named, those that may all go."""
        return pods

    def shuffled(self, pods: Sequence[PodInfo]) -> None:
        """These are about to be evicted."""
