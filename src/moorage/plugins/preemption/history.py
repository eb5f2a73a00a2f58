"""What the searches for a gang's earlier members found, so that each need not start over."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from moorage.api.pod import PodSpec
from moorage.engine.cache.arrays import Ints, RowList
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import GangKey, PodInfo

_FAILED = 2**32  # stands for the number of budgets broken, so the node sorts behind all others


class SearchHistory:
    """Evictions elsewhere can only make a node's victims cost more, so its last cost is a bound."""

    def __init__(self, cluster: Cluster) -> None:
        self.offers: Counter[GangKey] = Counter()  # see `Grouper`
        self._neighbours: tuple[PodSpec, Ints] | None = None
        self._log = cluster.row_log
        self._position = self._log.position
        self._known = np.zeros(cluster.size, np.bool_)
        self._costs: Ints = np.zeros((4, cluster.size), np.int64)

    def neighbours(self, pod: PodInfo, count: Callable[[], Ints]) -> Ints:
        """The result of `count`. It asks about every shape, so members of one spec share it."""
        spec = pod.shape.spec
        if self._neighbours is None or self._neighbours[0] != spec:
            self._neighbours = (spec, count())
        return self._neighbours[1]

    def tighten(self, bounds: Ints, rows: RowList) -> Ints:
        """The bounds, with the last cost found in their place where a node has not changed."""
        changed, self._position = self._log.since(self._position), self._log.position
        self._known[slice(None) if changed is None else changed] = False
        return np.where(self._known.take(rows), self._costs.take(rows, axis=1), bounds)

    def note(self, row: int, cost: tuple[int, int, int, int] | None) -> None:
        """A node that has failed is tried only after the others, and later with each failure."""
        self._costs[:, row] = cost or (max(self._costs.item(0, row), _FAILED) + 1, 0, 0, 0)
        self._known[row] = True
