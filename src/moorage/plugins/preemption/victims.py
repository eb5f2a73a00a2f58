"""Choosing the victims on one node, and ranking one node's victims against another's."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from moorage.api.requests import PODS
from moorage.engine.cache.arrays import Ints, mask_of
from moorage.engine.cache.nominations import Nomination
from moorage.engine.cache.pod_counts import PodCounts
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.framework.filtering import Filtering
from moorage.engine.framework.fit import Fit
from moorage.engine.framework.nominated import NominatedPods
from moorage.engine.framework.plugin import Plugin
from moorage.engine.framework.post_filter import Candidate
from moorage.engine.framework.victims import NO_PRIORITY, Unit
from moorage.engine.quotas.tree import Allowance
from moorage.plugins.preemption.budgets import Budgets
from moorage.plugins.preemption.coverage import Coverage
from moorage.plugins.preemption.units import Grouper, importance, start_of
from moorage.plugins.preemption.victim_index import PRIORITY_OFFSET

NO_VICTIMS = "No preemption victims found for incoming pod"


def cost(candidate: Candidate) -> tuple[int, int, int, int]:
    """Budgets broken, the highest priority among the victims, their sum, and how many they are."""
    priorities = candidate.priorities
    if priorities is None:
        priorities = [victim.shape.priority for victim in candidate.victims]
    total = sum(priorities) + PRIORITY_OFFSET * len(priorities)
    top = max(priorities, default=NO_PRIORITY)
    return candidate.budget_violations, top, total, len(priorities)


def top_start(candidate: Candidate) -> str:
    """When the longest-running of its top-priority victims started."""
    return min(map(importance, candidate.victims))[1]


def best_first(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The cheapest first; among equals, the one whose top victims have run for least time."""
    return sorted(sorted(candidates, key=top_start, reverse=True), key=cost)


class VictimFinder:
    """Serves one search for a single pod.

    Call `on` only inside `NominatedPods.in_force`, and while the `free` columns read as if every
    covered pod had left.
    """

    def __init__(self, coverage: Coverage, profile: Filtering) -> None:
        policy = coverage.policy
        self.neighbours: list[Nomination] = []  # nominated pods that the pod's filters see
        self.reasons: Counter[str] = Counter()  # why the nodes in `explained` are of no use
        self.explained: list[int] = []
        self.refusers: set[Plugin] = set()
        self._cluster = cluster = coverage.cluster
        self._is_covered, self._may_take = coverage.is_covered, coverage.may_take
        self._is_leaving = cluster.is_leaving
        self._pod = policy.pod
        self._profile = profile
        self._policy = policy
        self._needs = profile.needs(policy.pod)
        # What each quota limit would have left with the pod placed. Evictions must bring every
        # one of these to zero or more.
        sources = profile.quota_sources
        self._sources = {each: left for each in sources if (left := each.headroom(policy.pod))}
        self._allowances = {k: n for left in self._sources.values() for k, n in left.items()}
        self._budgets = cluster.index(Budgets)
        self._grouper = Grouper(cluster, self._may_take)
        self._seen: dict[Shape, bool] = {}

    def count_neighbours(self) -> Ints:
        """On each node, the possible victims that the pod's filters see."""
        counts = self._cluster.index(PodCounts)
        return counts.where(lambda shape: self._is_covered(shape) and self._depends_on(shape))

    def has_younger(self, row: int, start: str) -> bool:
        """Whether some possible victim on a node started after this time."""
        pods = self._cluster.pods[row].values()
        return any(start_of(pod) > start and self._is_covered(pod.shape) for pod in pods)

    def on(self, row: int, *, has_room: bool) -> Candidate | None:
        """The fewest victims that make room on a node, or None if no set of them does.

        `has_room` says that the filters pass once the covered pods' resources are free, even with
        those pods still counted as neighbours.
        """
        covered = [pod for pod in self._cluster.pods[row].values() if self._is_covered(pod.shape)]
        if not has_room and not any(self._depends_on(pod.shape) for pod in covered):
            return None
        offered = self._grouper.units(list(filter(self._may_take, covered)))
        units = self._policy.limit(offered, self._at_stake(row, covered))
        self._grouper.note_judged(set(offered).difference(units))
        takeable = [pod for unit in units for pod in unit.pods]
        spare = self._spare(row, covered, takeable)
        hidden = {pod for pod in takeable if self._depends_on(pod.shape)}
        self._show(hidden, -1)
        try:
            if (hidden or self.neighbours or not has_room) and not (fit := self._fit(row)).feasible[
                row
            ]:
                self.refusers |= fit.refusers()
                self._explain(row, fit.reasons())
                return None
            candidate = None
            if min(spare.values(), default=0) >= 0:
                candidate = self._reprieve(row, units, takeable, spare, hidden)
            if candidate is None:
                self._explain(row, Counter([NO_VICTIMS]))
            return candidate
        finally:
            self._show(hidden, 1)

    def _at_stake(self, row: int, covered: list[PodInfo]) -> set[str]:
        """The resources that the pod lacks, on this node or in a quota.

        If only a port, a neighbour or the pod count is in the way, it is all that the pod requests.
        """
        lacking = {resource for (_, resource), left in self._allowances.items() if left < 0}
        for name, need in self._needs:
            taken = sum(p.shape.requests.get(name, 0) for p in covered if not self._is_leaving(p))
            if self._cluster.resources[name].free.item(row) - taken < need:
                lacking.add(name)
        return lacking - {PODS} or set(self._pod.shape.requests)

    def _spare(
        self, row: int, covered: list[PodInfo], takeable: list[PodInfo]
    ) -> dict[Hashable, int]:
        """What the node and the quotas have left with the pod placed and all `takeable` gone."""
        resources = self._cluster.resources
        spare: dict[Hashable, int] = {
            name: resources[name].free.item(row) - need for name, need in self._needs
        }
        for pod in set(covered).difference(takeable):
            for name, _ in self._needs:
                spare[name] -= pod.shape.requests.get(name, 0)
        if self._allowances:
            spare.update(self._allowances.items())
            for key, amount in (draw for pod in takeable for draw in self._charges(pod)):
                if key in spare:
                    spare[key] += amount
        return spare

    def _reprieve(
        self,
        row: int,
        units: list[Unit],
        takeable: list[PodInfo],
        spare: dict[Hashable, int],
        hidden: set[PodInfo],
    ) -> Candidate | None:
        """Put back as many as possible, those most worth keeping first."""
        cluster = self._cluster
        violating = self._budgets.violating(takeable)
        if violating:
            guarded = {u for u in units if any(pod.uid in violating for pod in u.pods)}
            guarded.update([unit.core for unit in guarded if unit.core])
            units.sort(key=lambda unit: unit not in guarded)
        # A pod that is leaving anyway comes last, so that no running pod is evicted in its place.
        units.sort(key=lambda unit: self._is_leaving(unit.pods[0]))
        taken: dict[Unit, None] = {}
        for unit in units:
            left = None if unit.core in taken else self._left_with(unit, row, spare)
            if left is not None and self._tolerates(unit, row, hidden):
                spare = left
            else:
                taken[unit] = None
        if not taken:
            return None
        victims = tuple(pod for unit in taken for pod in unit.pods)
        violations = sum(victim.uid in violating for victim in victims) if violating else 0
        self._grouper.note_judged(taken)
        shapes = [victim.shape for victim in victims if victim.uid not in cluster.evicting]
        classes = map(self._policy.class_of, shapes) if self._policy.index else shapes
        return Candidate(cluster.names[row], victims, violations, [c.priority for c in classes])

    def _left_with(
        self, unit: Unit, row: int, spare: dict[Hashable, int]
    ) -> dict[Hashable, int] | None:
        left, here = spare.copy(), self._cluster.pods[row]
        for pod in unit.pods:
            if pod.uid in here:
                requests = pod.shape.requests
                for name, _ in self._needs:
                    left[name] -= requests.get(name, 0)
            for key, amount in self._charges(pod) if self._allowances else ():
                if key in left:
                    left[key] -= amount
        return left if min(left.values(), default=0) >= 0 else None

    def _charges(self, victim: PodInfo) -> Iterator[tuple[Allowance, int]]:
        """What its eviction gives back to quotas. They count a leaving pod as gone already."""
        for source in () if self._is_leaving(victim) else self._sources:
            yield from source.charges(victim)

    def _tolerates(self, unit: Unit, row: int, hidden: set[PodInfo]) -> bool:
        """Show a unit as neighbours again, if the filters still pass with it."""
        if not hidden or not (returning := hidden.intersection(unit.pods)):
            return True
        self._show(returning, 1)
        hidden -= returning
        if self._fit(row).feasible[row]:
            return True
        self._show(returning, -1)
        hidden |= returning
        return False

    def _show(self, pods: set[PodInfo], sign: int) -> None:
        for pod in pods:
            self._cluster.count_in_indexes(pod, self._cluster.pod_rows[pod.uid], sign)

    def _fit(self, row: int) -> Fit:
        self._cluster.time_limit.check()
        profile, nominated = self._profile, self._cluster.shared(NominatedPods)
        fit = profile.fit(self._pod, mask_of(row, self._cluster.size))
        if self.neighbours and fit.feasible[row]:
            nominated.show(self.neighbours, -1)
            try:
                profile.narrow(self._pod, fit)
            finally:
                nominated.show(self.neighbours, 1)
        return fit

    def _depends_on(self, shape: Shape) -> bool:
        seen = self._seen.get(shape)
        if seen is None:
            seen = self._seen[shape] = self._profile.depends_on_pod(self._pod, shape)
        return seen

    def _explain(self, row: int, reasons: Counter[str]) -> None:
        self.explained.append(row)
        self.reasons.update(reasons)
