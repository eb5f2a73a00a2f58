"""What evictions could free on each node, and the least that they could cost, as arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np

from moorage.api.requests import PODS
from moorage.engine.cache.arrays import Ints, RowList
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.resources import LARGEST_SHIFT
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.cache.tally import Tallies

# Makes every priority positive, so that one more victim always adds to a sum.
PRIORITY_OFFSET = 2**31
_UNSET = 2**32
NO_PRIORITY = -(2**32)  # the top priority among no victims


class VictimClass(NamedTuple):
    """All that a policy may ask of a pod before it looks at a particular node."""

    priority: int
    scheduler: str
    namespace: str = ""
    queue: str = ""
    elastic: bool = False  # its gang has more members than it needs
    leaving: bool = False


def class_of(shape: Shape) -> VictimClass:
    return VictimClass(shape.priority, shape.spec.scheduler_name, shape.namespace)


@dataclass(slots=True)
class _ClassTotals:
    """The placed pods of one tier."""

    priority: int
    taken: Tallies[str] = field(default_factory=Tallies)
    largest: dict[str, int] = field(default_factory=dict)  # no single request is above this


class VictimIndex(Index):
    """Placed pods by priority and scheduler."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._classes: dict[VictimClass, _ClassTotals] = {}
        self._evicting: Tallies[str] = Tallies()

    def account_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        victim_class = self.class_of(pod.shape)
        level = self._classes.get(victim_class) or self._classes.setdefault(
            victim_class, _ClassTotals(victim_class.priority)
        )
        for resource, request in pod.shape.requests.items():
            amount = min(request, LARGEST_SHIFT)
            level.taken.add(resource, row, sign * amount)
            level.largest[resource] = max(level.largest.get(resource, 0), amount)
        if not level.taken:
            del self._classes[victim_class]

    def count_evicting(self, pod: PodInfo, row: int, sign: int) -> None:
        for resource, request in pod.shape.requests.items():
            self._evicting.add(resource, row, sign * min(request, LARGEST_SHIFT))

    def covered_by(self, covers: Callable[[VictimClass], bool]) -> "Evictable":
        tiers = sorted(filter(covers, self._classes))
        return Evictable(
            self.cluster, [self._classes[victim_class] for victim_class in tiers], self._evicting
        )

    def class_of(self, shape: Shape) -> VictimClass:
        return VictimClass(shape.priority, shape.spec.scheduler_name)


class VictimsByNamespace(VictimIndex):
    """The same by namespace too, which only quotas need."""

    def class_of(self, shape: Shape) -> VictimClass:
        return class_of(shape)


class Evictable:
    def __init__(self, cluster: Cluster, index: list[_ClassTotals], evicting: Tallies[str]) -> None:
        self._cluster = cluster
        self._classes = index  # lowest priority first
        self._evicting = evicting  # these go anyway, so their room costs nothing

    def __bool__(self) -> bool:
        return bool(self._classes)

    def freeable(self, resource: str) -> Ints:
        return self._sum(self._classes, resource)

    def lower_bounds(self, needs: Sequence[tuple[str, int]], rows: RowList) -> Ints:
        """For each row, a column that the `cost` of no set of victims there is below."""
        resources, size = self._cluster.resources, self._cluster.size
        short = {name: min(n, 2**62) - resources[name].free.take(rows) for name, n in needs}
        for resource in short.keys() & self._evicting.keys():
            short[resource] -= self._evicting[resource].dense(size).take(rows)
        count = np.zeros(len(rows), np.int64)
        for resource, missing in short.items():
            largest = max((level.largest.get(resource, 1) for level in self._classes), default=1)
            np.maximum(count, -(-missing // largest), out=count)
        evicting = self._evicting.get(PODS)
        is_free = (count == 0) & (evicting.dense(size).take(rows) > 0) if evicting else None
        np.maximum(count, 1, out=count)
        top, lowest = np.full(len(rows), _UNSET), np.full(len(rows), _UNSET)
        for priority, same in groupby(self._classes, lambda level: level.priority):
            index = list(same)
            suffices = present = self._sum(index, PODS).take(rows) > 0
            lowest[present & (lowest == _UNSET)] = priority
            for resource, missing in short.items():
                np.subtract(missing, self._sum(index, resource).take(rows), out=missing)
                suffices = suffices & (missing <= 0)
            top[suffices & (top == _UNSET)] = priority
        total = top + PRIORITY_OFFSET + (count - 1) * (lowest + PRIORITY_OFFSET)
        bounds: Ints = np.stack([np.zeros_like(top), top, total, count])
        if is_free is not None:
            bounds[1:, is_free] = [[NO_PRIORITY], [0], [0]]
        return bounds

    def _sum(self, index: list[_ClassTotals], resource: str) -> Ints:
        total = np.zeros(self._cluster.size, np.int64)
        for level in index:
            if taken := level.taken.get(resource):
                total[taken.rows] += taken.counts
        return total
