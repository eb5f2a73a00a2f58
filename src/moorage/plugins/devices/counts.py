"""Counts nodes' devices as amounts of the extended resource that their DeviceClass serves."""

from collections.abc import Iterable

import numpy as np

from moorage.api.devices import DeviceClass
from moorage.api.requests import Amounts
from moorage.engine.cache.arrays import Ints, Mask
from moorage.engine.cache.cluster import Cluster, Shared
from moorage.engine.cache.resources import ResourceColumn
from moorage.plugins.devices.counters import share_of, values_of
from moorage.plugins.devices.demand import class_expressions
from moorage.plugins.devices.extended import ServedResources
from moorage.plugins.devices.inventory import NO_ROW, Inventory
from moorage.plugins.devices.pools import Offer
from moorage.plugins.devices.selections import YES, Selections

_MOST_SHARES = 1000  # stands for the shares of a device that has no limit


class DeviceCounts(Shared):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._served = cluster.index(ServedResources)
        self._inventory = cluster.index(Inventory)
        self._selections = cluster.shared(Selections)
        self._totals: tuple[object, dict[bytes, Amounts]] = (None, {})  # then by the nodes

    def columns(self, names: Iterable[str]) -> dict[str, ResourceColumn]:
        """For scores. A node that offers none of a resource is scored by its class's devices."""
        inventory = self._inventory
        inventory.refresh()
        columns = {name: self.cluster.resources[name] for name in names}
        for name in columns.keys() & self._served.classes.keys():
            slots = self._serving(name, ~columns[name].offered)
            used = inventory.count_by_row(slots & inventory.in_use)
            columns[name] = columns[name].filled_in(inventory.count_by_row(slots), used)
        return columns

    def by_row(self, name: str) -> Ints:
        """For reports: how many requests each node's devices could serve, with a card's shares."""
        inventory = self._inventory
        inventory.refresh()
        slots = self._serving(name, ~self.cluster.resources[name].offered)
        counts = inventory.count_by_row(slots)
        for slot in (slots & ~inventory.plain & (inventory.rows != NO_ROW)).nonzero()[0].tolist():
            counts[inventory.rows[slot]] += _shares(inventory.offers[slot], free=False) - 1
        return counts

    def totals(self, nodes: Mask) -> Amounts:
        """For queues, which ask about the same few sets of nodes again and again."""
        inventory, cluster = self._inventory, self.cluster
        if not self._served.classes:
            return {}
        with cluster.time_limit.excused():
            inventory.refresh()
            version = (inventory.version, cluster.node_log.position, self._served.classes)
            if self._totals[0] != version:
                self._totals = (version, {})
            known, key = self._totals[1], nodes.tobytes()
            if key not in known:
                totals = {name: self._total(name, nodes) for name in self._served.classes}
                known[key] = {name: n for name, n in totals.items() if n}
        return known[key]

    def free(self, name: str, nodes: Mask) -> int:
        """At most how many more requests for the resource the nodes' devices could serve."""
        if name not in self._served.classes:
            return 0
        self._inventory.refresh()
        return self._total(name, nodes, free=True)

    def of_class(self, of: DeviceClass | None, nodes: Mask) -> Mask:
        """The class's devices that these nodes can use. Refresh the inventory first."""
        slots = self._inventory.within_reach(nodes)
        expressions = class_expressions(of, self.cluster.time_limit) if of else None
        if expressions is None:
            return np.zeros_like(slots)
        slots &= self._selections.known_for(expressions, slots) == YES
        return slots

    def shares_of(self, slots: Mask, *, free: bool = False) -> int:
        """How many requests these devices could serve, a shared one counting for several."""
        inventory = self._inventory
        slots = slots & ~inventory.taken if free else slots
        others = (slots & ~inventory.plain).nonzero()[0].tolist()
        shares = sum(_shares(inventory.offers[slot], free=free) for slot in others)
        return int(np.count_nonzero(slots & inventory.plain)) + shares

    def _total(self, name: str, nodes: Mask, *, free: bool = False) -> int:
        slots = self._serving(name, nodes & ~self.cluster.resources[name].offered)
        return self.shares_of(slots, free=free)

    def _serving(self, name: str, nodes: Mask) -> Mask:
        return self.of_class(self._served.classes[name], nodes)


def _shares(offer: Offer, *, free: bool) -> int:
    """How many requests for its default share it could serve. One if it cannot be shared."""
    if offer.capacity is None:
        return 1
    capacities = offer.device.capacity
    whole = offer.capacity.left if free else values_of(capacities)
    share = share_of(capacities, ()) or ()
    return min([whole[name] // amount for name, amount in share if amount], default=_MOST_SHARES)
