"""What evictions could free on each node, and the least that they could cost, as arrays."""

from collections.abc import Callable, Collection, Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import chain, groupby, repeat
from typing import NamedTuple

import numpy as np

from moorage.api.requests import PODS
from moorage.engine.cache.arrays import Ints, RowList, mask_of
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.request_tallies import RequestTallies
from moorage.engine.cache.resources import LARGEST_SHIFT
from moorage.engine.cache.shape import PodInfo, Shape, Template
from moorage.engine.cache.tally import Tallies
from moorage.engine.framework.victims import NO_PRIORITY

# Makes every priority positive, so that one more victim always adds to a sum.
PRIORITY_OFFSET = 2**31
_UNSET = 2**32
_ROW_BITS = 32


class VictimClass(NamedTuple):
    """All that a policy may ask of a pod before it looks at a particular node."""

    priority: int
    scheduler: str
    namespace: str = ""
    queue: str = ""
    elastic: bool = False  # its gang has more members than it needs
    leaving: bool = False

    @property
    def tenant(self) -> str:
        return self.namespace or self.queue


def class_of(shape: Shape) -> VictimClass:
    return VictimClass(shape.priority, shape.spec.scheduler_name, shape.namespace)


class _Table:
    """What the pods of classes that differ only in their tenant request, by tenant and node.

    All tenants share its arrays, so a sum over thousands of them is a few array operations.
    """

    def __init__(self, kind: VictimClass) -> None:
        self.kind = kind  # with no tenant
        self.classes: dict[str, VictimClass] = {}  # by tenant
        self.numbers: dict[str, int] = {}  # the same
        self.spare_numbers: list[int] = []
        self.taken = RequestTallies()  # a tenant's number is above the row's bits
        self.largest: dict[str, dict[str, int]] = {}  # no request is above it; by resource, tenant

    def add_class(self, victim_class: VictimClass) -> int:
        number = self.spare_numbers.pop() if self.spare_numbers else len(self.numbers)
        self.classes[victim_class.tenant], self.numbers[victim_class.tenant] = victim_class, number
        return number

    def remove_class(self, victim_class: VictimClass) -> None:
        del self.classes[victim_class.tenant]
        self.spare_numbers.append(self.numbers.pop(victim_class.tenant))
        for resource, by_tenant in list(self.largest.items()):
            if by_tenant.pop(victim_class.tenant, None) and not by_tenant:
                del self.largest[resource]

    def covered(
        self, covers: Callable[[VictimClass], bool], among: Set[str] | None
    ) -> Iterator[str]:
        """Its covered tenants. For `among`, see `VictimPolicy.tenants`."""
        classes = self.classes
        if among is None:
            return (tenant for tenant, each in classes.items() if covers(each))
        found = [""] if "" in classes and covers(classes[""]) else []
        fewer, more = (among, classes) if len(among) < len(classes) else (classes, among)
        shared = filter(None, filter(more.__contains__, fewer))
        if (first := next(shared, None)) and covers(classes[first]):
            return chain(found, [first], shared)
        return iter(found)


@dataclass(slots=True)
class _Class:
    table: _Table
    tenant: str
    offset: int  # added to a row in the table's tallies
    pods: int = 0
    latest: Template | None = None  # of the last pod that came, so `largest` covers it


class _Selection:
    """Some of a table's tenants."""

    def __init__(self, table: _Table, tenants: Collection[str]) -> None:
        self.priority = table.kind.priority
        self._table, self._tenants = table, tenants
        size = len(table.numbers) + len(table.spare_numbers)
        numbers = map(table.numbers.__getitem__, tenants)
        self._chosen = mask_of(np.fromiter(numbers, np.intp), size) if size > 1 else None

    def largest(self, resource: str) -> int:
        return max(map(self._table.largest.get(resource, {}).get, self._tenants, repeat(1)))

    def add_to(self, total: Ints, resource: str) -> None:
        if (taken := self._table.taken.sums.get(resource)) is None:
            return
        if self._chosen is None:
            total[taken.rows] += taken.counts
        else:
            amounts = taken.counts * self._chosen.take(taken.rows >> _ROW_BITS)
            np.add.at(total, taken.rows & (2**_ROW_BITS - 1), amounts)


class VictimIndex(Index):
    """Placed pods by priority and scheduler."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._classes: dict[VictimClass, _Class] = {}
        self._tables: dict[VictimClass, _Table] = {}
        self._evicting = RequestTallies()

    def account_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        victim_class = self.class_of(pod.shape)
        own = self._classes.get(victim_class) or self._add_class(victim_class)
        table = own.table
        table.taken.add(pod.shape, own.offset + row, sign)
        if sign > 0 and pod.shape.template is not own.latest:
            own.latest = pod.shape.template
            for resource, request in pod.shape.requests.items():
                largest = table.largest.setdefault(resource, {})
                largest[own.tenant] = max(min(request, LARGEST_SHIFT), largest.get(own.tenant, 0))
        own.pods += sign
        if not own.pods:
            del self._classes[victim_class]
            table.remove_class(victim_class)
            if not table.classes:
                del self._tables[table.kind]

    def count_evicting(self, pod: PodInfo, row: int, sign: int) -> None:
        self._evicting.add(pod.shape, row, sign)

    def covered_by(
        self, covers: Callable[[VictimClass], bool], tenants: Set[str] | None
    ) -> "Evictable":
        selections = [
            _Selection(table, covered)
            for _, table in sorted(self._tables.items())
            if (covered := list(table.covered(covers, tenants)))
        ]
        return Evictable(self.cluster, selections, self._evicting.sums)

    def class_of(self, shape: Shape) -> VictimClass:
        return VictimClass(shape.priority, shape.spec.scheduler_name)

    def _add_class(self, victim_class: VictimClass) -> _Class:
        kind = victim_class._replace(namespace="", queue="")
        table = self._tables.get(kind) or self._tables.setdefault(kind, _Table(kind))
        offset = table.add_class(victim_class) << _ROW_BITS
        self._classes[victim_class] = own = _Class(table, victim_class.tenant, offset)
        return own


class VictimsByNamespace(VictimIndex):
    """The same by namespace too, which only quotas need."""

    def class_of(self, shape: Shape) -> VictimClass:
        return class_of(shape)


class Evictable:
    """The pods that one policy covers. Good until the cluster next changes."""

    def __init__(self, cluster: Cluster, covered: list[_Selection], evicting: Tallies[str]) -> None:
        self._cluster = cluster
        self._covered = covered  # lowest priority first
        self._evicting = evicting  # these go anyway, so their room costs nothing

    def __bool__(self) -> bool:
        return bool(self._covered)

    def freeable(self, resource: str) -> Ints:
        return self._sum(self._covered, resource)

    def lower_bounds(self, needs: Sequence[tuple[str, int]], rows: RowList) -> Ints:
        """For each of the rows, the least `cost` that any set of victims there could have."""
        resources, size = self._cluster.resources, self._cluster.size
        short = {name: min(n, 2**62) - resources[name].free.take(rows) for name, n in needs}
        for resource in short.keys() & self._evicting.keys():
            short[resource] -= self._evicting[resource].dense(size).take(rows)
        count = np.zeros(len(rows), np.int64)
        for resource, missing in short.items():
            largest = max((each.largest(resource) for each in self._covered), default=1)
            np.maximum(count, -(-missing // largest), out=count)
        evicting = self._evicting.get(PODS)
        is_free = (count == 0) & (evicting.dense(size).take(rows) > 0) if evicting else None
        np.maximum(count, 1, out=count)
        top, lowest = np.full(len(rows), _UNSET), np.full(len(rows), _UNSET)
        for priority, same in groupby(self._covered, lambda each: each.priority):
            selections = list(same)
            suffices = present = self._sum(selections, PODS).take(rows) > 0
            lowest[present & (lowest == _UNSET)] = priority
            for resource, missing in short.items():
                np.subtract(missing, self._sum(selections, resource).take(rows), out=missing)
                suffices = suffices & (missing <= 0)
            top[suffices & (top == _UNSET)] = priority
        total = top + PRIORITY_OFFSET + (count - 1) * (lowest + PRIORITY_OFFSET)
        bounds: Ints = np.stack([np.zeros_like(top), top, total, count])
        if is_free is not None:
            bounds[1:, is_free] = [[NO_PRIORITY], [0], [0]]
        return bounds

    def _sum(self, selections: list[_Selection], resource: str) -> Ints:
        total = np.zeros(self._cluster.size, np.int64)
        for each in selections:
            each.add_to(total, resource)
        return total
