"""Turns what informers report into entries. It remembers only pods that have not ended."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from moorage.api.disruption import DISRUPTION_TARGET, has_preemption_mark
from moorage.api.meta import Kind, Object, ObjectMeta, parse_time
from moorage.api.node import Node
from moorage.api.pod import Pod, PodSpec
from moorage.api.scheduling import NativeGroup
from moorage.api.volcano import EVICT, Queue, is_at_queue_gate
from moorage.api.volume import Volume
from moorage.snapshot.recording.format import (
    FOLLOWED,
    Arrived,
    Body,
    Bound,
    Checkpoint,
    Claimed,
    Ended,
    Entry,
    Preempted,
    Put,
    Recording,
    Removed,
    Template,
)
from moorage.snapshot.recording.kinds import TimedPod
from moorage.snapshot.scrub import Scrubber
from moorage.snapshot.take import still_counts

_MOST_TEMPLATES_KEPT = 20_000
_LATE_SECONDS = 2.0  # stamps are whole seconds, so the clock is better unless news came late


@dataclass(slots=True)
class _Followed:
    number: int
    is_bound: bool
    claims: object = ()
    is_preempted: bool = False


class Journal:
    def __init__(self, heading: Recording, scrub: Scrubber, clock: Callable[[], float]) -> None:
        """`clock` gives the cluster's Unix time."""
        self.pods = 0
        self.pods_at_start: int | None = None  # until the first checkpoint
        self.ends = 0
        self.size = 0  # in bytes, with what `checkpoint` has yet to give
        self._scrub = scrub
        self._clock = clock
        self._start = parse_time(heading.taken_at)
        self._lines: list[bytes] = []
        self._entries = -1  # the heading is none
        self._followed: dict[str, _Followed] = {}  # by UID
        self._templates = 0
        self._kept: dict[bytes, tuple[int, Body]] = {}  # by digest; the longest unused first
        self._add(heading)

    @property
    def has_news(self) -> bool:
        return bool(self._lines)

    def now(self) -> float:
        if self.pods_at_start is None:
            return 0.0
        return round(max(self._clock() - self._start, 0.0), 3)

    def checkpoint(self, at: float, *, unseen: float = 0.0, last: bool = False) -> bytes:
        """The lines since the last call. The first call ends the state at the start."""
        if self.pods_at_start is None:
            self.pods_at_start = self.pods
        self._add(Checkpoint(at, self._entries, round(unseen, 3), last))
        lines, self._lines = self._lines, []
        return b"".join(lines)

    def note_object(self, kind: Kind[Any], old: Object | None, new: Object | None) -> None:
        if new is None:
            assert old is not None
            self._add(Removed(self.now(), kind.api_version, kind.name, old.key))
        elif old is None:
            at = self._when(new.metadata.creation_timestamp)
            self._add(Put(at, kind.api_version, kind.name, self._scrub(new)))
        elif _essence(kind, old) != _essence(kind, new):
            if isinstance(new, Node):  # they are most of its size
                new = replace(new, status=replace(new.status, images=()))
            self._add(Put(self.now(), kind.api_version, kind.name, self._scrub(new)))

    def note_pod(self, old: TimedPod | None, new: TimedPod | None) -> None:
        pod = new or old
        assert pod is not None
        followed = self._followed.get(pod.metadata.uid)
        if followed is None:
            is_news = new is not None and (old is None or _is_held(old))
            if not is_news or _is_held(pod):
                return
            if self.pods_at_start is None:
                self._note_at_start(pod)
                return
            followed = self._note_arrival(pod, "" if old else pod.metadata.creation_timestamp)
        self._note_progress(followed, pod, is_gone=new is None)

    def _note_at_start(self, pod: TimedPod) -> None:
        if not still_counts(pod):
            return
        entry, meta = self._described(pod, 0.0), pod.metadata
        entry.node, entry.status = pod.spec.node_name, self._scrub(pod).get("status", {})
        entry.created, entry.deleted = meta.creation_timestamp, meta.deletion_timestamp
        followed = self._follow(entry)
        followed.claims = pod.status.resource_claim_statuses
        self._note_progress(followed, pod, is_gone=False)

    def _note_arrival(self, pod: TimedPod, stamp: str) -> _Followed:
        entry = self._described(pod, self._when(stamp))
        if not pod.status.condition("PodScheduled"):  # which a binding would have set
            entry.node = pod.spec.node_name
        return self._follow(entry)

    def _follow(self, entry: Arrived) -> _Followed:
        followed = self._followed[entry.uid] = _Followed(self.pods, bool(entry.node))
        self.pods += 1
        self._add(entry)
        return followed

    def _note_progress(self, followed: _Followed, pod: TimedPod, *, is_gone: bool) -> None:
        number, status = followed.number, pod.status
        if status.resource_claim_statuses != followed.claims:
            followed.claims = status.resource_claim_statuses
            self._add(Claimed(number, msgspec.to_builtins(followed.claims)))
        if pod.spec.node_name and not followed.is_bound:
            followed.is_bound, said = True, status.condition("PodScheduled")
            at = self._when((said and said.last_transition_time) or status.start_time)
            self._add(Bound(at, number, pod.spec.node_name))
        if not followed.is_preempted and (stamp := _preempted_at(pod)) is not None:
            followed.is_preempted = True
            self._add(Preempted(self._when(stamp), number))
        is_deleted = is_gone or bool(pod.metadata.deletion_timestamp)
        # A deleted pod keeps its room until its containers have stopped.
        if is_gone or pod.finished or (is_deleted and not followed.is_bound):
            at = self._when(pod.finished_at if pod.finished else "")
            how: Any = "Deleted" if is_deleted else status.phase
            self._add(Ended(at, number, how))
            del self._followed[pod.metadata.uid]
            self.ends += self.pods_at_start is not None

    def _described(self, pod: Pod, at: float) -> Arrived:
        meta = pod.metadata
        shared = ObjectMeta(
            namespace=meta.namespace,
            labels=meta.labels,
            annotations=meta.annotations,
            owner_references=meta.owner_references,
        )
        body = self._scrub(Pod(shared, _shared_spec(pod.spec)))
        own, spec = body["metadata"], body.get("spec", {})
        # The pods of an indexed Job differ only in the values of a few labels and annotations.
        texts = {part: own.get(part, {}) for part in ("labels", "annotations")}
        number, first = self._template(own, own | {part: sorted(texts[part]) for part in texts})
        labels, annotations = (
            {key: text for key, text in texts[part].items() if first[part][key] != text}
            for part in texts
        )
        spec_number, _ = self._template(spec, spec, keep=False)
        return Arrived(at, meta.name, meta.uid, number, spec_number, labels, annotations)

    def _template(self, value: Body, likeness: Body, *, keep: bool = True) -> tuple[int, Body]:
        """The number of the first template of this likeness, and its value if that is kept."""
        digest = hashlib.sha256(msgspec.json.encode([keep, likeness])).digest()
        found = self._kept.pop(digest, None)
        if found is None:
            found = self._templates, value if keep else {}
            self._templates += 1
            self._add(Template(value))
            if len(self._kept) == _MOST_TEMPLATES_KEPT:
                del self._kept[next(iter(self._kept))]
        self._kept[digest] = found
        return found

    def _when(self, stamp: str | None) -> float:
        now = self.now()
        try:
            stamped = parse_time(stamp or "") - self._start
        except ValueError:
            return now
        return round(max(stamped + 0.5, 0.0), 3) if stamped < now - _LATE_SECONDS else now

    def _add(self, entry: Entry | Recording) -> None:
        self._lines.append(msgspec.json.encode(entry) + b"\n")
        self.size += len(self._lines[-1])
        self._entries += 1


def _is_held(pod: Pod) -> bool:
    """Whether a gate keeps it from the scheduler, as Kueue's does until it admits the pod."""
    return bool(pod.spec.scheduling_gates) and not is_at_queue_gate(pod)


def _preempted_at(pod: Pod) -> str | None:
    if has_preemption_mark(pod):
        mark = pod.status.condition(DISRUPTION_TARGET)
    else:
        mark = next((each for each in pod.status.conditions if each.reason == EVICT), None)
    return (mark.last_transition_time or "") if mark else None


def _shared_spec(spec: PodSpec) -> PodSpec:
    """Volumes of which only a name is left say nothing, and each pod's token has its own."""
    volumes = tuple(each for each in spec.volumes if each != Volume(name=each.name))
    return replace(spec, node_name="", volumes=volumes)


def _essence(kind: Kind[Any], item: Any) -> object:
    """What is worth another entry if it changes. Agents rewrite a node's annotations all day."""
    meta = item.metadata
    if isinstance(item, Node):
        marks = meta.labels, meta.annotations.keys()
        return marks, item.spec, item.status.allocatable, item.is_not_ready
    if isinstance(item, NativeGroup):
        return item.status.resource_claim_statuses
    if kind not in FOLLOWED:
        return None
    return meta.labels, meta.annotations, item.spec, isinstance(item, Queue) and item.status.state
