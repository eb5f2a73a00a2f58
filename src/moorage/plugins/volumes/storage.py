"""Claims and volumes as the watch shows them, plus the bindings that the scheduler has assumed."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from moorage.api.meta import Kind
from moorage.api.node import Node
from moorage.api.selectors import NodeSelector
from moorage.api.storage import (
    CLAIM,
    CSI_DRIVER,
    CSI_NODE,
    PERSISTENT_VOLUME,
    SELECTED_NODE,
    STORAGE_CAPACITY,
    STORAGE_CLASS,
    Claim,
    PersistentVolume,
    StorageCapacity,
    StorageClass,
    is_driver_name,
)
from moorage.engine.cache.arrays import Mask, mask_of
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.node_selection import NodeSelection
from moorage.plugins.volumes.available import AvailableVolumes, Pools
from moorage.plugins.volumes.by_node import CsiNodes
from moorage.plugins.volumes.claims import is_prebound
from moorage.plugins.volumes.migration import in_driver_labels, migrated
from moorage.plugins.volumes.reach import Reaches
from moorage.plugins.volumes.sets import SetMap

STORAGE_KINDS: tuple[Kind[Any], ...] = (
    CLAIM,
    PERSISTENT_VOLUME,
    STORAGE_CLASS,
    CSI_NODE,
    CSI_DRIVER,
    STORAGE_CAPACITY,
)

# Where a delayed claim is headed: to an existing volume, or to a new one made for the named node.
Destination = PersistentVolume | str


@dataclass(slots=True, eq=False)
class Promise:
    """An assumed binding. It takes one write: to the chosen volume, or else to the claim.

    The write names the resourceVersion that was read. So any later version from the watch either
    shows it or proves that it can never land, and ends the promise.
    """

    claim: Claim
    destination: Destination
    pods: set[str] = field(default_factory=set)  # the UIDs of those that rely on it
    sends: int = 0  # how many requests for the write may have landed


class Storage(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.claims = cluster.objects(CLAIM)
        self.volumes = cluster.objects(PERSISTENT_VOLUME)
        self.classes = cluster.objects(STORAGE_CLASS)
        self.available_by_class: dict[str, AvailableVolumes] = {}  # without promised volumes
        self.promises: dict[str, Promise] = {}  # by claim
        self.version = 0
        self._selection = cluster.shared(NodeSelection)
        self._reaches = cluster.index(Reaches)
        self._csi_nodes = cluster.index(CsiNodes)
        self._pools: dict[str, Pools] = {}  # by class
        self._promised_volumes: dict[str, Promise] = {}
        self._naming: SetMap[str, str] = SetMap()  # by claim, the volumes that name it
        # By claim key or node name. They cannot clash, since only the former have a slash.
        self._listeners: SetMap[str, Callable[[], None]] = SetMap()

    def destination(self, claim: Claim) -> Destination | None:
        """Where a delayed claim is already headed, if anywhere."""
        if (node := claim.metadata.annotations.get(SELECTED_NODE)) is not None:
            return node
        if promise := self.promises.get(claim.key):
            return promise.destination
        return self.prebound(claim)

    def prebound(self, claim: Claim) -> PersistentVolume | None:
        volumes = (self.volumes[name] for name in sorted(self._naming.of(claim.key)))
        return next((volume for volume in volumes if is_prebound(volume, claim)), None)

    def pools(self, storage_class: StorageClass) -> Pools | None:
        """None if the class's driver does not report its capacity."""
        driver = self.cluster.objects(CSI_DRIVER).get(storage_class.provisioner)
        if driver is None or not driver.spec.storage_capacity:
            return None
        return self._pools.get(storage_class.key) or Pools(self._reaches)

    def forbidden_to_provision(self, storage_class: StorageClass) -> list[Kind[Any]]:
        """The kinds that would tell where a new volume has room, but that may not be read."""
        if not self.cluster.forbidden or not is_driver_name(storage_class.provisioner):
            return []
        may_report = CSI_DRIVER in self.cluster.forbidden or self.pools(storage_class) is not None
        return self.cluster.forbidden_among([CSI_DRIVER, STORAGE_CAPACITY] if may_report else [])

    def nodes_in(self, selector: NodeSelector | None) -> Mask:
        """Shared, so callers must not change it."""
        return self._selection.meeting(((), selector))

    def nodes_reaching(self, volume: PersistentVolume) -> Mask:
        """Shared, so callers must not change it."""
        affinity = volume.spec.node_affinity.required
        nodes = self.nodes_in(affinity)
        if affinity is None or not (disk := migrated(volume.spec)) or not disk[0].zone_label:
            return nodes
        on_csi = self._csi_nodes.migrated.get(disk[0].plugin)
        if on_csi is None:
            return nodes
        translated = self.nodes_in(in_driver_labels(affinity, disk[0]))
        return np.where(mask_of(on_csi.rows, len(nodes)), translated, nodes)

    def promise(self, claim: Claim, destination: Destination, pod_uid: str) -> Promise:
        """Make the claim's promise, or join the one that it has."""
        promise = self.promises.get(claim.key)
        if promise is None:
            promise = self.promises[claim.key] = Promise(claim, destination)
            if isinstance(destination, PersistentVolume):
                self._promised_volumes[destination.key] = promise
                self._make_unavailable(destination)
            self.version += 1
        promise.pods.add(pod_uid)
        return promise

    def withdraw(self, claim_key: str, pod_uid: str) -> None:
        if promise := self.promises.get(claim_key):
            promise.pods.discard(pod_uid)
            self._end_if_unused(promise)

    def stands(self, promise: Promise) -> bool:
        return self.promises.get(promise.claim.key) is promise

    def send_failed(self, promise: Promise) -> None:
        """One send of the write has not landed, and never will."""
        promise.sends -= 1
        if self._end_if_unused(promise):
            self.cluster.note_change()

    @contextmanager
    def listening(self, keys: Iterable[str], listener: Callable[[], None]) -> Iterator[None]:
        """Hear of changes to these claims and their volumes, and of these nodes' removal."""
        keys = set(keys)
        for key in keys:
            self._listeners.count(key, listener, 1)
        try:
            yield
        finally:
            for key in keys:
                self._listeners.count(key, listener, -1)

    def count_node(self, node: Node, row: int, sign: int) -> None:
        if self.cluster.nodes[row] is None:
            self._tell(node.key)

    def count_object(self, kind: Kind[Any], item: Any, sign: int) -> None:
        if kind is PERSISTENT_VOLUME:
            self._count_volume(item, sign)
        elif kind is CLAIM:
            self._count_claim(item)
        elif kind is STORAGE_CAPACITY:
            self._count_pool(item, sign)
        self.version += kind in STORAGE_KINDS

    def _count_volume(self, volume: PersistentVolume, sign: int) -> None:
        if ref := volume.spec.claim_ref:
            self._naming.count(ref.key, volume.key, sign)
            self._tell(ref.key)
        promise = self._promised_volumes.get(volume.key)
        if promise and self.volumes.get(volume.key) != promise.destination:
            self._end(promise)
        if sign < 0:
            self._make_unavailable(volume)
        else:
            self._make_available(volume)

    def _count_claim(self, claim: Claim) -> None:
        self._tell(claim.key)
        current, promise = self.claims.get(claim.key), self.promises.get(claim.key)
        if promise is None or current == promise.claim:
            return
        overtaken = (
            current is None
            or current.is_bound
            or current.metadata.uid != promise.claim.metadata.uid
        )
        if isinstance(promise.destination, str):
            self._end(promise)
        elif overtaken:
            promise.pods.clear()  # they may be bound all the same, and never unreserved
            self._end_if_unused(promise)

    def _count_pool(self, pool: StorageCapacity, sign: int) -> None:
        name = pool.storage_class_name
        pools = self._pools.pop(name, None) or Pools(self._reaches)
        if sign > 0:
            pools.add(pool)
        else:
            pools.discard(pool.key)
        if pools:
            self._pools[name] = pools

    def _end_if_unused(self, promise: Promise) -> bool:
        if promise.pods or promise.sends or not self.stands(promise):
            return False
        self._end(promise)
        volume = promise.destination
        if isinstance(volume, PersistentVolume):
            self._make_available(volume)
        return True

    def _end(self, promise: Promise) -> None:
        del self.promises[promise.claim.key]
        if isinstance(promise.destination, PersistentVolume):
            del self._promised_volumes[promise.destination.key]
        self.version += 1
        self._tell(promise.claim.key)

    def _make_available(self, volume: PersistentVolume) -> None:
        if volume.is_available and volume.key not in self._promised_volumes:
            if volume.class_name not in self.available_by_class:
                self.available_by_class[volume.class_name] = AvailableVolumes(self._reaches)
            self.available_by_class[volume.class_name].add(volume)

    def _make_unavailable(self, volume: PersistentVolume) -> None:
        if available := self.available_by_class.get(volume.class_name):
            available.discard(volume.key)
            if not available:
                del self.available_by_class[volume.class_name]

    def _tell(self, key: str) -> None:
        for listener in self._listeners.of(key):
            listener()
