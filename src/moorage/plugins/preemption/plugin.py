"""Find the node where evictions would make room at the least cost."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Annotated

import numpy as np
from msgspec import Meta

from moorage.api.access import Kinds
from moorage.api.disruption import DISRUPTION_BUDGET, is_being_preempted
from moorage.api.meta import Settings
from moorage.api.quantity import INT64_MAX
from moorage.api.requests import PODS
from moorage.engine.cache.arrays import Ints, Mask, RowList
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.nominations import Nominations
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.fit import Fit, summarize
from moorage.engine.framework.nominated import NominatedPods
from moorage.engine.framework.plugin import Plugin
from moorage.engine.framework.post_filter import Candidate, FitError, PostFilter, PostFilterResult
from moorage.engine.gangs.index import Gangs
from moorage.plugins.preemption.budgets import Budgets
from moorage.plugins.preemption.history import SearchHistory
from moorage.plugins.preemption.policy import ReclaimingSource, VictimPolicy
from moorage.plugins.preemption.victim_index import VictimIndex, VictimsByNamespace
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


class DefaultPreemption(PostFilter):
    Args = DefaultPreemptionArgs
    reads = (DISRUPTION_BUDGET,)

    def __init__(self, args: DefaultPreemptionArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._args = args
        self._nominations = cluster.index(Nominations)
        self._nominated_pods = cluster.shared(NominatedPods)
        self._budgets = cluster.index(Budgets)
        self._gangs = cluster.index(Gangs)

    def eviction_rests_on(self, victim: PodInfo) -> Kinds:
        gang = victim.shape.gang
        return (DISRUPTION_BUDGET, gang[0]) if gang else (DISRUPTION_BUDGET,)

    def post_filter(self, pod: PodInfo, fit_error: FitError) -> PostFilterResult:
        if self._never_preempts(pod):
            return PostFilterResult("preemption: not eligible due to preemptionPolicy=Never.")
        fit, denial = fit_error.fit, fit_error.denial
        resolvable = fit.resolvable() | fit.feasible  # nodes are feasible only if a quota refused
        if self._awaits_victims(pod, resolvable):
            return PostFilterResult(
                "preemption: not eligible due to a terminating pod on the nominated node."
            )
        if fit.feasible.any() and not fit_error.profile.admit([pod], without_terminating=True):
            return PostFilterResult()  # the pods that are leaving will free enough of its quota
        policies = _special_policies(pod, fit_error)
        if policies is None and self.cluster.has_priority_below(pod.shape.priority):
            policies = [VictimPolicy(pod)]
        if not policies or not resolvable.any() or (denial and denial.unresolvable):
            return _nothing_helps(fit, resolvable, resolvable, Counter())
        for policy in policies:
            if (result := self._search(policy, fit_error, resolvable)).candidates:
                break
        return result

    def _never_preempts(self, pod: PodInfo) -> bool:
        """By its own policy, or by that of a group that it is in."""
        specs = (self._gangs[each.gang].spec for each in pod.shape.memberships)
        is_barred = any(spec and not spec.may_preempt for spec in specs)
        return is_barred or pod.shape.spec.preemption_policy == "Never"

    def _awaits_victims(self, pod: PodInfo, resolvable: Mask) -> bool:
        nomination = self._nominations.of(pod.uid)
        row = self.cluster.node_row(nomination.node) if nomination else None
        if row is None or not resolvable[row]:
            return False
        return any(
            other.uid in self.cluster.evicting or is_being_preempted(other.pod)
            for other in self.cluster.pods[row].values()
        )

    def _search(
        self, policy: VictimPolicy, fit_error: FitError, resolvable: Mask
    ) -> PostFilterResult:
        pod, profile, cluster = policy.pod, fit_error.profile, self.cluster
        # Built on first use, since most clusters never preempt.
        index = policy.index or cluster.index(
            VictimsByNamespace if policy.by_namespace else VictimIndex
        )
        needs, history = profile.needs(pod), None
        if fit_error.remaining_members is not None:
            # Members of about the same size share a history.
            sizes = ((name, round(4 * math.log2(n))) for name, n in needs)
            memory = fit_error.remaining_members.memory
            key = (type(policy), pod.shape.priority, *sizes)
            history = memory.get(key) or memory.setdefault(key, SearchHistory(cluster))
        finder = VictimFinder(self, fit_error, policy, history)
        evictable = index.covered_by(finder.covers, policy.tenants)
        if history and not evictable:
            return PostFilterResult()  # a gang's message does not say why
        occupied = resolvable & (evictable.freeable(PODS) > 0)
        rows = occupied.nonzero()[0]
        freed = [(name, rows, evictable.freeable(name).take(rows)) for name, _ in needs]
        with self._nominated_pods.in_force(pod, profile) as finder.neighbours:
            bounds = evictable.lower_bounds(needs, rows)
            with cluster.resources.supposing(freed):
                relaxed = profile.fit(pod, occupied)
                collect = partial(self._collect, finder, relaxed, rows, bounds, fit_error, history)
                candidates = collect()
                if not candidates and history and history.offers:
                    history.offers.clear()  # a gang that was passed over may now be the only way
                    candidates = collect()
        if candidates:
            return PostFilterResult(
                candidates=tuple(best_first(candidates)),
                allows=finder.allows,
                on_eviction=self._budgets.spend,
                action=policy.action,
                nomination_priority=policy.nomination_priority,
                needs_entitlement=policy.needs_entitlement,
            )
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
        history: SearchHistory | None,
    ) -> list[Candidate]:
        """Try nodes from the lowest bound up, until no later one is likely to be cheaper."""
        hopeful = (relaxed.feasible | _blocked_by_neighbours(relaxed, fit_error, finder)).take(rows)
        start = fit_error.random.randrange(max(len(rows), 1))  # so equal nodes share the evictions
        floor = max(self._args.min_candidate_nodes_absolute, 1)
        enough = max(len(rows) * self._args.min_candidate_nodes_percentage // 100, floor)
        if history:  # a gang searches once for each member
            floor, enough, bounds = 1, floor, history.tighten(bounds, rows)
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
            if history:
                history.note(row, own)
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


def _special_policies(pod: PodInfo, fit_error: FitError) -> list[VictimPolicy] | None:
    for plugin in fit_error.profile.quota_sources:
        if isinstance(plugin, ReclaimingSource):
            return plugin.victim_policies(
                pod, fit_error.remaining_members.requests if fit_error.remaining_members else {}
            )
    return None


def _blocked_by_neighbours(relaxed: Fit, fit_error: FitError, finder: VictimFinder) -> Mask:
    """The refused nodes where it may matter which pods go, not only how much they free."""
    blocked, refusals = relaxed.resolvable(), []
    for plugin, refusal, nodes in relaxed.reported():
        if plugin in fit_error.profile.resource_filters:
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
