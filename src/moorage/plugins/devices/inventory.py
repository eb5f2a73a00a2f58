"""Every device on offer, as columns with a slot a device."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from moorage.api.devices import (
    RESOURCE_SLICE,
    Device,
    DeviceAttribute,
    DeviceId,
    ResourceSlice,
    SliceSpec,
)
from moorage.api.meta import Kind
from moorage.api.node import Node
from moorage.engine.arrays import Ints, Mask, RowList, grown
from moorage.engine.caches import RowLog
from moorage.engine.cluster import Cluster, Index
from moorage.engine.node_selection import NodeSelection
from moorage.engine.tally import add_count

NO_ROW = -1
_UNKNOWN_TYPE = DeviceAttribute()

_PoolKey = tuple[str, str]


@dataclass(slots=True, eq=False)
class Offer:
    id: DeviceId
    device: Device
    spec: SliceSpec
    obstacle: str  # what it has that keeps moorage from handing it out


@dataclass(slots=True, eq=False)
class Stock:
    """A slice of its pool's newest generation."""

    order: tuple[bool, str, str, str]  # pools with binding conditions go last
    spec: SliceSpec
    slots: list[int]
    pool_is_whole: bool


class Inventory(Index):
    """Call `refresh` before reading. A cluster whose pods claim nothing never builds it."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.offers: dict[int, Offer] = {}
        self.rows: RowList = np.zeros(0, np.intp)  # NO_ROW unless it belongs to a node that exists
        self.taken: Mask = np.zeros(0, np.bool_)
        self.obstructed: Mask = np.zeros(0, np.bool_)
        self.shared: list[Stock] = []  # those that belong to no single node
        self.log = RowLog()  # what a node could be given changed
        self.slot_log = RowLog()  # a slot went to another device
        self._selection = cluster.index(NodeSelection)
        self._slices: dict[_PoolKey, dict[str, ResourceSlice]] = {}
        self._outdated: set[_PoolKey] = set()
        self._stocks: dict[_PoolKey, list[Stock]] = {}
        self._local: dict[str, list[Stock]] = {}  # by node name
        self._slot_of: dict[DeviceId, int] = {}
        self._holders: dict[DeviceId, int] = {}  # with devices that no slice lists just now
        self._spare: list[int] = []

    def count_object(self, kind: Kind[Any], item: Any, sign: int) -> None:
        if kind is not RESOURCE_SLICE:
            return
        pool = (item.spec.driver, item.spec.pool.name)
        self._outdated.add(pool)
        if sign > 0:
            self._slices.setdefault(pool, {})[item.key] = item
            return
        del self._slices[pool][item.key]
        if not self._slices[pool]:
            del self._slices[pool]
            if pool not in self._stocks:
                self._outdated.remove(pool)

    def count_node(self, node: Node, row: int, sign: int) -> None:
        for stock in self._local.get(node.metadata.name, ()):
            self.rows[stock.slots] = row if sign > 0 else NO_ROW
        self.log.note(row)

    def hold(self, devices: Iterable[DeviceId], sign: int) -> None:
        for device in devices:
            add_count(self._holders, device, sign)
            if (slot := self._slot_of.get(device)) is not None:
                self.taken[slot] = device in self._holders
                self._note(self.offers[slot].spec)

    def refresh(self) -> None:
        for pool in self.cluster.time_limit.each(list(self._outdated)):
            self._outdated.remove(pool)
            for stock in self._stocks.pop(pool, ()):
                self._remove(stock)
            if pool in self._slices:
                self._stocks[pool] = self._stock_pool(list(self._slices[pool].values()))

    def local(self, row: int) -> list[Stock]:
        return self._local.get(self.cluster.names[row], [])

    def reach(self, stock: Stock) -> Mask:
        """The nodes that can use a shared stock."""
        selector = stock.spec.node_selector
        return (
            self._selection.with_labels(())
            if selector is None
            else self._selection.matching(selector)
        )

    def count_by_row(self, slots: Mask) -> Ints:
        """How many of these devices each node can use."""
        counts = np.bincount(self.rows[slots] + 1, minlength=self.cluster.size + 1)[1:]
        for stock in self.cluster.time_limit.each(self.shared):
            if found := np.count_nonzero(slots[stock.slots]):
                counts += found * self.reach(stock)
        return counts

    def _stock_pool(self, slices: list[ResourceSlice]) -> list[Stock]:
        generation = max(each.spec.pool.generation for each in slices)
        newest = [each for each in slices if each.spec.pool.generation == generation]
        names = [device.name for each in newest for device in each.spec.devices]
        valid = len(names) == len(set(names))
        whole = valid and all(each.spec.pool.resource_slice_count == len(newest) for each in newest)
        slow = any(device.binding_conditions for each in newest for device in each.spec.devices)
        return [self._add(each, valid=valid, whole=whole, slow=slow) for each in newest]

    def _add(self, source: ResourceSlice, *, valid: bool, whole: bool, slow: bool) -> Stock:
        spec = source.spec
        stock = Stock((slow, spec.driver, spec.pool.name, source.key), spec, [], whole)
        row = self.cluster.node_row(spec.node_name)
        for device in spec.devices:
            slot = self._take_slot()
            obstacle = _obstacle(device, spec) if valid else "duplicate names in their pool"
            offer = Offer((spec.driver, spec.pool.name, device.name), device, spec, obstacle)
            self.offers[slot] = offer
            self._slot_of[offer.id] = slot
            self.rows[slot] = NO_ROW if row is None else row
            self.taken[slot] = valid and offer.id in self._holders
            self.obstructed[slot] = bool(obstacle)
            stock.slots.append(slot)
        (self._local.setdefault(spec.node_name, []) if spec.node_name else self.shared).append(
            stock
        )
        self._note(spec)
        return stock

    def _remove(self, stock: Stock) -> None:
        node = stock.spec.node_name
        (self._local[node] if node else self.shared).remove(stock)
        if node and not self._local[node]:
            del self._local[node]
        for slot in stock.slots:
            self._slot_of.pop(self.offers.pop(slot).id, None)
            self.slot_log.note(slot)
        self.rows[stock.slots] = NO_ROW
        self._spare += stock.slots
        self._note(stock.spec)

    def _take_slot(self) -> int:
        if not self._spare:
            size = len(self.rows) + 16 + len(self.rows) // 8
            self._spare += reversed(range(len(self.rows), size))
            self.rows = grown(self.rows, size, NO_ROW)
            self.taken = grown(self.taken, size)
            self.obstructed = grown(self.obstructed, size)
        return self._spare.pop()

    def _note(self, spec: SliceSpec) -> None:
        if not spec.node_name:
            self.log.note_all()
        elif (row := self.cluster.node_row(spec.node_name)) is not None:
            self.log.note(row)


def _obstacle(device: Device, spec: SliceSpec) -> str:
    if not (spec.node_name or spec.node_selector or spec.all_nodes):
        return "per-device node selection"
    if any(taint.effect != "None" for taint in device.taints):
        return "taints"
    if device.consumes_counters:
        return "shared counters"
    if device.allow_multiple_allocations:
        return "consumable capacity"
    if any(
        a == _UNKNOWN_TYPE or a.ints or a.bools or a.strings or a.versions
        for a in device.attributes.values()
    ):
        return "attributes of an unknown type"
    return ""
