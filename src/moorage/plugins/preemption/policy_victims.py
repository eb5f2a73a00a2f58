"""Presents victim policies to the planner."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import reduce

import numpy as np

from moorage.api.requests import Amounts
from moorage.engine.cache.arrays import Ints
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.victims import Grounds, Standing, Unit, Victims
from moorage.plugins.preemption.budgets import Budgets
from moorage.plugins.preemption.coverage import Coverage


class PolicyVictims(Victims):
    """The pods that any of some policies would evict. The first that allows a pod takes it."""

    def __init__(
        self,
        coverages: Sequence[Coverage],
        nodes_compared: int,
        searching: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        self.nodes_compared = nodes_compared
        self.nodes = coverages[0].policy.nodes
        self._coverages = coverages
        self._searching = searching
        self._cluster = coverages[0].cluster
        self._budgets = self._cluster.index(Budgets)
        self._takers: dict[PodInfo, list[Coverage]] = {}

    def searching(self) -> AbstractContextManager[None]:
        return self._searching()

    def freeable(self, resource: str) -> Ints:
        return reduce(np.add, [each.evictable.freeable(resource) for each in self._coverages])

    def lower_bounds(self, needs: Sequence[tuple[str, int]]) -> tuple[Ints, Ints]:
        rows = np.arange(self._cluster.size)
        each = [coverage.evictable.lower_bounds(needs, rows) for coverage in self._coverages]
        _, priority, _, count = reduce(np.minimum, each)
        return priority, count

    def standing(self, pod: PodInfo) -> Standing | None:
        takers = self._takers[pod] = [each for each in self._coverages if each.may_take(pod)]
        if not takers:
            return None
        policy, budgets = takers[0].policy, self._budgets.covering(pod)
        return Standing(policy.priority_of(pod), budgets, policy.class_of(pod.shape))

    def has_any(self, member: PodInfo, rest: Amounts) -> bool:
        for coverage in self._coverages:
            coverage.policy.turn_to(member, rest)
        return any(each.policy.is_willing and each.still_covers_any for each in self._coverages)

    def is_open(self, member: PodInfo, rest: Amounts, victim: PodInfo) -> bool:
        if self._cluster.is_leaving(victim):
            return True
        for coverage in self._coverages:
            policy = coverage.policy
            if coverage.is_covered(victim.shape):
                policy.turn_to(member, rest)
                if policy.is_willing and policy.still_covers(policy.class_of(victim.shape)):
                    return True
        return False

    def disruptions_allowed(self, budget: str) -> int:
        return self._budgets.allowed(budget)

    def vote(
        self, member: PodInfo, rest: Amounts, units: Sequence[Unit], at_stake: Collection[str]
    ) -> dict[Unit, Grounds]:
        allowed: dict[Unit, Grounds] = {}
        for coverage in self._coverages:
            offered = [
                unit
                for unit in units
                if unit not in allowed and all(coverage in self._takers[p] for p in unit.pods)
            ]
            if offered:
                coverage.policy.turn_to(member, rest)
                allowed |= dict.fromkeys(coverage.policy.limit(offered, at_stake), coverage.grounds)
        return allowed
