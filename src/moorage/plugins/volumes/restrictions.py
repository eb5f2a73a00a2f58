"""Some disks allow only one pod on a node, and a ReadWriteOncePod claim one pod in the cluster."""

from collections.abc import Sequence

import numpy as np

from moorage.api.access import Kinds
from moorage.api.storage import CLAIM
from moorage.engine.cache.arrays import Mask
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.cache.tally import KeySets, add_count
from moorage.engine.framework.plugin import Filter, NoArgs, PreFilter
from moorage.engine.framework.status import NodeStatus, Status, unresolvable
from moorage.plugins.volumes.claims import claim_keys, not_found

_CLAIM_IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod"
)

_Mount = tuple[tuple[str, ...], bool]  # a disk, and whether other readers may share it


def _mounts(shape: Shape) -> frozenset[_Mount]:
    mounts: set[_Mount] = set()
    for volume in shape.spec.volumes:
        if ebs := volume.aws_elastic_block_store:
            mounts.add((("ebs", ebs.volume_id), False))
        if gce := volume.gce_persistent_disk:
            mounts.add((("gce", gce.pd_name), gce.read_only))
        if iscsi := volume.iscsi:
            mounts.add((("iscsi", iscsi.iqn), iscsi.read_only))
        if rbd := volume.rbd:
            mounts.update((("rbd", at, rbd.pool, rbd.image), rbd.read_only) for at in rbd.monitors)
    return frozenset(mounts)


def _clashing(shape: Shape) -> frozenset[_Mount]:
    return frozenset(
        (disk, theirs)
        for disk, ours in shape.derived(_mounts)
        for theirs in (False, True)
        if not (ours and theirs)
    )


class _InUse(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.mounts: KeySets[_Mount] = KeySets()
        self.claims: dict[str, int] = {}

    def count_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        if pod.shape.spec.volumes:
            self.mounts.add(pod.shape.derived(_mounts), row, sign)
            for key in claim_keys(pod):
                add_count(self.claims, key, sign)


class VolumeRestrictions(PreFilter, Filter):
    reads = (CLAIM,)

    def __init__(self, args: NoArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._in_use = cluster.index(_InUse)
        self._claims = cluster.objects(CLAIM)

    def is_batchable(self, pod: PodInfo) -> bool:
        return not pod.shape.spec.volumes

    def rests_on(self, pod: PodInfo) -> Kinds:
        return self.reads if claim_keys(pod) else ()

    def pre_filter(self, pod: PodInfo) -> Status | None:
        if pod.shape.spec.volumes:
            for key, volume in claim_keys(pod).items():
                if key not in self._claims and not volume.ephemeral:
                    return unresolvable(not_found(key))
        return None

    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[NodeStatus]:
        if not pod.shape.spec.volumes:
            return ()
        if status := self.pre_filter(pod):
            return [NodeStatus(np.ones_like(survivors), status.message, unresolvable=True)]
        refusals = []
        if clashing := pod.shape.derived(_clashing):
            taken = self._in_use.mounts.rows_with_any(clashing, self.cluster.size)
            refusals.append(NodeStatus(taken, "node(s) had no available disk"))
        if any(key in self._in_use.claims for key in self._exclusive_claims(pod)):
            refusals.append(NodeStatus(np.ones_like(survivors), _CLAIM_IN_USE))
        return refusals

    def depends_on_pods(self, pod: PodInfo) -> bool:
        if not pod.shape.spec.volumes:
            return False
        return bool(pod.shape.derived(_mounts) or self._exclusive_claims(pod))

    def depends_on_pod(self, pod: PodInfo, other: Shape) -> bool:
        if not pod.shape.spec.volumes or not other.spec.volumes:
            return False
        if not pod.shape.derived(_clashing).isdisjoint(other.derived(_mounts)):
            return True
        return any(_may_mount(other, key) for key in self._exclusive_claims(pod))

    def _exclusive_claims(self, pod: PodInfo) -> list[str]:
        return [
            key
            for key in claim_keys(pod)
            if (claim := self._claims.get(key)) and "ReadWriteOncePod" in claim.spec.access_modes
        ]


def _may_mount(shape: Shape, claim_key: str) -> bool:
    """An ephemeral claim's name starts with its pod's, which a shape lacks, so match its end."""
    namespace, _, name = claim_key.partition("/")
    if namespace != shape.namespace:
        return False
    names, endings = shape.derived(_claim_names)
    return name in names or any(name[at:] in endings for at in range(len(name)) if endings)


def _claim_names(shape: Shape) -> tuple[set[str], set[str]]:
    """The names of the pod's claims, and the endings of the names of its ephemeral ones."""
    volumes = shape.spec.volumes
    return (
        {source.claim_name for volume in volumes if (source := volume.persistent_volume_claim)},
        {f"-{volume.name}" for volume in volumes if volume.ephemeral is not None},
    )
