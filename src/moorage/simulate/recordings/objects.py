"""What a replay has of a recording's other objects. What the recorded scheduler did is undone."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from moorage.api.devices import EXTENDED_CLAIM_ANNOTATION, RESOURCE_CLAIM, ResourceClaim
from moorage.api.job import JOB, Job
from moorage.api.meta import format_time
from moorage.api.node import NODE
from moorage.api.owners.job_set import TRAIN_JOB
from moorage.api.owners.members import OWNER_KINDS
from moorage.api.pod import POD
from moorage.api.resource_quota import RESOURCE_QUOTA
from moorage.api.scheduling import COMPOSITE_GROUP, WORKLOAD, NativeGroup, NativeGroupStatus
from moorage.api.storage import (
    BIND_COMPLETED,
    BOUND_BY_CONTROLLER,
    CLAIM,
    PERSISTENT_VOLUME,
    SELECTED_NODE,
    VOLUME_ATTACHMENT,
    Claim,
    PersistentVolume,
    Phase,
)
from moorage.api.volcano import QUEUE
from moorage.simulate.manifests import Body, Manifest
from moorage.simulate.recordings.log import GROUPS, Log, ObjectLog, State
from moorage.simulate.recordings.namesakes import Namesakes, numbered
from moorage.simulate.recordings.playback import Change, Playback
from moorage.simulate.recordings.pods import PlayedPods
from moorage.snapshot.recording.format import FOLLOWED

_RENAMED = (*GROUPS, COMPOSITE_GROUP, WORKLOAD, *OWNER_KINDS, CLAIM, RESOURCE_CLAIM)
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
_OF_A_BINDING = (BIND_COMPLETED, BOUND_BY_CONTROLLER, SELECTED_NODE)


class PlayedObjects:
    """Enters their changes in `playback`."""

    def __init__(self, log: Log, names: Namesakes, pods: PlayedPods, playback: Playback) -> None:
        self._log = log
        self._names = names
        self._pods = pods
        self._playback = playback

    def bodies(self) -> Iterator[tuple[ObjectLog, int, Body]]:
        """Each with its line."""
        for namesakes in self._log.objects.values():
            first = namesakes[0]
            if first.kind in FOLLOWED:
                self._follow(namesakes)
                # A node that has just joined may not yet offer its devices.
                state = first.states[0] if first.at_start else namesakes[-1].states[-1]
                yield first, state.line, state.body
            elif first.kind in _RENAMED:
                for index, own in enumerate(namesakes):
                    if item := self._as_created(own):
                        name = numbered(item.metadata.name, index)
                        yield own, own.states[0].line, _body(item, name)
            elif first.kind is PERSISTENT_VOLUME and not first.at_start:
                if volume := _unclaimed(first.states[0].item):
                    yield first, first.states[0].line, _body(volume, volume.metadata.name)
            elif not _tells_of_pods(first):
                yield first, first.states[0].line, first.states[0].body

    def _follow(self, namesakes: list[ObjectLog]) -> None:
        kind, key = namesakes[0].kind, namesakes[0].states[0].item.key
        assert kind is not None
        changes = self._playback.changes
        if not namesakes[0].at_start:
            changes.append(Change(0.0, kind, key, None))
        for own in namesakes:
            for state in own.states[own.at_start :]:
                item, place = _with_images(own, state), f"{self._log.source}:{state.line}"
                manifest = Manifest(kind, state.body, place, settled=True, decoded=item)
                changes.append(Change(state.at, kind, key, manifest))
            # A queue is deleted once it is empty, which in a replay it may not be.
            if own.removed is not None and kind is not QUEUE:
                changes.append(Change(own.removed, kind, key, None))

    def _as_created(self, own: ObjectLog) -> Any:
        """None if a replay has no use for it."""
        item, members = own.states[0].item, self._pods.members
        if own.kind in (*GROUPS, JOB) and own not in members:
            return None
        if isinstance(item, Job):
            began = format_time(self._playback.start + self._pods.first_arrivals[own])
            began = (own.at_start and item.status.start_time) or began
            # It makes no pods beyond those that were recorded.
            most = item.spec.completions and min(item.spec.completions, members[own])
            spec, status = item.spec, item.status
            status = replace(status, start_time=began, failed=status.failed * own.at_start)
            return Job(item.metadata, replace(spec, completions=most), status)
        if isinstance(item, NativeGroup):
            return self._native_group(own)
        if isinstance(item, Claim) and not (own.at_start and item.is_bound):
            self._playback.unsettled.add(item.metadata.uid)
            return _unbound(item)
        if own.at_start or own.kind in (WORKLOAD, TRAIN_JOB):
            return item
        if (
            isinstance(item, ResourceClaim)
            and EXTENDED_CLAIM_ANNOTATION in item.metadata.annotations
        ):
            return None
        return type(item)(replace(item.metadata, deletion_timestamp=""), item.spec)

    def _native_group(self, own: ObjectLog) -> NativeGroup:
        group: NativeGroup = own.states[0].item
        namespace, spec, at = group.metadata.namespace, group.spec, own.states[0].at
        if parent := spec.parent_composite_pod_group_name:
            parent, _ = self._names.find(COMPOSITE_GROUP, f"{namespace}/{parent}", at)
            spec = replace(spec, parent_composite_pod_group_name=parent)
        conditions = group.status.conditions if own.at_start else ()
        claims = own.states[-1].item.status.resource_claim_statuses
        return NativeGroup(group.metadata, spec, NativeGroupStatus(conditions, claims))


def _body(item: Any, name: str) -> Body:
    body: Body = msgspec.to_builtins(replace(item, metadata=replace(item.metadata, name=name)))
    return body


def _with_images(own: ObjectLog, state: State) -> Any:
    """Only a node's first entry lists them."""
    if own.kind is not NODE:
        return state.item
    status = replace(state.item.status, images=own.states[0].item.status.images)
    return replace(state.item, status=status)


def _tells_of_pods(own: ObjectLog) -> bool:
    """Of where the recorded ones went, or of how many there were."""
    name = own.kind_name
    return name == VOLUME_ATTACHMENT.name or (name == RESOURCE_QUOTA.name and not own.at_start)


def _unbound(claim: Claim) -> Claim | None:
    """None for a pod's own, which a simulation makes."""
    meta, spec = claim.metadata, claim.spec
    if meta.controller and meta.controller.kind == POD.name:
        return None
    if BOUND_BY_CONTROLLER in meta.annotations:
        spec = replace(spec, volume_name="")
    kept = {key: text for key, text in meta.annotations.items() if key not in _OF_A_BINDING}
    return Claim(replace(meta, annotations=kept, deletion_timestamp=""), spec)


def _unclaimed(volume: PersistentVolume) -> PersistentVolume | None:
    """None if it was provisioned, as a simulation does that too."""
    marks, spec = volume.metadata.annotations, volume.spec
    if _PROVISIONED_BY in marks:
        return None
    if BOUND_BY_CONTROLLER in marks:
        spec = replace(spec, claim_ref=None)
    return PersistentVolume(volume.metadata, spec, Phase("Available"))
