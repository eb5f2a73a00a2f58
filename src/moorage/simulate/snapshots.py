"""Snapshots as input. Their objects are taken as they are: a cluster has admitted them."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from moorage.api.devices import ResourceClaim, ResourceSlice
from moorage.api.meta import Kind, parse_time
from moorage.api.node import NODE
from moorage.api.pod import Pod
from moorage.api.quantity import QuantityError, nanos
from moorage.api.requests import allocatable_amounts, pod_requests
from moorage.api.scheduling import ALPHA_NATIVE_GROUP, NATIVE_GROUP
from moorage.api.versions import NEWEST, OLDEST, Features, Version
from moorage.config.model import Configuration, SchedulerSettings
from moorage.engine.engine import Engine
from moorage.errors import UserError
from moorage.files.documents import Document
from moorage.plugins.queues.stored_use import StoredUse
from moorage.simulate.findings import Findings
from moorage.simulate.manifests import Manifest
from moorage.simulate.native_groups import version_written_for
from moorage.simulate.recordings.playback import Playback, Recorded
from moorage.simulate.validation.devices import quantities_in
from moorage.snapshot.format import Snapshot, decode_snapshot, is_snapshot


@dataclass
class Snapshots:
    manifests: list[Manifest] = field(default_factory=list)
    taken_at: float | None = None  # the latest, in Unix time
    forbidden: set[str] = field(default_factory=set)  # resources that a taker could not list
    playback: Playback | None = None
    queue_usage: StoredUse | None = None

    @property
    def settled(self) -> frozenset[str]:
        """The UIDs of the objects that no controller is to act on."""
        uids = frozenset(manifest.uid for manifest in self.manifests)
        return uids - self.playback.unsettled if self.playback else uids


def features_for(
    documents: Collection[Document], configuration: Configuration, findings: Findings
) -> Features:
    """The rules that are asked for, or else the newest that a snapshot or a PodGroup calls for."""
    saved = (document.value for document in documents if is_snapshot(document.value))
    texts = (str(each.get("emulatedVersion") or each.get("kubernetes")) for each in saved)
    version = max((v for v in map(Version.parse, texts) if v and v.major), default=None)
    if version and version > NEWEST and not configuration.emulated_version:
        findings.note(f"the rules of {NEWEST} are used for a newer Kubernetes", str(version))
    return configuration.features(version or version_written_for(documents))


def read_snapshots(
    documents: Iterable[Document], kinds: Collection[Kind[Any]], findings: Findings
) -> Snapshots:
    """Other documents are passed over."""
    found = Snapshots()
    for document in documents:
        if not is_snapshot(document.value):
            continue
        try:
            snapshot = decode_snapshot(document)
            found.taken_at = max(parse_time(snapshot.taken_at), found.taken_at or 0)
        except UserError as error:
            findings.error(str(error))
        except (ValueError, OverflowError):
            findings.error(f"{document.source}: takenAt: write a time like 2026-01-31T09:00:00Z")
        else:
            found.manifests += _manifests(snapshot, document, kinds, findings)
            if isinstance(document, Recorded):
                found.manifests += _recorded_pods(document, findings)
                found.playback = document.playback
            found.queue_usage = snapshot.queue_usage or found.queue_usage
            found.forbidden.update(snapshot.forbidden)
            for resource in snapshot.forbidden:
                findings.note("the snapshot lacks kinds that its taker could not list", resource)
    return found


def _manifests(
    snapshot: Snapshot, document: Document, kinds: Collection[Kind[Any]], findings: Findings
) -> Iterator[Manifest]:
    by_type = {(kind.api_version, kind.name): kind for kind in kinds}
    versions = {ALPHA_NATIVE_GROUP, NATIVE_GROUP}
    for watched in versions.intersection(kinds):  # as an upgrade would convert them
        by_type |= {(each.api_version, each.name): watched for each in versions}
    for number, objects in enumerate(snapshot.lists):
        kind = by_type.get((objects.api_version, objects.kind))
        for index, body in enumerate(objects.items if kind else ()):
            assert kind is not None
            place, metadata = _place(document, number, index), body.get("metadata")
            if not isinstance(metadata, dict) or not metadata.get("name"):
                findings.error(f"{place}: metadata.name: is missing; take the snapshot again")
            elif _is_sound(manifest := Manifest(kind, body, place, settled=True), findings):
                yield manifest


def _place(document: Document, number: int, index: int) -> str:
    if isinstance(document, Recorded):
        return f"{document.source}:{document.lines[number][index]}"
    return f"{document.source}: lists[{number}].items[{index}]"


def _recorded_pods(document: Recorded, findings: Findings) -> Iterator[Manifest]:
    """Its changes are checked too. A spec that pods share is checked once."""
    for change in document.playback.changes if document.playback else ():
        if change.manifest:
            _is_sound(change.manifest, findings)
    verdicts: dict[int, bool] = {}
    for manifest in document.pods:
        if (spec := id(manifest.decoded.spec)) not in verdicts or manifest.decoded.status.phase:
            verdicts[spec] = _is_sound(manifest, findings)
        if verdicts[spec]:
            yield manifest


def _is_sound(manifest: Manifest, findings: Findings) -> bool:
    """The file may have been edited."""
    item = manifest.convert(manifest.kind.model, findings)
    try:
        if isinstance(item, Pod):
            _read_quantities(item)
        elif item is not None and manifest.kind is NODE:
            allocatable_amounts(item.status.allocatable)
        elif isinstance(item, ResourceClaim | ResourceSlice):
            for quantity in quantities_in(item):
                nanos(quantity)
    except QuantityError as error:
        findings.error(manifest.fault("resources", str(error)))
        return False
    return item is not None


def _read_quantities(pod: Pod) -> None:
    """All of them, since which ones count depends on the version."""
    pod_requests(pod, Features.of(OLDEST))
    status = pod.status
    parts = (*status.container_statuses, *status.init_container_statuses)
    sizes = [(each.resources, each.allocated_resources) for each in parts]
    for in_force, allocated in [*sizes, (status.resources, status.allocated_resources)]:
        for amounts in (in_force.requests if in_force else {}, allocated or {}):
            for quantity in amounts.values():
                nanos(quantity)


def leave_others_pods(
    engine: Engine,
    settings: SchedulerSettings,
    pods: list[Pod],
    settled: Collection[str],
    playback: Playback | None,
    findings: Findings,
) -> None:
    """Where the configured scheduler is at work, it neither places nor evicts another's pods.

    In a recording's replay it does place them, or the room that they took would seem free.
    """
    recorded = playback.pods if playback else ()
    saved = [pod for pod in pods if pod.metadata.uid in settled or pod.key in recorded]
    names = {pod.spec.scheduler_name for pod in saved}
    others = names - engine.profiles.keys()
    if others == names:
        for name in sorted(others):
            findings.note("no pod names a configured scheduler, so moorage stands in for", name)
        return
    if not settings.evict_foreign_pods:
        engine.spare_pods_of(others)
    left = {p.key: p for p in saved if p.spec.scheduler_name in others and not p.spec.node_name}
    for key in [key for key in left if key in recorded]:
        findings.note("moorage also places the pods that name", left.pop(key).spec.scheduler_name)
    for key, pod in left.items():
        findings.note(f'pods are left to the scheduler "{pod.spec.scheduler_name}"', key)
    pods[:] = [pod for pod in pods if pod.key not in left]
