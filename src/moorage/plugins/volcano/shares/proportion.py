"""Queues divide the cluster by weight. What one does not ask for goes to the others."""

from moorage.api.amounts import sum_of
from moorage.api.quantity import INT64_MAX
from moorage.api.requests import Amounts
from moorage.engine.quotas.water_filling import Taker, filled, water_level
from moorage.plugins.volcano.framework.job import Job, JobQueue, QuotaRequest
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
    _hungry: frozenset[JobQueue] = frozenset()  # those that ask for more than they deserve

    def divide(self) -> dict[JobQueue, Share]:
        total, available = self.jobs.total, self.jobs.available
        queues = [queue for queue in self.jobs.queues.values() if not queue.problem]
        guarantees = self.guarantees(queues, self.jobs.pool.nominal)
        kept, shares = sum_of(guarantees.values()), {}
        for queue, own in guarantees.items():
            ceiling = capped(total | left_by_guarantees(total, kept, own), queue.limit)
            allowed = with_stranded(left_by_guarantees(available, kept, own), queue)
            shares[queue] = Share(own, ceiling, allowed)
        for resource, whole in available.items():
            takers = _takers(shares, resource, whole)
            level = water_level(whole, list(takers.values()))
            for queue, share in shares.items():
                part = filled(takers[queue], level) if queue in takers else 0
                share.deserved[resource] = part + queue.stranded.get(resource, 0)
        self._hungry = frozenset(
            queue
            for queue, share in shares.items()
            if not is_within(queue.requested, share.deserved, share.deserved)
        )
        return shares

    def queue_order(self, queue: JobQueue) -> float:
        return self.used_share(queue)

    def is_contested(self, job: Job) -> bool:
        if job.queue is None:
            return False
        self.share(job.queue)
        return len(self._hungry) > (job.queue in self._hungry)

    def allowed(self, queue: JobQueue, request: QuotaRequest) -> Amounts:
        """Beyond its share, it may have what is neither taken nor kept for another queue."""
        share, limits = self.share(queue), {}
        if not share.allowed or self.deserves(request):
            return share.allowed
        for name in share.allowed.keys() & request.amounts.keys():
            left, is_kept = self.jobs.available[name] + queue.stranded.get(name, 0), False
            for other, theirs in self._shares.items():
                if other is not queue:
                    has = other.staying if request.without_terminating else other.allocated
                    taken = has.get(name, 0) - other.stranded.get(name, 0)
                    left -= max(taken, theirs.guaranteed.get(name, 0))
                    is_kept |= taken < theirs.guaranteed.get(name, 0)
            if is_kept:
                limits[name] = max(left, share.deserved[name])
        return limits

    def within_share(self, queue: JobQueue, amounts: Amounts) -> bool:
        """A job that has no pods yet asks for nothing, so its queue's due is worked out here."""
        share = self.share(queue)
        for resource in (amounts.keys() & share.deserved.keys()) - share.due.keys():
            whole = self.jobs.available[resource]
            takers = _takers(self._shares, resource, whole)
            takers[queue] = _taker(queue, share, resource, whole, INT64_MAX)
            level = water_level(whole, list(takers.values()))
            share.due[resource] = filled(takers[queue], level) + queue.stranded.get(resource, 0)
        return is_within(amounts, share.due, amounts)


def _takers(shares: dict[JobQueue, Share], resource: str, whole: int) -> dict[JobQueue, Taker]:
    return {
        queue: _taker(queue, share, resource, whole, asked_by(queue, resource))
        for queue, share in shares.items()
        if asked_by(queue, resource) or resource in share.guaranteed
    }


def _taker(queue: JobQueue, share: Share, resource: str, whole: int, request: int) -> Taker:
    """Of `whole`, so without what it has on nodes that are not part of that."""
    stranded = queue.stranded.get(resource, 0)
    limits = (each[resource] for each in (queue.limit, share.allowed) if resource in each)
    most = max(min([whole + stranded, *limits]) - stranded, 0)
    least = min(share.guaranteed.get(resource, 0), most)
    return Taker(queue.weight, least, max(least, min(request - stranded, most)))
