"""Dominant resource fairness: the job with the smallest share of the cluster goes first."""

from collections.abc import Iterator, Sequence
from typing import Any

from moorage.api.amounts import add_to, dominant_share, sum_of
from moorage.api.requests import Amounts
from moorage.engine.cache.cluster import Cluster
from moorage.plugins.volcano.framework.arguments import TierArgs
from moorage.plugins.volcano.framework.hooks import (
    FairShare,
    JobOrder,
    JobPlugin,
    JobWatcher,
    Preemptable,
    QueueOrder,
)
from moorage.plugins.volcano.framework.job import Job, JobQueue, QuotaRequest, Victim
from moorage.plugins.volcano.framework.switches import Switches
from moorage.plugins.volcano.ordering.hierarchy.balance import Balance, is_due
from moorage.plugins.volcano.ordering.hierarchy.order import Order
from moorage.plugins.volcano.ordering.hierarchy.tree import Paths, paths_of

_TOLERANCE = 1e-6


def fairer_without(
    request: QuotaRequest, victim: Victim, left: dict[Job, Amounts], total: Amounts
) -> bool:
    """Whether the victim's job would keep a share at least as large as the preemptor's.

    If so, the victim is subtracted from `left`, which has what each job would still hold.
    """
    after = dict(left.setdefault(victim.job, victim.job.staying))
    add_to(after, victim.amounts, -1)
    own = dominant_share(sum_of([request.job.staying, request.amounts]), total)
    if own > dominant_share(after, total) + _TOLERANCE:
        return False
    left[victim.job] = after
    return True


class Drf(JobOrder, Preemptable):
    @classmethod
    def variant(cls, switches: Switches) -> type[JobPlugin]:
        return HierarchicalDrf if switches.hierarchy else Drf

    def job_order(self, job: Job) -> float:
        return dominant_share(job.allocated, self.jobs.total)

    def preemptable(self, request: QuotaRequest, candidates: Sequence[Victim]) -> Iterator[Victim]:
        left: dict[Job, Amounts] = {}
        return (v for v in candidates if fairer_without(request, v, left, self.jobs.total))

    def forecast(self, *, lower: bool, elastic: bool) -> bool | None:
        return None if elastic else False


class HierarchicalDrf(Drf, JobWatcher, QueueOrder, FairShare):
    """With `enableHierarchy`, drf also shares the cluster out among queues."""

    orders_queues_jointly = True

    def __init__(self, args: TierArgs, switches: Switches, cluster: Cluster) -> None:
        super().__init__(args, switches, cluster)
        self.guards_reclaim = switches.reclaimable
        self._order = Order()
        self._known_paths: tuple[int, Paths] = (-1, {})
        self._known_balance: tuple[int, Balance] | None = None

    def job_changed(self, job: Job) -> None:
        self._order.job_changed(job)

    def queue_order(self, queue: JobQueue) -> Any:
        return self._order.key(queue, self._paths, self.jobs.total)

    def within_share(self, queue: JobQueue, amounts: Amounts) -> bool:
        return is_due(self._paths.get(queue, ()), amounts, self.jobs.total)

    def preemptive(self, request: QuotaRequest) -> bool:
        return not self.guards_reclaim or self._balance.has_lender(request)

    def lends(self, queue: JobQueue) -> bool:
        return self._balance.lends(queue)

    def reclaimable(self, request: QuotaRequest, candidates: Sequence[Victim]) -> Iterator[Victim]:
        return self._balance.victims(request, candidates)

    @property
    def _paths(self) -> Paths:
        if self._known_paths[0] != (version := self.jobs.queues_version):
            self._known_paths = (version, paths_of(self.jobs.queues, self.handle.notice))
        return self._known_paths[1]

    @property
    def _balance(self) -> Balance:
        jobs = self.jobs
        if self._known_balance is None or self._known_balance[0] != jobs.version:
            self._known_balance = (jobs.version, Balance(self._paths, jobs))
        return self._known_balance[1]
