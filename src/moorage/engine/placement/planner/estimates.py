"""What evictions could free on each node, and the least that they could cost, as arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from moorage.api.requests import PODS
from moorage.engine.cache.arrays import Floats, Ints, Mask, RowList
from moorage.engine.cache.cluster import Cluster, Shared
from moorage.engine.cache.domains import Domains
from moorage.engine.cache.leaving import Leaving
from moorage.engine.cache.resources import LARGEST_SHIFT
from moorage.engine.framework.victims import NO_PRIORITY, Victims
from moorage.engine.placement.planner.harm import Harm, start_of
from moorage.engine.placement.planner.pod_sets import PodSet

# A `Cost` for each member that it makes room for, and then whether the member must wait at all.
Price = tuple[float, ...]

_ROUNDING = 1 + 1e-9  # so that a bound which is exact is never below the price


class Estimates:
    """For members of one size, with the same possible victims. Make it before the plan changes."""

    def __init__(
        self,
        cluster: Cluster,
        harm: Harm,
        pod_set: PodSet,
        victims: Victims | None,
        spare: dict[str, Ints],
    ) -> None:
        """`spare` is what they can have with no eviction, by resource."""
        nothing = np.zeros(cluster.size, np.int64)
        self.most = {name: np.minimum(free, 2**62) for name, free in spare.items()}  # with all
        self.occupied = victims.freeable(PODS) if victims else nothing  # by possible victims
        self._starts = cluster.shared(_LatestStarts).by_row.copy()
        self._lowest = victims.lower_bounds(())[0] if victims else nothing
        # The least that seating one member could cost.
        self._priority, self._pods, self._size = nothing, nothing, np.zeros(cluster.size)
        if victims:
            self.most = {name: free + victims.freeable(name) for name, free in self.most.items()}
            self._bound(cluster, harm, pod_set, victims, spare)
        self._work = self._size * np.maximum(harm.now - self._starts, 0)

    def likeliest(self) -> list[int]:
        """The nodes with possible victims, those with the lowest and youngest first."""
        rows = self.occupied.nonzero()[0]
        order = np.lexsort((-self._starts.take(rows), self._lowest.take(rows)))
        likeliest: list[int] = rows.take(order).tolist()
        return likeliest

    def lowest_prices(
        self, rows: RowList, is_busy: Mask, seats: Ints, lowest_priority: int, ties: Ints
    ) -> Iterator[tuple[Price, int]]:
        """Each row with a lower bound, the lowest first. The other arrays go with the rows."""
        priority = np.where(is_busy, self._priority.take(rows), NO_PRIORITY)
        sums = self._work.take(rows), self._pods.take(rows) / seats, self._size.take(rows)
        highest, none = np.maximum(priority, lowest_priority), np.zeros(len(rows))
        columns = *(each * is_busy for each in sums), is_busy
        bounds = np.stack([none, highest, none, *columns])
        for index in np.lexsort((ties, *columns[::-1], highest)):
            yield tuple(bounds[:, index].tolist()), rows.item(index)

    def domain_keys(self, domains: Domains, room: Ints, missing: Floats) -> list[Any]:
        """`lexsort` keys for the cheapest `missing` seats of each domain. `room` is by row."""
        rows, owners, count = domains.rows, domains.owners, len(missing)
        keys = (self._pods, self._work, self._priority)
        order = np.lexsort((*(each.take(rows) for each in keys), owners))
        rows, owners = rows.take(order), owners.take(order)
        room = room.take(rows)
        before = room.cumsum() - room
        before -= before.take(owners.searchsorted(owners))  # now within each domain
        taken = (missing.take(owners) - before).clip(0, room)
        highest = np.full(count, NO_PRIORITY)
        np.maximum.at(highest, owners[taken > 0], self._priority.take(rows)[taken > 0])
        return [*(np.bincount(owners, taken * key.take(rows), count) for key in keys[:2]), highest]

    def _bound(
        self,
        cluster: Cluster,
        harm: Harm,
        pod_set: PodSet,
        victims: Victims,
        spare: dict[str, Ints],
    ) -> None:
        kept = ((name, np.arange(cluster.size), -amounts) for name, amounts in pod_set.kept.items())
        with cluster.resources.supposing(kept):
            priority, pods = victims.lower_bounds(pod_set.needs)
        leaving, costs = cluster.index(Leaving), np.zeros(cluster.size, np.bool_)
        for name, request in pod_set.needs:
            short = float(min(request, LARGEST_SHIFT)) - spare[name] - leaving.by_row(name)
            costs |= short > 0
            np.maximum(self._size, short * (float(harm.weight(name)) * _ROUNDING), out=self._size)
        self._priority = np.where(costs, priority, NO_PRIORITY)
        self._pods = np.where(leaving.by_row(PODS) > 0, 1, pods) * costs


class _LatestStarts(Shared):
    """For each node, a time after which none of its pods started."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._starts: Ints = np.zeros(0, np.int64)
        self._position = 0  # in the cluster's log of rows

    @property
    def by_row(self) -> Ints:
        cluster = self.cluster
        changed, self._position = cluster.row_log.since(self._position), cluster.row_log.position
        if changed is None or len(self._starts) != cluster.size:
            self._starts = np.fromiter(map(self._latest, range(cluster.size)), np.int64)
        else:
            for row in set(changed):
                self._starts[row] = self._latest(row)
        return self._starts

    def _latest(self, row: int) -> int:
        pods = self.cluster.pods[row].values()
        # Times sort as text, and a pod that has not started comes last.
        latest = max(pods, key=lambda pod: pod.pod.status.start_time or "~", default=None)
        return start_of(latest) if latest else 0
