"""One StorageClass's available volumes and CSIStorageCapacities, as arrays."""

from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np

from moorage.api.meta import Object
from moorage.api.quantity import INT64_MAX
from moorage.api.selectors import NodeSelector, NodeSelectorTerm, SelectorError
from moorage.api.storage import Claim, PersistentVolume, StorageCapacity, byte_count
from moorage.engine.cache.arrays import Ints, Mask, RowList, grown
from moorage.engine.cache.labels import NodeLabels
from moorage.plugins.volumes.claims import traits, wanted_traits
from moorage.plugins.volumes.reach import Reaches

T = TypeVar("T", bound=Object)

NO_SLOT = -1


class _Slots(Generic[T]):
    """Objects that each offer some bytes to some nodes. Each has a slot: its array index."""

    def __init__(self, reaches: Reaches) -> None:
        self.items: dict[int, T] = {}
        self.sizes: Ints = np.zeros(0, np.int64)  # -1 in a spare slot
        self._reach_ids: Ints = np.zeros(0, np.int64)
        self._reaches = reaches
        self._slots: dict[str, int] = {}
        self._spare: list[int] = []

    def __len__(self) -> int:
        return len(self._slots)

    def _put(self, item: T, size: int, nodes: NodeSelector | None) -> int:
        if not self._spare:
            start = len(self.sizes)
            self._resize(start + 4 + start // 4)
            self._spare += reversed(range(start, len(self.sizes)))
        slot = self._slots[item.key] = self._spare.pop()
        self.items[slot] = item
        self.sizes[slot], self._reach_ids[slot] = size, self._reaches.acquire(nodes)
        return slot

    def _take(self, key: str) -> tuple[int, T] | None:
        slot = self._slots.pop(key, None)
        if slot is None:
            return None
        self._reaches.release(self._reach_ids.item(slot))
        self.sizes[slot] = -1
        self._spare.append(slot)
        return slot, self.items.pop(slot)

    def _resize(self, size: int) -> None:
        self.sizes = grown(self.sizes, size, -1)
        self._reach_ids = grown(self._reach_ids, size)


class AvailableVolumes(_Slots[PersistentVolume]):
    """The volumes that any claim of the class may take."""

    def __init__(self, reaches: Reaches) -> None:
        super().__init__(reaches)
        self._traits = NodeLabels()  # with a row a slot
        self._by_size: RowList | None = None

    def add(self, volume: PersistentVolume) -> None:
        slot = self._put(volume, volume.size, volume.spec.node_affinity.required)
        self._traits.relabel(slot, {}, traits(volume))
        self._by_size = None

    def discard(self, key: str) -> None:
        if taken := self._take(key):
            self._traits.relabel(taken[0], traits(taken[1]), {})

    def suiting(self, claim: Claim) -> RowList:
        """The slots of the volumes that would do on some node, smallest first."""
        suits: Mask = self.sizes >= max(claim.size, 0)
        for requirement in self._reaches.cluster.time_limit.each(wanted_traits(claim)):
            self._traits.narrow(suits, requirement)
        if self._by_size is None:
            self._by_size = np.argsort(self.sizes, kind="stable")
        return self._by_size[suits.take(self._by_size)]

    def smallest_by_node(self, claim: Claim, taken: Sequence[Ints], after: Ints | None) -> Ints:
        """For each row, the slot of the smallest volume that suits, or `NO_SLOT`.

        `taken` has the same answer for each of the pod's earlier claims, whose volumes are skipped.
        `after` is one of those, for a claim with the same traits and no larger, if there is one.
        The search then starts from there.
        """
        pair_ids, rows = self._reaches.pairs()
        slots = self.suiting(claim)
        none = len(slots)
        ranks, reach_ids = np.arange(none), self._reach_ids.take(slots)
        slots = np.append(slots, NO_SLOT)
        best = np.full(self._reaches.cluster.size, none)
        if not taken:
            first = np.full(self._reaches.size, none)
            np.minimum.at(first, reach_ids, ranks)
            np.minimum.at(best, rows, first.take(pair_ids))
            return slots.take(best)
        # `line` lists each selector's volumes, smallest first. Every (selector, row) pair moves
        # along it until it finds a volume that no earlier claim took on that row.
        line = np.append(np.sort(reach_ids * (none + 1) + ranks), INT64_MAX)
        starts = pair_ids * (none + 1)
        passed = 0 if after is None else self._passed(slots, after).take(rows)
        places, earlier = line.searchsorted(starts + passed), np.stack(taken)
        while len(rows):
            self._reaches.cluster.time_limit.check()
            offered = np.minimum(line.take(places) - starts, none)
            is_taken = (earlier[:, rows] == slots.take(offered)).any(axis=0) & (offered < none)
            np.minimum.at(best, rows, np.where(is_taken, none, offered))
            rows, starts, places = rows[is_taken], starts[is_taken], places[is_taken] + 1
        return slots.take(best)

    def _passed(self, slots: RowList, chosen: Ints) -> Ints:
        """By row, how many of the slots are at or before the chosen one. The last is `NO_SLOT`."""
        passed = np.zeros(len(self.sizes) + 1, np.int64)  # zero for a volume that is too small
        passed[slots] = np.minimum(np.arange(1, len(slots) + 1), len(slots) - 1)
        return passed.take(chosen)

    def _resize(self, size: int) -> None:
        super()._resize(size)
        self._traits.resize(size)


class Pools(_Slots[StorageCapacity]):
    """Where the class's driver has room. `sizes` holds the largest volume that each could make."""

    def __init__(self, reaches: Reaches) -> None:
        super().__init__(reaches)
        self._totals: Ints = np.zeros(0, np.int64)

    def add(self, pool: StorageCapacity) -> None:
        limit = pool.capacity if pool.maximum_volume_size is None else pool.maximum_volume_size
        if limit is None or pool.node_topology is None:
            return
        try:
            labels = pool.node_topology.compile()
        except SelectorError:
            return
        nodes = NodeSelector((NodeSelectorTerm(labels),)) if labels else None
        slot = self._put(pool, byte_count(limit), nodes)
        self._totals[slot] = byte_count(limit if pool.capacity is None else pool.capacity)

    def discard(self, key: str) -> None:
        self._take(key)

    def room_by_node(self, size: int) -> Ints:
        """The capacity of each row's largest pool that could make such a volume, or -1."""
        slots = self._able(size)
        return self._reaches.largest(self._reach_ids.take(slots), self._totals.take(slots))

    def roomiest(self, size: int, row: int) -> StorageCapacity | None:
        """The pool whose capacity `room_by_node` gives for this row."""
        pair_ids, rows = self._reaches.pairs()
        slots = self._able(size)
        slots = slots[np.isin(self._reach_ids.take(slots), pair_ids[rows == row])]
        return self.items[slots.item(self._totals.take(slots).argmax())] if len(slots) else None

    def _able(self, size: int) -> RowList:
        return (self.sizes >= max(size, 0)).nonzero()[0]

    def _resize(self, size: int) -> None:
        super()._resize(size)
        self._totals = grown(self._totals, size)
