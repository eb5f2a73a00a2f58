"""Spread matching pods evenly over zones, hosts or any other node label."""

import math
from collections.abc import Hashable, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from moorage.api.access import Kinds
from moorage.api.node import HOSTNAME_LABEL
from moorage.api.selectors import Requirement
from moorage.engine.cache.arrays import (
    ALL_ROWS,
    Ints,
    Mask,
    RowList,
    gathered,
    highest,
    lowest,
    mask_of,
)
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.labels import MISSING
from moorage.engine.cache.node_selection import NodeSelection
from moorage.engine.cache.pod_counts import PodCounts
from moorage.engine.cache.row_caches import ClusterCache
from moorage.engine.cache.shape import PodInfo, Shape, labels_of
from moorage.engine.cache.tally import Counts, Tally
from moorage.engine.framework.plugin import MAX_SCORE, DomainPlugin, NormalizeScore, Ties
from moorage.engine.framework.status import NodeStatus, PodError
from moorage.plugins.siblings import SIBLING_KINDS, kinds_of_siblings
from moorage.plugins.spread_rules import (
    NO_RULES,
    PodRules,
    PodTopologySpreadArgs,
    Scope,
    SpreadRule,
    SpreadRules,
)
from moorage.plugins.taint_toleration import Taints

_SKEWED = "node(s) didn't match pod topology spread constraints"
_UNRANKED = -1


class _Topology(NamedTuple):
    eligible: Mask  # nodes whose pods count
    domains: RowList  # the ids of the domains that they form
    unlabelled: Mask | None  # usable nodes that lack the key, if there are any
    incomplete: Mask | None  # the same for any of the required keys
    blank: int  # the id of the empty value, or MISSING if no node has it


class PodTopologySpread(DomainPlugin, NormalizeScore):
    Args = PodTopologySpreadArgs
    reads = SIBLING_KINDS

    def __init__(self, args: PodTopologySpreadArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._rules = SpreadRules(args, cluster)
        self._has_hard_defaults = any(
            each.when_unsatisfiable == "DoNotSchedule" for each in args.default_constraints
        )
        self._counts = cluster.index(PodCounts)
        self._selection = cluster.shared(NodeSelection)
        self._taints = cluster.index(Taints)
        self._topologies = ClusterCache(cluster.node_log, self._topology)

    def rests_on(self, pod: PodInfo) -> Kinds:
        is_defaulted = self._has_hard_defaults and not pod.shape.spec.topology_spread_constraints
        return kinds_of_siblings(pod.shape) if is_defaulted else ()

    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[NodeStatus]:
        refusals = []
        for rule in self._readable_rules(pod).hard:
            topology = self._topologies[rule.scope]
            if topology.unlabelled is not None:
                reason = f"{_SKEWED} (missing required label)"
                refusals.append(NodeStatus(topology.unlabelled, reason, unresolvable=True))
            counts = self._domain_counts(rule, topology)
            enough_domains = len(topology.domains) >= rule.min_domains
            fewest = lowest(gathered(counts, topology.domains)) if enough_domains else 0
            excess = counts - (fewest + rule.max_skew - rule.counts_itself)
            ids = self.cluster.labels[rule.scope.key].ids
            outlasts = partial(self._still_skewed, rule, excess)
            refusals.append(NodeStatus(gathered(excess > 0, ids), _SKEWED, outlasts=outlasts))
        return refusals

    def is_batchable(self, pod: PodInfo) -> bool:
        return self._rules.of(pod.shape) == NO_RULES

    def signatures(self, pods: Sequence[PodInfo]) -> Sequence[Hashable] | None:
        if not (
            self._has_hard_defaults or any(p.shape.spec.topology_spread_constraints for p in pods)
        ):
            return None
        rules = [self._rules.of(pod.shape).hard for pod in pods]
        queries = {rule.query for each in rules for rule in each if rule.query}
        labels = labels_of(pods, {each.key for query in queries for each in query.selector})
        return list(zip(rules, labels or rules, strict=True))

    def ties(self, pod: PodInfo, gang: Sequence[PodInfo]) -> Ties:
        rules = self._rules.of(pod.shape).hard
        counted = (other.shape for other in self.cluster.time_limit.each(gang if rules else ()))
        if not any(self.depends_on_pod(pod, shape) for shape in counted):
            return Ties()
        has_affinity = pod.shape.spec.affinity.pod_anti_affinity.required
        return Ties(opens=True, commutes=False, is_greedy=len(rules) == 1 and not has_affinity)

    def counted(self, pod: PodInfo) -> list[tuple[str, Counts]]:
        rules = self._rules.of(pod.shape)
        return [(rule.scope.key, self._matching(rule)) for rule in rules.hard + rules.soft]

    def depends_on_pods(self, pod: PodInfo) -> bool:
        return bool(self._rules.of(pod.shape).hard)

    may_need_neighbours = depends_on_pods

    def depends_on_pod(self, pod: PodInfo, other: Shape) -> bool:
        rules = self._rules.of(pod.shape).hard
        return any(rule.query and rule.query.matches(other, self.cluster) for rule in rules)

    def score(self, pod: PodInfo, rows: RowList) -> Ints | None:
        return self.score_sample(pod, rows, None)

    def score_sample(self, pod: PodInfo, rows: RowList, feasible: Mask | None) -> Ints | None:
        """How crowded each node is. Nodes that lack a key are left out of the ranking."""
        rules = self._readable_rules(pod).soft
        if not rules:
            return None
        incomplete = self._topologies[rules[0].scope].incomplete
        if incomplete is None:
            return self._crowding(rules, rows, feasible)
        ranked = ~incomplete.take(rows)
        raw = np.full(len(rows), _UNRANKED, np.int64)
        complete = None if feasible is None else feasible & ~incomplete
        raw[ranked] = self._crowding(rules, rows[ranked], complete)
        return raw

    def normalize(self, raw: Ints) -> Ints:
        least, most = lowest(raw), highest(raw)
        if least != _UNRANKED:
            return MAX_SCORE * (most + least - raw) // most if most else np.full_like(raw, 100)
        scores, ranked = np.zeros_like(raw), raw != _UNRANKED
        if most != _UNRANKED:
            scores[ranked] = self.normalize(raw[ranked])
        return scores

    def _readable_rules(self, pod: PodInfo) -> PodRules:
        rules = self._rules.of(pod.shape)
        if rules.problem:
            raise PodError(rules.problem)
        return rules

    def _still_skewed(self, rule: SpreadRule, excess: Ints, evictable: Ints) -> Mask:
        """The nodes that would exceed maxSkew even with all their evictable pods gone."""
        leaving = np.minimum(self._matching(rule).dense(self.cluster.size), evictable)
        return excess.take(self.cluster.labels[rule.scope.key].ids) > leaving

    def _crowding(self, rules: Sequence[SpreadRule], rows: RowList, among: Mask | None) -> Ints:
        hosts = len(rows) if among is None else np.count_nonzero(among)
        parts = []
        for rule in rules:
            topology, column = self._topologies[rule.scope], self.cluster.labels[rule.scope.key]
            if rule.scope.key == HOSTNAME_LABEL:
                pods, by_row = self._matching(rule), np.empty(self.cluster.size)
                by_row[ALL_ROWS if among is None else rows] = rule.max_skew - 1
                by_row[pods.rows] = pods.counts * math.log(hosts + 2) + (rule.max_skew - 1)
                crowding = gathered(by_row, rows)
                if topology.unlabelled is not None:
                    crowding[topology.unlabelled.take(rows)] = 0
            else:
                ids = gathered(column.ids, rows)
                present, counts = mask_of(ids, column.domains), self._domain_counts(rule, topology)
                if topology.blank != MISSING and present[topology.blank]:
                    # kube-scheduler reads a missing label as empty, so the two form one domain.
                    present[MISSING] = False
                    counts[topology.blank] += self._count_on_unlabelled(rule, topology)
                by_domain = counts * math.log(np.count_nonzero(present) + 2) + (rule.max_skew - 1)
                by_domain[MISSING] = 0
                crowding = gathered(by_domain, ids)
            parts.append(crowding)
        rounded: Ints = (reduce(np.add, parts) + 0.5).astype(np.int64)
        return rounded

    def _matching(self, rule: SpreadRule) -> Counts:
        return self._counts.matching(rule.query) if rule.query else Tally()

    def _domain_counts(self, rule: SpreadRule, topology: _Topology) -> Ints:
        pods = self._matching(rule)
        counts = pods.counts * topology.eligible.take(pods.rows)
        return self.cluster.labels[rule.scope.key].sums(pods.rows, counts)

    def _count_on_unlabelled(self, rule: SpreadRule, topology: _Topology) -> int:
        if topology.unlabelled is None:
            return 0
        pods = self._matching(rule)
        return int(pods.counts[(topology.eligible & topology.unlabelled).take(pods.rows)].sum())

    def _topology(self, scope: Scope) -> _Topology:
        self.cluster.time_limit.check()
        usable, column = self.cluster.usable, self.cluster.labels[scope.key]
        has_keys = self._selection.with_labels(
            tuple(Requirement(key, "Exists") for key in scope.required_keys)
        )
        eligible = usable & has_keys & self._selection.meeting(scope.demand)
        if scope.tolerations is not None:
            eligible &= ~self._taints.barring[scope.tolerations]
        domains = mask_of(column.ids[eligible], column.domains).nonzero()[0]
        unlabelled, incomplete = usable & (column.ids == MISSING), usable & ~has_keys
        blank = self._selection.with_labels((Requirement(scope.key, "In", ("",)),))
        return _Topology(
            eligible,
            domains,
            unlabelled if unlabelled.any() else None,
            incomplete if incomplete.any() else None,
            int(column.ids[blank].max(initial=MISSING)),
        )
