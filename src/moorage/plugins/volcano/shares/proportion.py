"""Queues divide the cluster by weight. What one does not ask for goes to the others."""

from collections.abc import Sequence
from fractions import Fraction

from moorage.api.amounts import beyond, sum_of
from moorage.api.quantity import INT64_MAX
from moorage.api.requests import Amounts
from moorage.engine.quotas.quota_sum import QuotaSum
from moorage.engine.quotas.water_filling import Taker, WaterFilling, filled
from moorage.plugins.volcano.framework.job import Job, JobQueue, QuotaRequest
from moorage.plugins.volcano.framework.ledger import Jobs
from moorage.plugins.volcano.shares.base import (
    Share,
    Shares,
    asked_by,
    capped,
    is_within,
    left_by_guarantees,
    with_stranded,
)


class Proportion(Shares):
    shares_outrank_priority = True
    # `divide` starts each of these afresh.
    _fillings: dict[str, WaterFilling[JobQueue]]  # by resource
    _levels: dict[str, Fraction | None]  # that the shares were last worked out from
    _hungry: set[JobQueue]  # those that ask for more than they deserve
    _sums: dict[bool, "_Sums"]  # by `without_terminating`

    def divide(self) -> dict[JobQueue, Share]:
        total, available = self.jobs.total, self.jobs.available
        queues = [queue for queue in self.jobs.queues.values() if not queue.problem]
        guarantees = self.guarantees(queues, self.jobs.pool.nominal)
        kept, shares = sum_of(guarantees.values()), {}
        for queue, own in guarantees.items():
            ceiling = capped(total | left_by_guarantees(total, kept, own), queue.limit)
            allowed = with_stranded(left_by_guarantees(available, kept, own), queue)
            shares[queue] = Share(own, ceiling, allowed)
        self._fillings = {resource: WaterFilling(whole) for resource, whole in available.items()}
        self._levels, self._hungry, self._sums = dict.fromkeys(available), set(), {}
        return shares

    def deserved_after(self, queues: Sequence[JobQueue]) -> dict[JobQueue, Amounts]:
        shares = self._shares
        found = {queue: dict(shares[queue].deserved) for queue in queues}
        for resource, filling in self._fillings.items():
            for queue in queues:
                asked = asked_by(queue, resource)
                filling.set(queue, _taker(queue, shares[queue], resource, filling.whole, asked))
            level, before = filling.level(), self._levels[resource]
            self._levels[resource] = level
            for queue in queues if level == before else shares:
                part = filled(filling.takers[queue], level) + queue.stranded.get(resource, 0)
                if part != (old := shares[queue].deserved).get(resource):
                    found.setdefault(queue, dict(old))[resource] = part
        for queue, deserved in found.items():
            is_sated = is_within(queue.demand, deserved, deserved)
            (self._hungry.discard if is_sated else self._hungry.add)(queue)
        return found

    def queue_order(self, queue: JobQueue) -> float:
        return self.used_share(queue)

    def is_contested(self, job: Job) -> bool:
        if job.queue is None:
            return False
        self.update_shares()
        return len(self._hungry) > (job.queue in self._hungry)

    def allowed(self, queue: JobQueue, request: QuotaRequest) -> Amounts:
        """Beyond its share, it may have what is neither taken nor kept for another queue."""
        share, limits = self.share(queue), {}
        if not share.allowed or self.deserves(request):
            return share.allowed
        if (staying := request.without_terminating) not in self._sums:
            self._sums[staying] = _Sums(self.jobs, self._shares, without_terminating=staying)
        taken, kept = self._sums[staying].of_others(queue)
        for name in share.allowed.keys() & request.amounts.keys() & kept.keys():
            whole = self.jobs.available[name] + queue.stranded.get(name, 0)
            limits[name] = max(whole - taken.get(name, 0) - kept[name], share.deserved[name])
        return limits

    def within_share(self, queue: JobQueue, amounts: Amounts) -> bool:
        """A job that has no pods yet asks for nothing, so its queue's due is worked out here."""
        share, due = self.share(queue), {}
        for resource in amounts.keys() & share.deserved.keys():
            filling = self._fillings[resource]
            asking_all = _taker(queue, share, resource, filling.whole, INT64_MAX)
            due[resource] = filling.part_if(queue, asking_all) + queue.stranded.get(resource, 0)
        return is_within(amounts, due, amounts)


class _Sums:
    """What the queues have taken of the shared nodes, and what their guarantees keep besides."""

    def __init__(
        self, jobs: Jobs, shares: dict[JobQueue, Share], *, without_terminating: bool
    ) -> None:
        def taken(queue: JobQueue) -> Amounts:
            return beyond(queue.staying if without_terminating else queue.allocated, queue.stranded)

        self._log, self._position, self._shares = jobs.queue_log, jobs.queue_log.position, shares
        self._taken = QuotaSum(taken, shares)
        self._kept = QuotaSum(lambda queue: beyond(shares[queue].guaranteed, taken(queue)), shares)

    def of_others(self, queue: JobQueue) -> tuple[Amounts, Amounts]:
        changed, self._position = self._log.since(self._position), self._log.position
        stale = self._shares.keys() if changed is None else self._shares.keys() & changed
        self._taken.stale.update(stale)
        self._kept.stale.update(stale)
        return self._taken.without(queue), self._kept.without(queue)


def _taker(queue: JobQueue, share: Share, resource: str, whole: int, request: int) -> Taker:
    """Of `whole`, so without what it has on nodes that are not part of that."""
    stranded = queue.stranded.get(resource, 0)
    limits = (each[resource] for each in (queue.limit, share.allowed) if resource in each)
    most = max(min([whole + stranded, *limits]) - stranded, 0)
    least = min(share.guaranteed.get(resource, 0), most)
    return Taker(queue.weight, least, max(least, min(request - stranded, most)))
