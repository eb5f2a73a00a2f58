"""How a pod's delayed claims would be served, on every node at once."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from moorage.api.meta import Kind
from moorage.api.storage import Claim, PersistentVolume
from moorage.engine.cache.arrays import Ints, Mask, mask_of
from moorage.plugins.volumes.available import NO_SLOT
from moorage.plugins.volumes.claims import wanted_traits
from moorage.plugins.volumes.storage import Destination, Storage


class Match:
    """Valid only until a storage object or a node next changes."""

    def __init__(self, storage: Storage, claims: Sequence[Claim]) -> None:
        self._storage = storage
        self._size = size = storage.cluster.size
        self.unserved: Mask = np.zeros(size, np.bool_)
        self.short_of_room: Mask = np.zeros(size, np.bool_)
        self.in_doubt: Mask = np.zeros(size, np.bool_)  # free storage is unknown there
        self.forbidden: list[Kind[Any]] = []  # the kinds that would tell, but may not be read
        self._settled: list[tuple[Claim, Destination]] = []
        self._chosen: list[tuple[Claim, Ints]] = []  # by row, a slot of `AvailableVolumes`
        self._latest: dict[Hashable, Ints] = {}  # of those, by class and traits
        self._provisioned: list[tuple[Claim, Mask, Ints]] = []  # where, and the room there
        undecided = []
        for claim in claims:
            destination = storage.destination(claim)
            if destination is None:
                undecided.append(claim)
            else:
                self._follow(claim, destination)
        for claim, destination in self._settled:
            if isinstance(destination, str):
                self._provision(claim, np.ones(size, np.bool_))
        for claim in sorted(undecided, key=lambda claim: claim.size):
            self._choose(claim)

    def on(self, row: int) -> Iterator[tuple[Claim, Destination]]:
        yield from self._settled
        for claim, slots in self._chosen:
            if (slot := slots.item(row)) == NO_SLOT:
                yield claim, self._storage.cluster.names[row]
            else:
                yield claim, self._storage.available_by_class[claim.class_name].items[slot]

    def usage(self) -> Iterator[tuple[Mask, np.ndarray, np.ndarray]]:
        """For each class: the rows where it counts, and the bytes wanted and on offer there.

        New volumes count only on rows where the pod takes no existing one.
        """
        wanted: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(self._size))
        offered: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(self._size))
        counted: defaultdict[str, Mask] = defaultdict(lambda: np.zeros(self._size, np.bool_))
        takes_existing = np.zeros(self._size, np.bool_)
        for claim, sizes in self._existing_sizes():
            rows = sizes >= 0
            wanted[claim.class_name][rows] += claim.size
            offered[claim.class_name][rows] += sizes[rows]
            counted[claim.class_name] |= rows
            takes_existing |= rows
        for claim, rows, room in self._provisioned:
            new = rows & ~takes_existing
            wanted[claim.class_name][new] += claim.size
            offered[claim.class_name][new] = room[new]  # claims of one class share the pool
            counted[claim.class_name] |= new
        return ((rows, wanted[name], offered[name]) for name, rows in counted.items())

    def _existing_sizes(self) -> Iterator[tuple[Claim, Ints]]:
        for claim, destination in self._settled:
            if isinstance(destination, PersistentVolume):
                yield claim, np.full(self._size, destination.size)
        for claim, slots in self._chosen:
            if available := self._storage.available_by_class.get(claim.class_name):
                yield claim, np.where(slots == NO_SLOT, -1, available.sizes.take(slots))

    def _follow(self, claim: Claim, destination: Destination) -> None:
        self._settled.append((claim, destination))
        if isinstance(destination, PersistentVolume):
            self.unserved |= ~self._storage.nodes_reaching(destination)
        else:
            row = self._storage.cluster.node_row(destination)
            self.unserved |= ~mask_of([] if row is None else row, self._size)

    def _choose(self, claim: Claim) -> None:
        if available := self._storage.available_by_class.get(claim.class_name):
            taken = [slots for other, slots in self._chosen if other.class_name == claim.class_name]
            likeness = claim.class_name, wanted_traits(claim)
            slots = available.smallest_by_node(claim, taken, self._latest.get(likeness))
            self._latest[likeness] = slots
        else:
            slots = np.full(self._size, NO_SLOT)
        self._chosen.append((claim, slots))
        self._provision(claim, slots == NO_SLOT)

    def _provision(self, claim: Claim, rows: Mask) -> None:
        """A row reports only the first claim that fails on it."""
        self._storage.cluster.time_limit.check()
        storage_class = self._storage.classes[claim.class_name]
        rows = rows & ~(self.unserved | self.short_of_room)
        if not storage_class.can_provision:
            self.unserved |= rows
            return
        allowed = self._storage.nodes_in(storage_class.allowed_nodes)
        self.unserved |= rows & ~allowed
        if forbidden := self._storage.forbidden_to_provision(storage_class):
            self.in_doubt |= rows & allowed
            self.forbidden += forbidden
        elif (pools := self._storage.pools(storage_class)) is not None:
            room = pools.room_by_node(claim.size)
            self.short_of_room |= rows & allowed & (room < 0)
            self._provisioned.append((claim, rows, room))
