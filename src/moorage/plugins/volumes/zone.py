"""A volume that is labelled with zones or regions serves only nodes in them."""

from collections.abc import Sequence

import numpy as np

from moorage.api.access import Kinds
from moorage.api.node import ZONE_LABEL
from moorage.api.selectors import Requirement
from moorage.api.storage import CLAIM, PERSISTENT_VOLUME, STORAGE_CLASS, Claim, PersistentVolume
from moorage.engine.cache.arrays import Mask
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.node_selection import NodeSelection
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import Filter, NoArgs, PreFilter
from moorage.engine.framework.status import NodeStatus, Status, unresolvable
from moorage.plugins.volumes.claims import claim_keys, kinds_behind, not_found
from moorage.plugins.volumes.migration import BETA_REGION_LABEL, BETA_ZONE_LABEL, REGION_LABEL

# Each label, and the one that a node may have in its place.
_LABELS = {
    ZONE_LABEL: ZONE_LABEL,
    REGION_LABEL: REGION_LABEL,
    BETA_ZONE_LABEL: ZONE_LABEL,
    BETA_REGION_LABEL: REGION_LABEL,
}
_NO_TOPOLOGY = tuple(Requirement(key, "DoesNotExist") for key in _LABELS)


class VolumeZone(PreFilter, Filter):
    reads = (CLAIM, PERSISTENT_VOLUME, STORAGE_CLASS)

    def __init__(self, args: NoArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._with_labels = cluster.shared(NodeSelection).with_labels

    def is_batchable(self, pod: PodInfo) -> bool:
        return not pod.shape.spec.volumes

    def rests_on(self, pod: PodInfo) -> Kinds:
        return kinds_behind(pod, self.cluster)

    def pre_filter(self, pod: PodInfo) -> Status | None:
        if not pod.shape.spec.volumes:
            return None
        volumes = self._volumes(pod)
        return volumes if isinstance(volumes, Status) else None

    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[NodeStatus]:
        if not pod.shape.spec.volumes:
            return ()
        volumes = self._volumes(pod)
        if isinstance(volumes, Status):
            return [NodeStatus(np.ones_like(survivors), volumes.message, unresolvable=True)]
        demands = [
            self._inside(key, values)
            for volume in volumes
            for key in _LABELS
            if all(values := _split(volume.metadata.labels.get(key, "")))
        ]
        if not demands:
            return ()
        passing = np.logical_and.reduce(demands) | self._with_labels(_NO_TOPOLOGY)
        return [NodeStatus(~passing, "node(s) had no available volume zone", unresolvable=True)]

    def _inside(self, key: str, values: tuple[str, ...]) -> Mask:
        by_stand_in = (Requirement(key, "DoesNotExist"), Requirement(_LABELS[key], "In", values))
        return self._with_labels((Requirement(key, "In", values),)) | self._with_labels(by_stand_in)

    def _volumes(self, pod: PodInfo) -> list[PersistentVolume] | Status:
        volumes = []
        for key in claim_keys(pod):
            claim = self.cluster.objects(CLAIM).get(key)
            if claim is None:
                return unresolvable(not_found(key))
            if name := claim.spec.volume_name:
                volume = self.cluster.objects(PERSISTENT_VOLUME).get(name)
                if volume is None:
                    return unresolvable(f'persistentvolume "{name}" not found')
                volumes.append(volume)
            elif status := self._unless_delayed(claim):
                return status
        return volumes

    def _unless_delayed(self, claim: Claim) -> Status | None:
        if not claim.class_name:
            return unresolvable("PersistentVolumeClaim had no pv name and storageClass name")
        storage_class = self.cluster.objects(STORAGE_CLASS).get(claim.class_name)
        if storage_class is None:
            return unresolvable(f'storageclass.storage.k8s.io "{claim.class_name}" not found')
        return (
            None
            if storage_class.waits_for_consumer
            else unresolvable("PersistentVolume had no name")
        )


def _split(label: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in label.split("__"))
