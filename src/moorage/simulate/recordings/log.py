"""A recording's lines, checked, and gathered by pod and by object."""

from dataclasses import dataclass, field
from typing import Any, TypeVar, get_args

import msgspec
from msgspec.structs import replace

from moorage.api.devices import RESOURCE_CLAIM
from moorage.api.meta import Kind, Object, ObjectMeta, parse_time
from moorage.api.owners.members import OWNER_KINDS
from moorage.api.pod import Pod, PodSpec, PodStatus, ResourceClaimStatus
from moorage.api.pod_group import GROUP_LABELS, VOLCANO_GROUP
from moorage.api.scheduling import ALPHA_NATIVE_GROUP, COMPOSITE_GROUP, NATIVE_GROUP, WORKLOAD
from moorage.api.storage import CLAIM, PERSISTENT_VOLUME
from moorage.errors import UserError
from moorage.files.documents import Document
from moorage.files.strict import find_faults
from moorage.snapshot.format import decode_versioned
from moorage.snapshot.recording import format as entries
from moorage.snapshot.recording.format import FOLLOWED, VERSION, AnyEntry, Body, Recording

T = TypeVar("T")

GROUPS = (*GROUP_LABELS, VOLCANO_GROUP, ALPHA_NATIVE_GROUP, NATIVE_GROUP)

_FIX = "use the file as moorage record wrote it"
_ENTRIES = {each.__name__.lower(): each for each in get_args(AnyEntry)}
_CLAIMS = (CLAIM, PERSISTENT_VOLUME, RESOURCE_CLAIM)
_KINDS: dict[tuple[str, str], Kind[Any]] = {
    (kind.api_version, kind.name): kind
    for kind in (*FOLLOWED, *GROUPS, *_CLAIMS, COMPOSITE_GROUP, WORKLOAD, *OWNER_KINDS)
}
_YEAR_2900 = 29_348_006_400


@dataclass(slots=True, eq=False)
class PodLog:
    """Times are seconds since the start."""

    pod: Pod  # as it was first seen
    line: int
    at_start: bool
    arrived: float
    bound: float | None  # negative if it was before the start
    claims: tuple[ResourceClaimStatus, ...]
    preempted: float | None = None
    ended: float | None = None
    succeeded: bool = False


@dataclass(slots=True)
class State:
    at: float
    line: int
    body: Body
    item: Any  # decoded, or only its metadata if the kind needs no care


@dataclass(slots=True, eq=False)
class ObjectLog:
    """One object. Another that takes its name has a log of its own."""

    api_version: str
    kind_name: str
    kind: Kind[Any] | None  # if it needs care
    at_start: bool
    states: list[State]
    removed: float | None = None


@dataclass
class Log:
    source: str
    heading: Recording
    start: float  # Unix time
    pods: list[PodLog] = field(default_factory=list)
    # By API version, kind and key, in the order in which they had that name.
    objects: dict[tuple[str, str, str], list[ObjectLog]] = field(default_factory=dict)
    end: entries.Checkpoint = field(default_factory=lambda: entries.Checkpoint(0.0, 0))


class Reader:
    """Each method raises `UserError`."""

    def __init__(self, first: Document) -> None:
        heading = decode_versioned(first, Recording, VERSION, _FIX)
        self._document, self._count, self._checked = first, 0, 0
        self._templates: list[Document] = []
        self._decoded: dict[tuple[int, type], Any] = {}
        self._uids: set[str] = set()
        self._log = Log(first.source, heading, self._time(heading.taken_at, "takenAt"))

    def read(self, document: Document) -> None:
        self._document, log = document, self._log
        name = document.value.get("entry") if isinstance(document.value, dict) else None
        if not isinstance(name, str) or name not in _ENTRIES:
            raise self._fault("entry", f"expected one of {', '.join(_ENTRIES)}")
        match entry := self._convert(document.value, _ENTRIES[name]):
            case entries.Template():
                self._templates.append(Document(entry.value, document.source, document.line))
            case entries.Arrived():
                log.pods.append(self._arrival(entry))
            case entries.Put() | entries.Removed():
                self._change(entry)
            case entries.Checkpoint():
                if entry.entries != self._count:
                    found = f"says {entry.entries:,}, but {self._count:,} come before it"
                    raise self._fault("entries", f"{found}, so lines were added or removed")
                log.end, self._checked = entry, self._count + 1
            case _:
                self._progress(entry)
        self._count += 1

    def finish(self) -> Log:
        if not self._checked or self._checked != self._count:
            fix = "copy it again, or delete what follows its last checkpoint"
            raise UserError(f"{self._document.place}: the recording is cut short here; {fix}")
        return self._log

    def _arrival(self, entry: entries.Arrived) -> PodLog:
        if entry.uid in self._uids:
            raise self._fault("uid", "an earlier pod has it too")
        self._uids.add(entry.uid)
        meta = self._template(entry.metadata, ObjectMeta, "metadata")
        meta = replace(
            meta,
            name=entry.name,
            uid=entry.uid,
            creation_timestamp=entry.created,
            deletion_timestamp=entry.deleted,
            labels=meta.labels | entry.labels if entry.labels else meta.labels,
            annotations=meta.annotations | entry.annotations
            if entry.annotations
            else meta.annotations,
        )
        spec, bound = self._template(entry.spec, PodSpec, "spec"), None
        status = self._convert(entry.status, PodStatus, "status")
        if entry.node:
            spec, bound = replace(spec, node_name=entry.node), entry.at
            if status.start_time:
                began = self._time(status.start_time, "status.startTime")
                bound = min(began - self._log.start, bound)
        pod, claims = Pod(meta, spec, status), status.resource_claim_statuses
        return PodLog(pod, self._document.line, not self._checked, entry.at, bound, claims)

    def _progress(self, entry: Any) -> None:
        pods = self._log.pods
        if entry.pod >= len(pods) or (own := pods[entry.pod]).ended is not None:
            raise self._fault("pod", f"pod {entry.pod} has not arrived, or has ended")
        # Clocks and stamps differ by a little, so an order that cannot be is put right.
        match entry:
            case entries.Claimed():
                own.claims = self._convert(entry.claims, tuple[ResourceClaimStatus, ...], "claims")
            case entries.Bound():
                own.bound = max(entry.at, own.arrived)
            case entries.Preempted():
                own.preempted = entry.at
            case entries.Ended():
                own.ended = max(entry.at, own.arrived, own.bound or 0.0)
                own.succeeded = entry.how == "Succeeded"

    def _change(self, entry: entries.Put | entries.Removed) -> None:
        objects, type_ = self._log.objects, (entry.api_version, entry.kind)
        if isinstance(entry, entries.Removed):
            if (*type_, entry.key) not in objects:
                raise self._fault("key", f"no {entry.kind} of this name comes before it")
            objects[*type_, entry.key][-1].removed = entry.at
            return
        kind = _KINDS.get(type_)
        item = self._convert(entry.item, kind.model if kind else Object, "item")
        if not item.metadata.name:
            raise self._fault("item.metadata.name", "is missing")
        namesakes = objects.setdefault((*type_, item.key), [])
        before = namesakes[-1] if namesakes else None
        if before is None or before.removed is not None:
            namesakes.append(ObjectLog(*type_, kind, not self._checked, []))
        if before and before.removed is not None:  # a relist learns of a deletion late
            entry.at = max(entry.at, before.states[-1].at)
            before.removed = min(before.removed, entry.at)
        namesakes[-1].states.append(State(entry.at, self._document.line, entry.item, item))

    def _template(self, number: int, model: type[T], path: str) -> T:
        if number >= len(self._templates):
            raise self._fault(path, f"no template {number} comes before it")
        if (number, model) not in self._decoded:
            user, self._document = self._document, self._templates[number]
            self._decoded[number, model] = self._convert(self._document.value, model, "value")
            self._document = user
        decoded: T = self._decoded[number, model]
        return decoded

    def _convert(self, value: Any, model: Any, path: str = "") -> Any:
        try:
            return msgspec.convert(value, model)
        except msgspec.ValidationError:
            raise self._fault(*find_faults(value, model, path)[0]) from None

    def _time(self, text: str, path: str) -> float:
        try:
            if 0 < (time := parse_time(text)) < _YEAR_2900:
                return time
        except (ValueError, OverflowError):
            pass
        raise self._fault(path, "expected a time like 2026-01-31T09:00:00Z")

    def _fault(self, path: str, message: str) -> UserError:
        return UserError(
            ": ".join(filter(None, (self._document.place, path, f"{message}; {_FIX}")))
        )
