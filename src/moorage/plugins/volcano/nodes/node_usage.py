"""Nodes' actual CPU and memory usage, as a metrics source last reported it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from moorage.api.node import Node
from moorage.engine.cache.arrays import Floats, grown
from moorage.engine.cache.cluster import Cluster, Index
from moorage.plugins.volcano.framework.arguments import TierArgs
from moorage.plugins.volcano.framework.hooks import JobPlugin
from moorage.plugins.volcano.framework.switches import Switches

USUAL_WINDOW = 600.0
MAX_AGE = 300.0  # seconds; an older reading is ignored


class Reading(NamedTuple):
    """Percentages, averaged over a window."""

    cpu: float
    memory: float
    taken: float  # Unix time

    def is_fresh(self, now: float) -> bool:
        return now < self.taken + MAX_AGE


_NONE = Reading(0.0, 0.0, 0.0)


class NodeUsage(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.version = 0  # rises with each `record`
        self._by_window: Mapping[float, Mapping[str, Reading]] = {}
        self._columns: list[Floats] = [np.zeros(0) for _ in Reading._fields]

    def over(self, window: float) -> Mapping[str, Reading]:
        """By node name, stale ones included."""
        return self._by_window.get(window, {})

    def columns(self) -> list[Floats]:
        """The fields of each row's reading over the usual window."""
        if len(self._columns[0]) < self.cluster.size:
            self._columns = [grown(column, self.cluster.size) for column in self._columns]
        return self._columns

    def record(self, by_window: Mapping[float, Mapping[str, Reading]]) -> None:
        """Replace all readings."""
        self._by_window = by_window
        self.version += 1
        for name, row in self.cluster.rows.items():
            self._fill(name, row)

    def count_node(self, node: Node, row: int, sign: int) -> None:
        if sign > 0 and self._by_window:
            self._fill(node.metadata.name, row)
        elif self._by_window:
            self.columns()[-1][row] = _NONE.taken

    def _fill(self, name: str, row: int) -> None:
        reading = self.over(USUAL_WINDOW).get(name, _NONE)
        for column, value in zip(self.columns(), reading, strict=True):
            column[row] = value


class UsageReader(JobPlugin):
    """Usage is collected only while such a plugin is in force."""

    window = USUAL_WINDOW  # the seconds that its readings are averaged over

    def __init__(self, args: TierArgs, switches: Switches, cluster: Cluster) -> None:
        super().__init__(args, switches, cluster)
        self.usage = cluster.index(NodeUsage)

    def review(self) -> None:
        """Called when there may be new readings."""


def is_percentage(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= 100
