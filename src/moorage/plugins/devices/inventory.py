"""Every device on offer, and what claims have taken of it. Its slot is its index in arrays."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from moorage.api.devices import OPTIONAL_OPERATIONS, RESOURCE_SLICE, DeviceId, ResourceSlice
from moorage.api.meta import Kind
from moorage.api.node import Node
from moorage.engine.cache.arrays import Ints, Mask, RowList, grown
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.node_selection import NodeSelection
from moorage.engine.cache.row_caches import ClusterCache, RowLog
from moorage.engine.cache.tally import add_count
from moorage.plugins.devices.counters import Counters, Portions, values_of
from moorage.plugins.devices.pools import Offer, Stock, stocks_of
from moorage.plugins.devices.taints import Taints, patterns_of

NO_ROW = -1

_PoolKey = tuple[str, str]
Use = tuple[DeviceId, Portions | None]  # a share of a device, or None for all of it


class Inventory(Index):
    """Call `refresh` before reading. A cluster whose pods claim nothing never builds it."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.offers: dict[int, Offer] = {}
        self.rows: RowList = np.zeros(0, np.intp)  # NO_ROW unless it belongs to a node that exists
        self.in_use: Mask = np.zeros(0, np.bool_)
        self.taken: Mask = np.zeros(0, np.bool_)  # in use, and not to be shared
        self.plain: Mask = np.zeros(0, np.bool_)  # any request that selects it can have it if free
        self.shared: list[Stock] = []  # those that belong to no single node
        self.log = RowLog()  # the rows whose free devices have changed
        self.slot_log = RowLog()  # the slots that have gone to another device
        self.version = 0  # rises when devices come or go
        self._selection = cluster.shared(NodeSelection)
        self._taints = cluster.index(Taints)
        self._declaring = ClusterCache(cluster.node_log, self._nodes_that_declare)
        self._slices: dict[_PoolKey, dict[str, ResourceSlice]] = {}
        self._outdated: set[_PoolKey] = set()
        self._outdated_taints: set[_PoolKey] = set()
        self._stocks: dict[_PoolKey, list[Stock]] = {}
        self._local: dict[str, list[Stock]] = {}  # by node name
        self._invalid: set[Stock] = set()
        self._drawers: dict[Counters, set[Stock]] = {}
        self._slot_of: dict[DeviceId, int] = {}
        # Includes devices that no slice lists just now, since they may come back.
        self._uses: dict[DeviceId, dict[Portions | None, int]] = {}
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

    def count_uses(self, uses: Iterable[Use], sign: int) -> None:
        """Take devices, or shares of them (sign 1), or give them back (-1)."""
        for device, share in uses:
            add_count(self._uses.setdefault(device, {}), share, sign)
            if not self._uses[device]:
                del self._uses[device]
            if (slot := self._slot_of.get(device)) is not None:
                self._account(slot)
                offer = self.offers[slot]
                for stock in {offer.stock}.union(*[self._drawers[d.source] for d in offer.draws]):
                    self._note(stock)

    def stake_of(self, device: DeviceId) -> tuple[str, ...]:
        """Equal for two devices if using one may rule out the other, as shared counters do."""
        slot = self._slot_of.get(device)
        return device[:2] if slot is not None and self.offers[slot].draws else device

    def refresh(self) -> None:
        time_limit, changed = self.cluster.time_limit, self._taints.changed
        if changed:
            pools = (pool for pool in self._stocks if not changed.isdisjoint(patterns_of(*pool)))
            self._outdated_taints.update(pools)
            changed.clear()
        for pool in time_limit.each(list(self._outdated), per_check=16):
            self._outdated.remove(pool)
            self.version += 1
            for stock in self._stocks.pop(pool, ()):
                self._remove(stock)
            if pool in self._slices:
                slices = list(self._slices[pool].values())
                self._stocks[pool] = stocks_of(slices, self.cluster.features)
                for stock in self._stocks[pool]:
                    self._add(stock)
        for pool in time_limit.each(list(self._outdated_taints), per_check=16):
            self._outdated_taints.remove(pool)
            for stock in self._stocks.get(pool, ()):
                self._classify(stock)

    def find(self, device: DeviceId) -> Offer | None:
        slot = self._slot_of.get(device)
        return None if slot is None else self.offers[slot]

    def local(self, row: int) -> list[Stock]:
        return self._local.get(self.cluster.names[row], [])

    def reach(self, stock: Stock) -> Mask:
        """The nodes that can use a shared stock."""
        selector = stock.node_selector
        return (
            self._selection.with_labels(())
            if selector is None
            else self._selection.matching(selector)
        )

    def skipping_nodes(self) -> Mask:
        """The nodes that can use a device with `skipNodeOperations`."""
        return self._declaring[OPTIONAL_OPERATIONS]

    def near_invalid_pools(self) -> Mask:
        nodes = np.zeros(self.cluster.size, np.bool_)
        for stock in self.cluster.time_limit.each(self._invalid):
            if not stock.node_name:
                nodes |= self.reach(stock)
            elif (row := self.cluster.node_row(stock.node_name)) is not None:
                nodes[row] = True
        return nodes

    def within_reach(self, nodes: Mask) -> Mask:
        """The devices of these nodes, and all that belong to no single node."""
        slots: Mask = np.append(nodes, False)[self.rows]  # NO_ROW reads the last entry
        for stock in self.shared:
            slots[stock.slots] = True
        return slots

    def count_by_row(self, slots: Mask) -> Ints:
        """How many of these devices each node can use."""
        counts = np.bincount(self.rows[slots] + 1, minlength=self.cluster.size + 1)[1:]
        for stock in self.cluster.time_limit.each(self.shared):
            if found := np.count_nonzero(slots[stock.slots]):
                counts += found * self.reach(stock)
        return counts

    def _nodes_that_declare(self, feature: str) -> Mask:
        nodes = self.cluster.nodes
        return np.array([bool(n and feature in n.status.declared_features) for n in nodes], bool)

    def _add(self, stock: Stock) -> None:
        row = self.cluster.node_row(stock.node_name)
        for offer in stock.offers:
            slot = self._take_slot()
            stock.slots.append(slot)
            self.offers[slot] = offer
            self._slot_of[offer.id] = slot
            self.rows[slot] = NO_ROW if row is None else row
            for draw in offer.draws:
                self._drawers.setdefault(draw.source, set()).add(stock)
            if offer.id in self._uses:
                self._account(slot)
        (self._local.setdefault(stock.node_name, []) if stock.node_name else self.shared).append(
            stock
        )
        if not stock.pool_is_valid:
            self._invalid.add(stock)
        self._classify(stock)

    def _classify(self, stock: Stock) -> None:
        for slot, offer in zip(stock.slots, stock.offers, strict=True):
            offer.taints = self._taints.of(offer.id, offer.device)
            special = offer.obstacle or offer.taints or offer.draws or offer.capacity
            self.plain[slot] = not (special or stock.spec.skip_node_operations)
        self._note(stock)

    def _account(self, slot: int) -> None:
        offer = self.offers[slot]
        uses = self._uses.get(offer.id, {})
        if bool(uses) != self.in_use.item(slot):
            self.in_use[slot] = bool(uses)
            for draw in offer.draws:
                draw.source.count(draw, 1 if uses else -1)
        self.taken[slot] = bool(uses) and (offer.capacity is None or None in uses)
        if offer.capacity:
            left = offer.capacity.left = values_of(offer.device.capacity)
            for share, count in uses.items():
                for name, amount in share or ():
                    if name in left:
                        left[name] -= count * amount

    def _remove(self, stock: Stock) -> None:
        node = stock.node_name
        (self._local[node] if node else self.shared).remove(stock)
        if node and not self._local[node]:
            del self._local[node]
        self._invalid.discard(stock)
        for slot in stock.slots:
            offer = self.offers.pop(slot)
            del self._slot_of[offer.id]
            for draw in offer.draws:
                self._drawers.pop(draw.source, None)  # a pool's stocks are all removed together
            self.slot_log.note(slot)
        self.rows[stock.slots] = NO_ROW
        self.in_use[stock.slots] = self.taken[stock.slots] = False
        self._spare += stock.slots
        self._note(stock)

    def _take_slot(self) -> int:
        if not self._spare:
            size = len(self.rows) + 16 + len(self.rows) // 8
            self._spare += reversed(range(len(self.rows), size))
            self.rows = grown(self.rows, size, NO_ROW)
            self.in_use = grown(self.in_use, size)
            self.taken = grown(self.taken, size)
            self.plain = grown(self.plain, size)
        return self._spare.pop()

    def _note(self, stock: Stock) -> None:
        if not stock.node_name:
            self.log.note_all()
        elif (row := self.cluster.node_row(stock.node_name)) is not None:
            self.log.note(row)
