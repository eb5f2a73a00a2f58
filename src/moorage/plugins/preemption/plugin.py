"""Find the node where evictions would make room at the least cost."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Annotated

import numpy as np
from msgspec import Meta

from moorage.api.access import Kinds
from moorage.api.amounts import sum_of
from moorage.api.disruption import DISRUPTION_BUDGET, is_being_preempted
from moorage.api.meta import Settings
from moorage.api.quantity import INT64_MAX
from moorage.api.requests import PODS, Amounts
from moorage.engine.cache.arrays import Ints, Mask, RowList
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.events import ClusterEvents
from moorage.engine.cache.nominations import Nominations
from moorage.engine.cache.shape import PodInfo, requests_of
from moorage.engine.framework.fit import Fit, summarize
from moorage.engine.framework.moves import Destinations, Movable, Reach
from moorage.engine.framework.nominated import NominatedPods
from moorage.engine.framework.plugin import Plugin
from moorage.engine.framework.post_filter import Candidate, FitError, PostFilterResult, Preemption
from moorage.engine.framework.victims import Preemptor, Victims
from moorage.engine.gangs.index import Gangs
from moorage.plugins.preemption.budgets import Budgets
from moorage.plugins.preemption.coverage import Coverage
from moorage.plugins.preemption.movable import MovablePods
from moorage.plugins.preemption.movable_index import POD_ANNOTATIONS, MovableIndex
from moorage.plugins.preemption.policy import ReclaimingSource, VictimPolicy
from moorage.plugins.preemption.policy_victims import PolicyVictims
from moorage.plugins.preemption.victims import NO_VICTIMS, VictimFinder, best_first, cost, top_start

_NOT_HELPFUL = "Preemption is not helpful for scheduling"


class DefaultPreemptionArgs(Settings, frozen=True):
    min_candidate_nodes_percentage: Annotated[
        int, Meta(ge=0, le=100, description="The share of nodes to compare if cheaper may follow.")
    ] = 10
    min_candidate_nodes_absolute: Annotated[
        int, Meta(ge=0, description="The nodes to compare even if no cheaper can follow.")
    ] = 100

    def __post_init__(self) -> None:
        if not self.min_candidate_nodes_percentage and not self.min_candidate_nodes_absolute:
            raise ValueError(
                "minCandidateNodesPercentage and minCandidateNodesAbsolute are both 0; raise one"
            )


class DefaultPreemption(Preemption):
    Args = DefaultPreemptionArgs
    reads = (DISRUPTION_BUDGET,)

    def __init__(self, args: DefaultPreemptionArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._args = args
        self._fewest = max(args.min_candidate_nodes_absolute, 1)  # nodes to compare
        self._nominations = cluster.index(Nominations)
        self._nominated_pods = cluster.shared(NominatedPods)
        cluster.shaping_annotations.update(POD_ANNOTATIONS)
        self._budgets = cluster.index(Budgets)
        self._gangs = cluster.index(Gangs)

    def eviction_rests_on(self, victim: PodInfo) -> Kinds:
        if (gang := self._gangs.of(victim)) is None:
            return (DISRUPTION_BUDGET,)
        groups = (gang.key, *(gang.spec.rests_on if gang.spec else ()))
        return DISRUPTION_BUDGET, *dict.fromkeys(kind for kind, _ in groups)

    def might_evict(self, pod: PodInfo, events: ClusterEvents, *, may_reclaim: bool) -> bool:
        has_any = may_reclaim or self.cluster.has_priority_below(pod.shape.priority)
        return has_any and not self._never_preempts(pod)

    def post_filter(self, pod: PodInfo, fit_error: FitError) -> PostFilterResult:
        if self._never_preempts(pod):
            return PostFilterResult("preemption: not eligible due to preemptionPolicy=Never.")
        fit, denial = fit_error.fit, fit_error.denial
        resolvable = fit.resolvable() | fit.feasible  # nodes are feasible only if a quota refused
        if self._awaits_victims(pod, resolvable):
            return PostFilterResult(
                "preemption: not eligible due to a terminating pod on the nominated node."
            )
        if fit.feasible.any() and not fit_error.preemptor.profile.admit(
            [pod], without_terminating=True
        ):
            return PostFilterResult()  # the pods that are leaving will free enough of its quota
        policies = self._policies_for(fit_error.preemptor, {})
        if not policies or not resolvable.any() or (denial and denial.unresolvable):
            return _nothing_helps(fit, resolvable, resolvable, Counter())
        # Outside every quota, the choice is kube-scheduler's.
        has_quota = any(each.headroom(pod) for each in fit_error.preemptor.profile.quota_sources)
        for policy in policies:
            coverage = Coverage(self, fit_error.preemptor, policy)
            is_planned = has_quota or policy.is_in_a_queue
            result = self._planned(coverage, fit_error) if is_planned else PostFilterResult()
            nodes = resolvable if policy.nodes is None else resolvable & policy.nodes
            result = result if result.candidates else self._search(coverage, fit_error, nodes)
            if result.candidates:
                break
        return result

    def victims_for(self, preemptor: Preemptor, others: Sequence[PodInfo]) -> Iterable[Victims]:
        if self._never_preempts(preemptor.pod):
            return ()
        policies = self._policies_for(preemptor, sum_of(pod.shape.requests for pod in others))
        coverages = [Coverage(self, preemptor, policy) for policy in policies]
        coverages = [each for each in coverages if each.evictable]
        if not (coverages and coverages[0].policy.is_willing):
            return []
        # If the first policy holds the gang to some nodes, the others may still do elsewhere.
        rest = coverages[1:] if coverages[0].policy.nodes is not None else []
        return [PolicyVictims(each, self._fewest) for each in (coverages, rest) if each]

    def movable(
        self,
        preemptors: Sequence[Preemptor],
        others: Sequence[PodInfo],
        destinations: Destinations,
        reach: Reach,
    ) -> Movable | None:
        if not self._budgets.are_known:
            return None
        reclaim = None
        if reach is Reach.BORROWERS:
            policies = self._policies_for(preemptors[0], requests_of(others) if others else {})
            if not (policies and policies[0].needs_entitlement):
                return None
            reclaim = Coverage(self, preemptors[0], policies[0])
        return MovablePods(self, preemptors, destinations, reach, reclaim) or None

    def might_move(self, needs: Sequence[tuple[str, int]], count: int) -> bool:
        return self.cluster.index(MovableIndex).could_seat(needs, count)

    def _policies_for(self, preemptor: Preemptor, rest: Amounts) -> list[VictimPolicy]:
        """In the order to try. `rest` is what the other members of its gang request."""
        pod, sources = preemptor.pod, preemptor.profile.quota_sources
        source = next((each for each in sources if isinstance(each, ReclaimingSource)), None)
        if source and (policies := source.victim_policies(pod, rest)) is not None:
            return policies
        return [VictimPolicy(pod)] if self.cluster.has_priority_below(pod.shape.priority) else []

    def _planned(self, coverage: Coverage, fit_error: FitError) -> PostFilterResult:
        """With victims from the whole cluster, as for a gang."""
        if not (fit_error.plan and coverage.evictable):
            return PostFilterResult()
        if (found := fit_error.plan(PolicyVictims([coverage], self._fewest))) is None:
            return PostFilterResult()
        staying = (pod.shape for pod in found.victims if not self.cluster.is_leaving(pod))
        priorities = [coverage.policy.class_of(shape).priority for shape in staying]
        found = Candidate(
            found.node, found.victims, len(self._budgets.violating(found.victims)), priorities
        )
        return PostFilterResult("", (found,), (), coverage.allows, coverage.grounds)

    def _never_preempts(self, pod: PodInfo) -> bool:
        """By its own policy, or by that of a group that it is in."""
        keys = (key for each in pod.shape.memberships for key in each.path or (each.gang,))
        specs = (self._gangs[key].spec for key in keys)
        is_barred = any(spec and not spec.may_preempt for spec in specs)
        return is_barred or pod.shape.spec.preemption_policy == "Never"

    def _awaits_victims(self, pod: PodInfo, resolvable: Mask) -> bool:
        nomination = self._nominations.of(pod.uid)
        row = self.cluster.node_row(nomination.node) if nomination else None
        if row is None or not resolvable[row]:
            return False
        return self.cluster.is_releasing(row) or any(
            other.uid in self.cluster.evicting or is_being_preempted(other.pod)
            for other in self.cluster.pods[row].values()
        )

    def _search(
        self, coverage: Coverage, fit_error: FitError, resolvable: Mask
    ) -> PostFilterResult:
        """With victims from one node."""
        pod, profile, cluster = coverage.policy.pod, fit_error.preemptor.profile, self.cluster
        needs, evictable = profile.needs(pod), coverage.evictable
        finder = VictimFinder(coverage, profile)
        occupied = resolvable & (evictable.freeable(PODS) > 0)
        rows = occupied.nonzero()[0]
        freed = [(name, rows, evictable.freeable(name).take(rows)) for name, _ in needs]
        with (
            self._nominations.choosing_victims(),
            self._nominated_pods.in_force(pod, profile) as finder.neighbours,
        ):
            bounds = evictable.lower_bounds(needs, rows)
            with cluster.resources.supposing(freed):
                relaxed = profile.fit(pod, occupied)
                candidates = self._collect(finder, relaxed, rows, bounds, fit_error)
        if candidates:
            best = tuple(best_first(candidates))
            return PostFilterResult("", best, (), coverage.allows, coverage.grounds)
        relaxed.tried = occupied.copy()
        relaxed.tried[finder.explained] = False
        reasons = relaxed.reasons() + finder.reasons
        refusers = relaxed.refusers() | finder.refusers
        return _nothing_helps(fit_error.fit, resolvable, resolvable & ~occupied, reasons, refusers)

    def _collect(
        self,
        finder: VictimFinder,
        relaxed: Fit,
        rows: RowList,
        bounds: Ints,
        fit_error: FitError,
    ) -> list[Candidate]:
        """Try nodes from the lowest bound up, until no later one is likely to be cheaper."""
        hopeful = (relaxed.feasible | _blocked_by_neighbours(relaxed, fit_error, finder)).take(rows)
        start = fit_error.random.randrange(max(len(rows), 1))  # so equal nodes share the evictions
        floor = self._fewest
        enough = max(len(rows) * self._args.min_candidate_nodes_percentage // 100, floor)
        candidates: list[Candidate] = []
        compared, best, best_start, limit = 0, None, "", self.cluster.time_limit
        for index, bound in _cheapest_first(np.roll(hopeful.nonzero()[0], start), bounds):
            row = rows.item(index)
            limit.check()
            if best is not None:
                # A budget is broken only as a last resort.
                if compared >= enough and (not best[0] or limit.is_half_spent):
                    break
                if best <= bound and not fit_error.wants_choice:
                    if best < bound or compared >= floor:
                        break
                    if not finder.has_younger(row, best_start):  # so it cannot even win a tie
                        compared += 1
                        continue
            candidate = finder.on(row, has_room=relaxed.feasible.item(row))
            own = cost(candidate) if candidate else None
            if candidate and own:
                candidates.append(candidate)
                compared += 1
                own_start = top_start(candidate)
                if best is None or own < best or (own == best and own_start > best_start):
                    best, best_start = own, own_start
        return candidates


def _cheapest_first(indexes: RowList, bounds: Ints) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each index with the least that its victims could cost. Sorts only as far as it is read."""
    broken, top, total, count = bounds
    while len(indexes):
        is_first = broken.take(indexes) == broken.take(indexes).min()
        tops = top.take(indexes)
        is_first &= tops == tops[is_first].min()
        first, indexes = indexes[is_first], indexes[~is_first]
        for index in first[np.lexsort((count.take(first), total.take(first)))]:
            yield index, tuple(bounds[:, index].tolist())


def _blocked_by_neighbours(relaxed: Fit, fit_error: FitError, finder: VictimFinder) -> Mask:
    """The refused nodes where it may matter which pods go, not only how much they free."""
    blocked, refusals = relaxed.resolvable(), []
    for plugin, refusal, nodes in relaxed.reported():
        if plugin in fit_error.preemptor.profile.resource_filters:
            blocked &= ~nodes
        else:
            refusals.append((refusal, nodes))
    # First suppose that any pod could go. That often spares the count, which asks about each shape.
    for count_evictable in (partial(np.full, len(blocked), INT64_MAX), finder.count_neighbours):
        if blocked.any():
            evictable = count_evictable()
            blocked &= evictable > 0
            for refusal, nodes in refusals:
                if refusal.outlasts:
                    blocked &= ~(nodes & refusal.outlasts(evictable))
    return blocked


def _nothing_helps(
    fit: Fit,
    resolvable: Mask,
    without_victims: Mask,
    reasons: Counter[str],
    refusers: frozenset[Plugin] = frozenset(),
) -> PostFilterResult:
    nodes = int(np.count_nonzero(fit.tried))
    reasons[_NOT_HELPFUL] = nodes - int(np.count_nonzero(resolvable))
    reasons[NO_VICTIMS] += int(np.count_nonzero(without_victims))
    return PostFilterResult(
        f"preemption: {summarize(nodes, reasons)}", gives_up=True, refusers=refusers
    )
