"""Which disks are on which nodes: in use by pods, or still attached after their pods left."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from moorage.api.meta import Kind
from moorage.api.storage import (
    CLAIM,
    PERSISTENT_VOLUME,
    STORAGE_CLASS,
    VOLUME_ATTACHMENT,
    VolumeAttachment,
)
from moorage.api.volume import InTreeDisks
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.engine.cache.tally import Tallies, add_count
from moorage.plugins.volumes.by_node import ByNode
from moorage.plugins.volumes.claims import claim_keys
from moorage.plugins.volumes.migration import driver_of, migrated
from moorage.plugins.volumes.sets import SetMap


class Disk(NamedTuple):
    driver: str
    handle: str


_Name = tuple[Kind[Any], str]  # of a claim, a volume or a class


@dataclass(slots=True)
class _Use:
    """A pod's claim or an attachment's volume. Its disk changes as objects come and go."""

    disk: Disk | None
    read_from: list[_Name]
    rows: dict[int, int] = field(default_factory=dict)


class Attached(ByNode):
    kind = VOLUME_ATTACHMENT

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.busy: Tallies[str] = Tallies()  # by driver: the distinct disks that pods use
        self.idle: Tallies[str] = Tallies()  # by driver: those attached that no pod there uses
        self.users: dict[Disk, dict[int, int]] = {}  # how many pods, by row
        self.attachments: dict[Disk, dict[int, int]] = {}
        self._uses: dict[_Name, _Use] = {}
        self._readers: SetMap[_Name, _Name] = SetMap()
        self._supposed_gone: dict[str, tuple[PodInfo, int]] = {}  # removed only in a trial

    def disks(self, pod: PodInfo) -> set[Disk]:
        found = {self._resolve((CLAIM, key), []) for key in claim_keys(pod)}
        found.update(map(_in_tree_disk, pod.shape.spec.volumes))
        return {disk for disk in found if disk}

    def is_idle(self, disk: Disk, row: int) -> bool:
        return row in self.attachments.get(disk, ()) and row not in self.users.get(disk, ())

    def would_detach(self) -> set[tuple[Disk, int]]:
        """The disks that are idle only because a trial, such as preemption, removed their pods."""
        self._supposed_gone = {
            uid: place for uid, place in self._supposed_gone.items() if self._is_only_hidden(uid)
        }
        return {
            (disk, row)
            for pod, row in self._supposed_gone.values()
            for disk in self.disks(pod)
            if self.is_idle(disk, row)
        }

    def count_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        if not pod.shape.spec.volumes:
            return
        for key in claim_keys(pod):
            self._count_use((CLAIM, key), row, sign)
        for volume in pod.shape.spec.volumes:
            if disk := _in_tree_disk(volume):
                self._count_disk(self.users, disk, row, sign)
        if sign < 0 and self._is_only_hidden(pod.uid):
            self._supposed_gone[pod.uid] = pod, row
        else:
            self._supposed_gone.pop(pod.uid, None)

    def count_object(self, kind: Kind[Any], item: Any, sign: int) -> None:
        super().count_object(kind, item, sign)
        for name in list(self._readers.of((kind, item.key))):
            rows = list(self._uses[name].rows.items())
            for direction in (-1, 1):
                for row, count in rows:
                    self._count_use(name, row, direction * count)

    def node_name(self, item: VolumeAttachment) -> str:
        return item.spec.node_name

    def count_on_row(self, item: VolumeAttachment, row: int, sign: int) -> None:
        self._count_use((PERSISTENT_VOLUME, item.spec.source.persistent_volume_name), row, sign)

    def _is_only_hidden(self, uid: str) -> bool:
        return uid in self.cluster.pod_rows or uid in self.cluster.lifted

    def _count_use(self, name: _Name, row: int, amount: int) -> None:
        use = self._uses.get(name)
        if use is None:
            read_from: list[_Name] = []
            use = self._uses[name] = _Use(self._resolve(name, read_from), read_from)
            for source in read_from:
                self._readers.count(source, name, 1)
        add_count(use.rows, row, amount)
        if use.disk:
            holders = self.users if name[0] is CLAIM else self.attachments
            self._count_disk(holders, use.disk, row, amount)
        if not use.rows:
            del self._uses[name]
            for source in use.read_from:
                self._readers.count(source, name, -1)

    def _count_disk(
        self, holders: dict[Disk, dict[int, int]], disk: Disk, row: int, amount: int
    ) -> None:
        for tallies in self._tallies_of(disk, row):
            tallies.add(disk.driver, row, -1)
        add_count(holders.setdefault(disk, {}), row, amount)
        if not holders[disk]:
            del holders[disk]
        for tallies in self._tallies_of(disk, row):
            tallies.add(disk.driver, row, 1)

    def _tallies_of(self, disk: Disk, row: int) -> Iterator[Tallies[str]]:
        if row in self.users.get(disk, ()):
            yield self.busy
        elif row in self.attachments.get(disk, ()):
            yield self.idle

    def _resolve(self, name: _Name, read_from: list[_Name]) -> Disk | None:
        """Find the disk, noting each object that the answer depends on."""
        kind, key = name
        read_from.append(name)
        item = self.cluster.objects(kind).get(key)
        if item is None:
            return None
        if kind is PERSISTENT_VOLUME:
            csi = item.spec.csi
            return Disk(csi.driver, csi.volume_handle) if csi else _in_tree_disk(item.spec)
        if volume := item.spec.volume_name:
            disk = self._resolve((PERSISTENT_VOLUME, volume), read_from)
            if volume in self.cluster.objects(PERSISTENT_VOLUME):
                return disk
        read_from.append((STORAGE_CLASS, item.class_name))
        storage_class = self.cluster.objects(STORAGE_CLASS).get(item.class_name)
        if storage_class is None:
            return None
        return Disk(driver_of(storage_class.provisioner), f"future disk of {key}")


def _in_tree_disk(source: InTreeDisks) -> Disk | None:
    found = migrated(source)
    return Disk(found[0].driver, found[1]) if found else None
