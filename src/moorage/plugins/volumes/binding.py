"""A pod goes where its volumes are, or where its claims can be given some."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from moorage.api.access import Kinds, scheduler_lacks
from moorage.api.meta import Settings
from moorage.api.storage import CSI_NODE, SELECTED_NODE, Claim, PersistentVolume
from moorage.engine.cache.arrays import Ints, Mask, RowList
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import Filter, PreFilter, Reserve, Score, Ties
from moorage.engine.framework.status import NodeStatus, PodError, Status, unresolvable
from moorage.plugins.score_curve import EMPTIER_IS_BETTER, CurvePoint, check_curve, curve_table
from moorage.plugins.volumes.claims import claim_keys, kinds_behind, not_found
from moorage.plugins.volumes.matching import Match
from moorage.plugins.volumes.migration import migrated
from moorage.plugins.volumes.storage import STORAGE_KINDS, Destination, Storage
from moorage.plugins.volumes.work import VolumeWork

_OUT_OF_REACH = "node(s) didn't match PersistentVolume's node affinity"
_UNSERVED = "node(s) didn't find available persistent volumes to bind"
_NO_ROOM = "node(s) did not have enough free storage"
_NO_VOLUME = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"


class VolumeBindingArgs(Settings, frozen=True):
    bind_timeout_seconds: Annotated[
        int, Meta(ge=0, le=2**31 - 1, description="How long a placed pod waits for its volumes.")
    ] = 600
    shape: Annotated[
        tuple[CurvePoint, ...] | None,
        Meta(description="Scores by the share of a node's storage that the pod would take."),
    ] = None

    def __post_init__(self) -> None:
        if self.shape is not None:
            check_curve(self.shape)


@dataclass(frozen=True, slots=True)
class _Verdict:
    refusals: Sequence[NodeStatus]
    match: Match | None = None  # if the pod has delayed claims
    status: Status | None = None


class VolumeBinding(PreFilter, Filter, Score, Reserve):
    Args = VolumeBindingArgs
    reads = STORAGE_KINDS

    def __init__(self, args: VolumeBindingArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._timeout = args.bind_timeout_seconds
        usual = EMPTIER_IS_BETTER if cluster.features.on("StorageCapacityScoring") else None
        shape = args.shape or usual
        self._curve = curve_table(shape) if shape else None
        self._storage = cluster.index(Storage)
        self._latest: tuple[object, _Verdict] | None = None  # every stage asks for the same one

    def is_batchable(self, pod: PodInfo) -> bool:
        return not pod.shape.spec.volumes

    def signatures(self, pods: Sequence[PodInfo]) -> Sequence[Hashable] | None:
        if not any(pod.shape.spec.volumes for pod in pods):
            return None
        return [tuple(claim_keys(pod)) for pod in pods]

    def ties(self, pod: PodInfo, gang: Sequence[PodInfo]) -> Ties:
        """The first member to take a volume decides where the others can have theirs."""
        if not pod.shape.spec.volumes or self._verdict(pod).match is None:
            return Ties()
        return Ties(is_opaque=True, commutes=False, is_greedy=False)

    def rests_on(self, pod: PodInfo) -> Kinds:
        yield from kinds_behind(pod, self.cluster)
        for claim in filter(None, map(self._storage.claims.get, claim_keys(pod))):
            volume = self._storage.volumes.get(claim.spec.volume_name)
            if volume and migrated(volume.spec):
                yield CSI_NODE

    def pre_filter(self, pod: PodInfo) -> Status | None:
        return self._verdict(pod).status if pod.shape.spec.volumes else None

    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[NodeStatus]:
        return self._verdict(pod).refusals if pod.shape.spec.volumes else ()

    def score(self, pod: PodInfo, rows: RowList) -> Ints | None:
        if self._curve is None or not pod.shape.spec.volumes:
            return None
        match = self._verdict(pod).match
        if match is None:
            return None
        total, classes = np.zeros((2, self.cluster.size), np.int64)
        for counted, wanted, offered in match.usage():
            percent = np.where(offered > 0, wanted * 100 // np.maximum(offered, 1), 100)
            total += counted * self._curve.take(percent.clip(0, 100).astype(np.intp))
            classes += counted
        rounded_mean: Ints = (2 * total + classes) // np.maximum(2 * classes, 1)
        return rounded_mean.take(rows)

    def reserve(self, pod: PodInfo, row: int) -> VolumeWork | None:
        if not pod.shape.spec.volumes:
            return None
        match = self._verdict(pod).match
        if match is None:
            return None
        if match.unserved[row] or match.short_of_room[row]:
            raise PodError(_UNSERVED if match.unserved[row] else _NO_ROOM)
        claims = tuple(match.on(row))
        promises = tuple(
            self._storage.promise(claim, destination, pod.uid)
            for claim, destination in claims
            if not _is_written(claim, destination)
        )
        return VolumeWork(self.cluster.names[row], claims, promises, self._timeout, self._storage)

    def unreserve(self, pod: PodInfo) -> None:
        for key in claim_keys(pod):
            self._storage.withdraw(key, pod.uid)

    def _verdict(self, pod: PodInfo) -> _Verdict:
        inputs = (pod.shape, self._storage.version, self.cluster.node_log.position)
        if self._latest is None or self._latest[0] != inputs:
            self._latest = inputs, self._judge(pod)
        return self._latest[1]

    def _judge(self, pod: PodInfo) -> _Verdict:
        if objection := self._objection(pod):
            everywhere = np.ones(self.cluster.size, np.bool_)
            return _Verdict(
                [NodeStatus(everywhere, objection, unresolvable=True)],
                status=unresolvable(objection),
            )
        claims = [self._storage.claims[key] for key in claim_keys(pod)]
        refused = self._check_bound([claim for claim in claims if claim.is_bound])
        delayed = [claim for claim in claims if not claim.is_bound]
        match = Match(self._storage, delayed) if delayed else None
        if match:
            refused |= {_UNSERVED: match.unserved, _NO_ROOM: match.short_of_room}
            if match.forbidden:
                lacks = scheduler_lacks(match.forbidden)
                refused[f"node(s) had unknown free storage ({lacks})"] = match.in_doubt
        refusals = [
            NodeStatus(nodes, reason, unresolvable=True, cumulative=True)
            for reason, nodes in refused.items()
        ]
        return _Verdict(refusals, match)

    def _check_bound(self, claims: list[Claim]) -> dict[str, Mask]:
        if not claims:
            return {}
        reached = np.ones(self.cluster.size, np.bool_)
        for claim in self.cluster.time_limit.each(claims, per_check=4):
            volume = self._storage.volumes.get(claim.spec.volume_name)
            if volume is None:
                return {_OUT_OF_REACH: ~reached, _NO_VOLUME: reached}
            reached &= self._storage.nodes_reaching(volume)
        return {_OUT_OF_REACH: ~reached}

    def _objection(self, pod: PodInfo) -> str | None:
        """What is wrong with the pod's claims, whichever node it would go to."""
        objection = None
        for key, volume in claim_keys(pod).items():
            claim, name = self._storage.claims.get(key), key.partition("/")[2]
            if claim is None and volume.ephemeral:
                return (
                    "waiting for ephemeral volume controller to create the "
                    f'persistentvolumeclaim "{name}"'
                )
            if claim is None:
                return not_found(key)
            if claim.status.phase == "Lost":
                return (
                    f'persistentvolumeclaim "{name}" bound to non-existent '
                    f'persistentvolume "{claim.spec.volume_name}"'
                )
            if claim.metadata.deletion_timestamp:
                return f'persistentvolumeclaim "{name}" is being deleted'
            owner = claim.metadata.controller
            if volume.ephemeral and (owner is None or owner.uid != pod.uid):
                return f"PVC {key} was not created for pod {pod.key} (pod is not owner)"
            if not claim.is_bound and not self._is_delayed(claim):
                objection = "pod has unbound immediate PersistentVolumeClaims"
        return objection

    def _is_delayed(self, claim: Claim) -> bool:
        storage_class = self._storage.classes.get(claim.class_name)
        waits = storage_class is not None and storage_class.waits_for_consumer
        return waits and not claim.spec.volume_name


def _is_written(claim: Claim, destination: Destination) -> bool:
    if isinstance(destination, PersistentVolume):
        ref = destination.spec.claim_ref
        return ref is not None and bool(ref.uid)
    return SELECTED_NODE in claim.metadata.annotations
