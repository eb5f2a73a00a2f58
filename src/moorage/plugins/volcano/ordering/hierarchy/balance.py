"""Which queue may reclaim from which. The two branches where their paths fork are compared.

It uses real allocations. The scaled shares in `order.py` jump when a job is satisfied, so evictions
that followed those could repeat for ever.
"""

from collections.abc import Iterator, Sequence

from moorage.api.amounts import add_to, beyond, dominant_share, sum_of
from moorage.api.requests import Amounts
from moorage.plugins.volcano.framework.job import JobQueue, QuotaRequest, Victim
from moorage.plugins.volcano.framework.ledger import Jobs
from moorage.plugins.volcano.ordering.hierarchy.tree import Branch, Paths

_TOLERANCE = 1e-9


class Balance:
    """Valid until any allocation changes. A branch's level is its dominant share per weight."""

    def __init__(self, paths: Paths, jobs: Jobs) -> None:
        total = jobs.total
        self._paths = paths
        self._total = total
        self._jobs = jobs
        self._has: dict[Branch, Amounts] = {}
        wanting: set[Branch] = set()
        for queue, path in paths.items():
            staying = queue.staying
            for branch in path:
                add_to(self._has.setdefault(branch, {}), staying)
            if beyond(queue.requested, queue.allocated):
                wanting.update(path)
        self._levels = {branch: self._level(branch, has) for branch, has in self._has.items()}
        self._poorest: dict[Branch | None, float] = {}  # of a parent's children that want more
        self._weights: dict[Branch | None, float] = {}  # of those that hold anything
        for branch, level in self._levels.items():
            parent = branch.parent
            self._weights[parent] = self._weights.get(parent, 0) + (branch.weight if level else 0)
            if branch in wanting:
                self._poorest[parent] = min(level, self._poorest.get(parent, level))
        self._last: tuple[QuotaRequest, dict[Branch | None, tuple[Branch, float]]] | None = None

    def lends(self, queue: JobQueue) -> bool:
        return any(
            _is_below(self._poorest[branch.parent], self._levels[branch])
            for branch in self._answerable(queue)
            if branch.parent in self._poorest
        )

    def has_lender(self, request: QuotaRequest) -> bool:
        return any(self._giver(request, queue) for queue in self._paths)

    def victims(self, request: QuotaRequest, candidates: Sequence[Victim]) -> Iterator[Victim]:
        """The giver must stay at or above the taker, so it cannot take the room back."""
        left: dict[Branch, Amounts] = {}
        for victim in candidates:
            if (giver := self._giver(request, victim.queue)) is None:
                continue
            after = dict(left[giver]) if giver in left else self._contested(giver, request)
            add_to(after, victim.amounts, -1)
            if not _is_below(self._level(giver, after), self._takers(request)[giver.parent][1]):
                left[giver] = after
                yield victim

    def _giver(self, request: QuotaRequest, queue: JobQueue) -> Branch | None:
        """The queue's branch at the fork, if its level is above what the taker's would become."""
        takers = self._takers(request)
        for branch in self._answerable(queue):
            if branch.parent in takers:
                taker, level = takers[branch.parent]
                theirs = self._level(branch, self._contested(branch, request))
                return branch if branch is not taker and _is_below(level, theirs) else None
        return None

    def _contested(self, branch: Branch, request: QuotaRequest) -> Amounts:
        """What the branch has of the requested resources. Other resources are no reason to give."""
        return {name: n for name, n in self._has[branch].items() if name in request.amounts}

    def _answerable(self, queue: JobQueue) -> Iterator[Branch]:
        """The branches for whose excess the queue may be evicted, from its leaf up.

        It stops at a branch that has less than its part of its parent.
        """
        for branch in reversed(self._paths.get(queue, ())):
            level, parent = self._levels[branch], branch.parent
            if not level:
                return
            yield branch
            if parent not in self._levels:
                return
            even = self._levels[parent] * parent.weight / self._weights[parent]
            if _is_below(level, even):
                return

    def _takers(self, request: QuotaRequest) -> dict[Branch | None, tuple[Branch, float]]:
        """Each branch above the requesting queue, by its parent, with the level it would reach."""
        if self._last is None or self._last[0] is not request:
            takers = {}
            for branch in self._paths.get(request.queue, ()):
                taken = [self._jobs.taken_for(queue, request) for queue in branch.queues]
                takers[branch.parent] = (
                    branch,
                    self._level(branch, sum_of([*taken, request.amounts])),
                )
            self._last = (request, takers)
        return self._last[1]

    def _level(self, branch: Branch, amounts: Amounts) -> float:
        return dominant_share(amounts, self._total) / branch.weight


def is_due(path: Sequence[Branch], amounts: Amounts, total: Amounts) -> bool:
    """Whether the weights give a leaf this much, beside the branches that ask for anything."""
    due = 1.0
    for branch in path:
        rivals = (b for b in branch.siblings if b is branch or any(q.requested for q in b.queues))
        due *= branch.weight / sum(rival.weight for rival in rivals)
    return not _is_below(due, dominant_share(amounts, total))


def _is_below(level: float, other: float) -> bool:
    return level < other * (1 - _TOLERANCE)
