"""Which jobs compete for nodes, and which can never have enough of them."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from moorage.engine.cache.arrays import Floats, Mask
from moorage.engine.cache.time_limit import TimeLimit
from moorage.engine.placement.starts.room import Ask, PodSize, Room


class Pools:
    """Two nodes are in one pool if some waiting pod could go on either."""

    def __init__(self, rows: int, sizes: Iterable[PodSize], limit: TimeLimit) -> None:
        self._of_row = pools = np.arange(rows)
        distinct = {np.packbits(size.nodes).tobytes(): size.nodes for size in sizes}
        for nodes in limit.each(distinct.values()):
            if len(joined := pools[nodes]) and joined.min() < joined.max():
                pools[np.isin(pools, joined)] = joined.min()
        self._sizes = np.bincount(pools, minlength=rows).take(pools)
        self._known: dict[PodSize, int] = {}

    def of(self, ask: Ask) -> int:
        """The largest that its first pod could go to."""
        if (size := ask.pods[0][0]) not in self._known:
            self._known[size] = self._of_row.item((self._sizes * size.nodes).argmax())
        return self._known[size]

    def nodes(self, pool: int) -> Mask:
        nodes: Mask = self._of_row == pool
        return nodes


class FixedRoom:
    """A room that no longer changes. It keeps little, however many sizes it is asked about."""

    def __init__(self, room: Room) -> None:
        self.free: list[Floats] = [np.array(column, np.float64) for column in room.free]
        self.left = room.left.copy()
        self._totals: dict[PodSize, int] = {}

    def has(self, ask: Ask) -> bool:
        for size, _ in ask.pods:
            if size not in self._totals:
                self._totals[size] = int(size.copies(self.free).sum())
        has_quota = all(self.left[limit] >= amount for limit, amount in ask.charges)
        has_seats = all(self._totals[size] >= count for size, count in ask.pods)
        return has_quota and has_seats and (len(ask.pods) == 1 or self._has_in_sum(ask))

    def _has_in_sum(self, ask: Ask) -> bool:
        """Pods of several sizes may each count on the same room."""
        nodes, wanted = np.logical_or.reduce([size.nodes for size, _ in ask.pods]), Counter[int]()
        for size, count in ask.pods:
            wanted.update({resource: amount * count for resource, amount in size.requests})
        return all(self.free[each][nodes].clip(0).sum() >= n for each, n in wanted.items())
