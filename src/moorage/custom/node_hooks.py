"""Calls a user's filter or score, but only for the nodes whose answer is not cached."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from moorage.custom import answers
from moorage.custom.failures import blame_node
from moorage.custom.runner import Runner
from moorage.custom.viewing import NodeArrays, NodesView, NodeView, declared_pod, declared_values
from moorage.engine.cache.arrays import ALL_ROWS, Floats, Mask, RowList, Rows, mask_of
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.row_caches import RowCache
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import MAX_SCORE
from moorage.engine.framework.status import NodeStatus

_MOST_REASONS = 64  # a pod's message lists them all
_RENUMBER_SECONDS = 60.0


class _NodeHook(ABC):
    stage: str

    def __init__(self, runner: Runner, cluster: Cluster) -> None:
        self._runner = runner
        self._cluster = cluster
        self._hook = runner.source.hooks[self.stage]
        self._inputs = inputs = self._hook.mark.inputs
        self.reads_load = inputs is None or inputs.load
        self._arrays = cluster.shared(NodeArrays)
        self._forget()

    def _forget(self) -> None:
        log = self._cluster.row_log if self.reads_load else self._cluster.node_log
        self._known: RowCache[Hashable] = RowCache(log, self._unknown, keeps_all=True)

    def _values(self, pod: PodInfo, rows: RowList) -> Floats:
        if self._inputs is None:
            return self._ask(pod, rows)
        column: Any = self._known[
            declared_values(pod, self._inputs), self._runner.moment(self._hook)
        ]
        values: Floats = column.take(rows)
        unknown = np.isnan(values)
        if unknown.any():
            values[unknown] = column[rows[unknown]] = self._ask(pod, rows[unknown])
        return values

    def _ask(self, pod: PodInfo, rows: RowList) -> Floats:
        return self._runner.call(self.stage, partial(self._answers, pod, rows))

    def _answers(self, pod: PodInfo, rows: RowList, function: Callable[..., Any]) -> Floats:
        view, cluster, load = declared_pod(pod, self._inputs), self._cluster, self.reads_load
        if self._hook.mark.on_arrays:
            return self._all(
                function(view, NodesView(self._arrays, rows, shows_load=load)), len(rows)
            )
        given = []
        for row in rows.tolist():
            try:
                given.append(self._one(function(view, NodeView(cluster, row, shows_load=load))))
            except Exception as error:
                blame_node(error, cluster.names[row])
                raise
        return self._all(np.array(given), len(rows))

    @abstractmethod
    def _one(self, answer: Any) -> float:
        """One node's answer, as a number."""

    @abstractmethod
    def _all(self, answer: Any, count: int) -> Floats:
        """Check the answers for all the nodes that were asked about."""

    def _unknown(self, key: Hashable, rows: Rows) -> Any:
        return np.full(self._cluster.size, np.nan) if rows is ALL_ROWS else np.nan


class FilterHook(_NodeHook):
    """An answer is 0 to allow, and else the number of a reason."""

    stage = "filter"

    def __init__(self, runner: Runner, cluster: Cluster) -> None:
        self._plain = f'node(s) were refused by the plugin "{runner.source.name}"'
        super().__init__(runner, cluster)

    def _forget(self) -> None:
        super()._forget()
        self._numbers = {"": 0, self._plain: 1}
        self._numbered_at = self._runner.now()

    def refusals(self, pod: PodInfo, survivors: Mask) -> list[NodeStatus]:
        is_full = len(self._numbers) >= _MOST_REASONS
        if is_full and abs(self._runner.now() - self._numbered_at) >= _RENUMBER_SECONDS:
            self._forget()  # or reasons that are long out of date would keep new ones out for ever
        rows = survivors.nonzero()[0]
        values = self._values(pod, rows) if len(rows) else np.zeros(0)
        if not values.any():
            return []
        reasons, size = list(self._numbers), self._cluster.size
        # What an eviction would change in its answer is unknown, so nobody is evicted for it.
        return [
            NodeStatus(mask_of(rows[values == number], size), reasons[number], unresolvable=True)
            for number in np.bincount(values.astype(np.intp)).nonzero()[0].tolist()
            if number
        ]

    def _one(self, answer: Any) -> float:
        if answer is None:
            return 0.0
        reason = answers.reason(answer, self._plain)
        if len(self._numbers) < _MOST_REASONS:
            self._numbers.setdefault(reason, len(self._numbers))
        return float(self._numbers.get(reason, 1))

    def _all(self, answer: Any, count: int) -> Floats:
        if self._hook.mark.on_arrays:
            return 1 - answers.array(answer, count, "b", "True or False")
        numbers: Floats = answer
        return numbers


class ScoreHook(_NodeHook):
    stage = "score"

    def scores(self, pod: PodInfo, rows: RowList) -> Floats | int:
        values, best = self._values(pod, rows), self._hook.mark.best
        if best is None:
            return values
        lowest, highest = values.min(), values.max()
        if lowest == highest:
            return MAX_SCORE
        worst, top = (lowest, highest) if best == "highest" else (highest, lowest)
        values -= worst
        values *= MAX_SCORE / (top - worst)
        return values

    def _one(self, answer: Any) -> float:
        return answers.one_score(answer)

    def _all(self, answer: Any, count: int) -> Floats:
        scores = answers.array(answer, count, "biuf", "a number")
        return answers.checked_scores(scores, any_range=self._hook.mark.best is not None)
