"""Queues divide the cluster by weight. What one does not ask for goes to the others."""

from moorage.api.requests import Amounts
from moorage.engine.framework.status import UNSCHEDULABLE, Status
from moorage.engine.quotas.water_filling import Taker, filled, water_level
from moorage.plugins.volcano.framework.job import JobQueue
from moorage.plugins.volcano.shares.base import Share, Shares, is_within


class Proportion(Shares):
    def divide(self) -> dict[JobQueue, Share]:
        total = self.jobs.total
        queues = [queue for queue in self.jobs.queues.values() if not queue.problem]
        shares = {q: Share(most, {}, {}, {}) for q, most in self.ceilings(queues, total).items()}
        for resource, whole in total.items():
            takers = self._takers(shares, resource)
            allowed, left = _divided(whole, takers), self._left_for_queues(resource)
            deserved = allowed if left == whole else _divided(left, takers)
            for queue, share in shares.items():
                share.allowed[resource] = allowed.get(queue, 0)
                share.deserved[resource] = deserved.get(queue, 0)
        return shares

    def queue_order(self, queue: JobQueue) -> float:
        return self.used_share(queue)

    def overused(self, queue: JobQueue) -> Status | None:
        allowed = self.share(queue).allowed
        if allowed and all(n <= queue.allocated.get(name, 0) for name, n in allowed.items()):
            return Status(UNSCHEDULABLE, f"Queue {queue.name} has its whole share of the cluster")
        return None

    def within_share(self, queue: JobQueue, amounts: Amounts) -> bool:
        """A job that has no pods yet asks for nothing, so its queue's due is worked out here."""
        share = self.share(queue)
        for resource in (amounts.keys() & share.ceiling.keys()) - share.due.keys():
            takers = self._takers(self._shares, resource)
            takers[queue] = _taker(queue, share, resource, share.ceiling[resource])
            level = water_level(self._left_for_queues(resource), list(takers.values()))
            share.due[resource] = filled(takers[queue], level)
        return is_within(amounts, share.due, amounts)

    def _left_for_queues(self, resource: str) -> int:
        """Without the room of other pods, or a queue that has all the rest would never yield."""
        return max(self.jobs.total[resource] - self.jobs.foreign.get(resource, 0), 0)

    def _takers(self, shares: dict[JobQueue, Share], resource: str) -> dict[JobQueue, Taker]:
        return {
            queue: _taker(queue, share, resource, queue.requested.get(resource, 0))
            for queue, share in shares.items()
            if resource in queue.requested or resource in queue.guaranteed
        }


def _divided(whole: int, takers: dict[JobQueue, Taker]) -> dict[JobQueue, int]:
    level = water_level(whole, list(takers.values()))
    return {queue: filled(taker, level) for queue, taker in takers.items()}


def _taker(queue: JobQueue, share: Share, resource: str, request: int) -> Taker:
    least = min(queue.guaranteed.get(resource, 0), share.ceiling[resource])
    return Taker(queue.weight, least, max(least, min(request, share.ceiling[resource])))
