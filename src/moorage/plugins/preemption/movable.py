"""The pods that may be moved to make room, whatever their priority."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence

import numpy as np

from moorage.api.requests import Amounts
from moorage.engine.cache.arrays import Ints
from moorage.engine.cache.leaving import Leaving
from moorage.engine.cache.nominations import HIGHEST_USER_PRIORITY
from moorage.engine.cache.resources import LARGEST_SHIFT
from moorage.engine.cache.shape import PodInfo
from moorage.engine.cache.tally import Tally
from moorage.engine.framework.moves import MOVE, Destinations, Movable, Reach
from moorage.engine.framework.plugin import Plugin
from moorage.engine.framework.victims import NO_PRIORITY, Grounds, Preemptor, Standing, Unit
from moorage.engine.gangs.index import Gangs
from moorage.engine.gangs.model import Gang
from moorage.engine.placement.job_retries import JobRetries
from moorage.engine.placement.planner.harm import Harm
from moorage.plugins.preemption.budgets import Budgets
from moorage.plugins.preemption.coverage import Coverage
from moorage.plugins.preemption.movable_index import DO_NOT_DISRUPT, MovableIndex, key_of


class MovablePods(Movable):
    """Serves one search. No budget is ever overspent.

    The free room for each size of pod, what each gang can spare and each Job's retries are budgets
    here too.
    """

    def __init__(
        self,
        plugin: Plugin,
        preemptors: Sequence[Preemptor],
        destinations: Destinations,
        reach: Reach,
        reclaim: Coverage | None,
    ) -> None:
        """`reclaim` says which pods are borrowers."""
        self._cluster = cluster = plugin.cluster
        self._plugin = plugin
        self._preemptors = preemptors
        self._destinations = destinations
        self._reclaim = reclaim
        self._freely = {Reach.CHEAP, reach} - {Reach.BORROWERS}
        self._retries = JobRetries(cluster)
        self._budgets = cluster.index(Budgets)
        self._gangs = cluster.index(Gangs)
        self._allowed: dict[str, int] = {}  # by budget, before the plan
        self._spent: Counter[str] = Counter()
        self._drawn_on: dict[PodInfo, tuple[str, ...]] = {}
        self._freeable: dict[str, Ints] = {}
        self._lowest = np.full(cluster.size, HIGHEST_USER_PRIORITY)
        self._index = cluster.index(MovableIndex)
        reaches = (each for each in Reach if reclaim or each in self._freely)
        groups = [group for each in reaches for group in self._index.groups[each].items()]
        for (own, size, priority, _), group in cluster.time_limit.each(groups):
            pod = next(iter(group.pods.values()))
            if reclaim and own not in self._freely and not reclaim.is_covered(pod.shape):
                continue
            if size not in self._allowed:
                is_ours = preemptors[0].may_evict(pod.shape.spec.scheduler_name)
                self._allowed[size] = destinations.room_for(pod) if is_ours else 0
            if self._allowed[size]:
                self._count(pod.shape.requests, priority, group.by_row)

    def __bool__(self) -> bool:
        return bool(self._freeable)

    def freeable(self, resource: str) -> Ints:
        return self._cluster.index(Leaving).by_row(resource) + self._freeable.get(resource, 0)

    def lower_bounds(self, needs: Sequence[tuple[str, int]]) -> tuple[Ints, Ints]:
        return self._lowest, np.ones(self._cluster.size, np.int64)

    def standing(self, pod: PodInfo) -> Standing | None:
        if self._cluster.is_leaving(pod):  # its room will be free, and nothing need move for it
            return Standing(NO_PRIORITY, (), None)
        size = self._index.keys[pod.uid].size if pod.uid in self._index.keys else ""
        if not (self._allowed.get(size) and self._may_take(pod)):
            return None
        budgets = self._budgets.covering(pod)
        if len(budgets) > 1:  # the Eviction API refuses such a pod
            return None
        for key in budgets:
            self._allowed.setdefault(key, self._budgets.allowed(key))
        if gang := self._gangs.of(pod):
            budgets += (f"gang {gang.key}",)
            self._allowed.setdefault(budgets[-1], _spare_members(gang))
        if retries := self._retries.of(pod):
            budgets += (retries.key,)
            self._allowed.setdefault(*retries)
        budgets += (size,)
        if any(self._allowed[key] <= 0 for key in budgets):
            return None
        self._drawn_on[pod] = budgets
        return Standing(pod.shape.priority, budgets, pod.shape)

    def disruptions_allowed(self, budget: str) -> int:
        return self._allowed[budget]

    def vote(
        self, member: PodInfo, rest: Amounts, units: Sequence[Unit], at_stake: Collection[str]
    ) -> dict[Unit, Grounds]:
        if any(len(unit.pods) > 1 for unit in units):
            return {}
        pods = [unit.pods[0] for unit in units if unit.pods[0] in self._drawn_on]
        drawn = Counter(key for pod in pods for key in self._drawn_on[pod])
        if any(self._spent[key] + count > self._allowed[key] for key, count in drawn.items()):
            return {}
        if any(map(self._breaks_its_gang, pods)):
            return {}
        dear = [u for u in units if u.pods[0] in self._drawn_on and not self._is_free(u.pods[0])]
        if dear and self._reclaim and len(self._reclaim.policy.limit(dear, at_stake)) < len(dear):
            return {}
        if pods and not self._destinations.could_take(pods):
            return {}
        return dict.fromkeys(units, Grounds(MOVE, on_eviction=self._spend))

    def is_kinder(self, moved: Sequence[PodInfo], evicted: Sequence[PodInfo]) -> bool:
        drawn = Counter(filter(None, map(self._retries.of, evicted)))
        if self._budgets.violating(evicted) or any(n > each.left for each, n in drawn.items()):
            return True
        if any(map(self._is_last_resort, evicted)):
            return True
        work = Harm(self._cluster).work_of
        return sum(work(pod) for pod in moved if not self._is_free(pod)) <= sum(map(work, evicted))

    def _is_free(self, pod: PodInfo) -> bool:
        """Whether it may move without being a borrower."""
        return pod.shape.derived(key_of).reach in self._freely

    def _is_borrower(self, pod: PodInfo) -> bool:
        return bool(self._reclaim and self._reclaim.may_take(pod)) and not self._is_last_resort(pod)

    def _is_last_resort(self, pod: PodInfo) -> bool:
        """Its queue borrows, but its own job is one that the quota covers."""
        if self._reclaim is None or not self._reclaim.is_covered(pod.shape):
            return False
        return self._reclaim.policy.priority_of(pod) > pod.shape.priority

    def _count(self, requests: Amounts, priority: int, pods: Tally) -> None:
        rows = pods.rows
        self._lowest[rows] = np.minimum(self._lowest[rows], priority)
        for resource, request in requests.items():
            if resource not in self._freeable:
                self._freeable[resource] = np.zeros(self._cluster.size, np.int64)
            self._freeable[resource][rows] += pods.counts * min(request, LARGEST_SHIFT)

    def _may_take(self, pod: PodInfo) -> bool:
        cluster = self._cluster
        if not (self._is_free(pod) or self._is_borrower(pod)):
            return False
        if self._retries.is_unknown(pod) or self._destinations.rules_out(pod):
            return False
        node = cluster.nodes[cluster.pod_rows[pod.uid]]
        if node is None or node.metadata.annotations.get(DO_NOT_DISRUPT) == "true":
            return False
        if pod.uid in cluster.waiting:  # its binding is under way
            return False
        if cluster.forbidden and cluster.forbidden_among(self._plugin.eviction_rests_on(pod)):
            return False
        return all(
            not (pod.shape.gang and pod.shape.gang == each.pod.shape.gang)
            and each.profile.may_evict(each.pod, pod)
            for each in self._preemptors
        )

    def _breaks_its_gang(self, pod: PodInfo) -> bool:
        gang = self._gangs.of(pod)
        return gang is not None and gang.size > 1 and bool(gang.takes_along([pod]))

    def _spend(self, pods: Sequence[PodInfo]) -> Callable[[], None]:
        drawn = [key for pod in pods for key in self._drawn_on.get(pod, ())]
        self._spent.update(drawn)
        refund = self._budgets.spend(pods)

        def undo() -> None:
            self._spent.subtract(drawn)
            refund()

        return undo


def _spare_members(gang: Gang) -> int:
    """How many may move at once. A gang of one pod moves as that pod would."""
    if gang.spec is None or gang.missing != 0:
        return 0
    if gang.size == 1:
        return int(gang.spec.min_count <= 1)
    return min(gang.surplus, gang.size - gang.spec.min_count)
