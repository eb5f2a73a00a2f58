"""A scheduler name's plugins, stage by stage, and how their answers combine."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from moorage.api.access import scheduler_lacks
from moorage.api.meta import Kind
from moorage.engine.cache.arrays import Ints, Mask, RowList, gathered, highest
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.framework.fit import Fit
from moorage.engine.framework.plugin import (
    DomainPlugin,
    LoadScore,
    NormalizeScore,
    Plugin,
    PodError,
    ResourceFilter,
    Status,
    Veto,
    VictimGuard,
)


def plugin_failure(stage: str, plugin: Plugin, error: Exception) -> PodError:
    detail = str(error) if isinstance(error, PodError) else f"{type(error).__name__}: {error}"
    return PodError(f'running {stage} plugin "{plugin.name}": {detail}')


@dataclass(slots=True)
class Ranking:
    total: NDArray[Any]  # for each feasible row, less the parts that are the same on every node
    by_load: Ints | None  # for every row: the part that comes from `LoadScore` plugins
    is_relative: bool  # some part was normalised, so it depends on which rows are feasible

    def best(self) -> RowList:
        """The positions of the highest totals."""
        ties: RowList = (self.total == highest(self.total)).nonzero()[0]
        return ties


@dataclass(eq=False)
class Profile:
    """Each list holds plugins that have the stage's protocol; Python has no type for both."""

    name: str
    queue_sort: Any
    gates: Sequence[Any] = ()
    pre_filters: Sequence[Any] = ()
    filters: Sequence[Any] = ()
    post_filters: Sequence[Any] = ()
    scores: Sequence[tuple[Any, int]] = ()  # with weights
    reserves: Sequence[Any] = ()
    admits: Sequence[Any] = ()
    observers: Sequence[Plugin] = ()  # all that are enabled, whatever their stages
    gang_source: Any = None  # without one, a gang's pods are placed singly
    of_jobs: bool = False  # its pods take turns by queue and job, and its totals are floats
    has_fractions: bool = False  # some score may not be a whole number
    # Given the feasible rows and their totals, a row to take in place of the best.
    choose: Callable[[PodInfo, RowList, Any], int | None] | None = None
    resource_filters: list[Any] = field(init=False)
    victim_guards: list[Any] = field(init=False)
    _normalizing: set[Plugin] = field(init=False)
    _load_scores: list[tuple[Any, int]] = field(init=False)
    other_scores: list[tuple[Any, int]] = field(init=False)

    def __post_init__(self) -> None:
        self.resource_filters = [p for p in self.filters if isinstance(p, ResourceFilter)]
        self.victim_guards = [p for p in self.observers if isinstance(p, VictimGuard)]
        self._normalizing = {p for p, _ in self.scores if isinstance(p, NormalizeScore)}  # type: ignore[misc]
        self._load_scores = [  # fractions must be added up in their own order
            (p, weight)
            for p, weight in self.scores
            if isinstance(p, LoadScore) and not self.has_fractions
        ]
        self.other_scores = [each for each in self.scores if each not in self._load_scores]

    @property
    def plugins(self) -> list[Plugin]:
        stages = (self.gates, self.pre_filters, self.filters, self.post_filters, self.reserves)
        others = [*(plugin for plugin, _ in self.scores), *self.admits, self.gang_source]
        return [p for p in dict.fromkeys(chain(*stages, others)) if p is not None]

    def forbidden_for(self, pod: PodInfo) -> dict[Kind[Any], Plugin]:
        """The forbidden kinds without which the pod cannot be judged, and who needs each."""
        cluster: Cluster = self.queue_sort.cluster
        if not cluster.forbidden:
            return {}
        judges = chain(self.pre_filters, self.filters, self.admits)
        return {kind: p for p in judges for kind in cluster.forbidden_among(p.rests_on(pod))}

    def forbidden_to_evict(self, victim: PodInfo) -> list[Kind[Any]]:
        """Those without which there is no telling whether a pod may be evicted."""
        cluster: Cluster = self.queue_sort.cluster
        kinds = (kind for p in self.post_filters for kind in p.eviction_rests_on(victim))
        return cluster.forbidden_among(kinds)

    def gate(self, pod: PodInfo) -> str | None:
        for plugin in self.gates:
            if plugin.cluster.forbidden and plugin.cluster.forbidden_among(plugin.rests_on(pod)):
                continue  # a gated pod is not told why it waits
            reason: str | None = plugin.gate(pod)
            if reason:
                return reason
        return None

    def admit(self, pods: Sequence[PodInfo], *, without_terminating: bool = False) -> Status | None:
        for plugin in self.admits:
            denial: Status | None = plugin.admit(pods, without_terminating=without_terminating)
            if denial:
                return denial
        return None

    def is_entitled(self, pods: Sequence[PodInfo]) -> bool | None:
        answers: list[bool | None] = [plugin.is_entitled(pods) for plugin in self.admits]
        return next((answer for answer in answers if answer is not None), None)

    def may_evict(self, pod: PodInfo, victim: PodInfo) -> bool:
        for plugin in self.victim_guards:
            try:
                if not plugin.may_evict(pod, victim):
                    return False
            except Exception as error:
                raise plugin_failure("PostFilter", plugin, error) from error
        return True

    def needs(self, pod: PodInfo) -> list[tuple[str, int]]:
        """The requests that must find room on a node."""
        return list(dict.fromkeys(n for plugin in self.resource_filters for n in plugin.needs(pod)))

    def depends_on_pod(self, pod: PodInfo, other: Shape) -> bool:
        return any(plugin.depends_on_pod(pod, other) for plugin in self.filters)

    def unbatchable(self, pod: PodInfo) -> list[Plugin]:
        """Those for which placing the pod changes more than the room and load of its node."""
        judges = chain(self.filters, self.pre_filters, (plugin for plugin, _ in self.scores))
        return [plugin for plugin in dict.fromkeys(judges) if not plugin.is_batchable(pod)]

    def fit(self, pod: PodInfo, nodes: Mask, *, without: Collection[Plugin] = ()) -> Fit:
        """Filter the given nodes."""
        if forbidden := self.forbidden_for(pod):
            veto = Veto(f"{scheduler_lacks(forbidden)}, which this pod needs")
            return Fit(nodes, np.zeros_like(nodes), [], (next(iter(forbidden.values())), veto))
        fit = Fit(nodes, nodes.copy(), [])
        for plugin in self.pre_filters:
            try:
                answer = plugin.pre_filter(pod)
            except Exception as error:
                raise plugin_failure("PreFilter", plugin, error) from error
            if isinstance(answer, Veto):
                return Fit(nodes, np.zeros_like(nodes), [], (plugin, answer))
            if answer is not None:
                fit.refuse(plugin, (answer,))
        self.narrow(pod, fit, [p for p in self.filters if p not in without] if without else None)
        return fit

    def narrow(self, pod: PodInfo, fit: Fit, filters: Sequence[Any] | None = None) -> None:
        """Run the filters, or only these, on the nodes that are still feasible."""
        for plugin in self.filters if filters is None else filters:
            try:
                if refusals := plugin.filter(pod, fit.feasible):
                    fit.refuse(plugin, refusals)
            except Exception as error:
                raise plugin_failure("Filter", plugin, error) from error

    def weighted_scores(self, pod: PodInfo, rows: RowList) -> list[tuple[Plugin, Ints | int]]:
        """Each plugin's share of the total, for the feasible rows."""
        return self.weighted(self.scores, pod, rows)

    def totals(self, pod: PodInfo, rows: RowList) -> NDArray[Any]:
        """Total scores, less the parts that are the same on every node."""
        return self.rank(pod, rows).total

    def rank(self, pod: PodInfo, rows: RowList) -> Ranking:
        by_load, is_relative = self.by_load(pod), False
        total: NDArray[Any]
        total = np.zeros(len(rows), np.int64) if by_load is None else gathered(by_load, rows)
        if self.of_jobs:
            total = total.astype(np.float64)
        for plugin, scores in self.weighted(self.other_scores, pod, rows):
            if not isinstance(scores, int):
                total += scores
                is_relative |= plugin in self._normalizing
        return Ranking(total, by_load, is_relative)

    def load_score(self, pod: PodInfo, row: int) -> int:
        """One entry of `Ranking.by_load`, as it would be now."""
        total = 0
        for plugin, weight in self._load_scores:
            total += weight * plugin.score_one(pod, row)
        return total

    def by_load(self, pod: PodInfo) -> Ints | None:
        """Adding whole columns costs less than picking the feasible rows out of each."""
        columns = []
        for plugin, weight in self._load_scores:
            try:
                column = plugin.score_all(pod)
            except Exception as error:
                raise plugin_failure("Score", plugin, error) from error
            if column is not None:
                columns.append(column if weight == 1 else column * weight)
        if len(columns) < 2:
            return columns[0].copy() if columns else None  # a cache owns the column
        total: Ints = reduce(np.add, columns)
        return total

    def weighted(
        self,
        plugins: Sequence[tuple[Any, int]],
        pod: PodInfo,
        rows: RowList,
        *,
        among: Mask | None = None,
    ) -> list[tuple[Plugin, Ints | int]]:
        """With `among`, the feasible nodes are those, and the rows only a sample of them."""
        shares = []
        for plugin, weight in plugins:
            try:
                is_sample = among is not None and isinstance(plugin, DomainPlugin)
                scores = (
                    plugin.score_sample(pod, rows, among) if is_sample else plugin.score(pod, rows)
                )
                if scores is None:
                    continue
                if isinstance(scores, np.ndarray) and plugin in self._normalizing:
                    scores = plugin.normalize(scores)
            except Exception as error:
                raise plugin_failure("Score", plugin, error) from error
            shares.append((plugin, scores if weight == 1 else scores * weight))
        return shares
