"""Folds a recording's lines into one document, which is then read as a snapshot is."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby

import msgspec

from moorage.api.node import NODE
from moorage.api.pod import POD, Pod
from moorage.errors import UserError
from moorage.files.documents import Document
from moorage.files.wording import counted, duration
from moorage.simulate.findings import Findings
from moorage.simulate.lifecycle import belongs_to_its_node
from moorage.simulate.manifests import Body, Manifest
from moorage.simulate.recordings.log import Log, ObjectLog, Reader
from moorage.simulate.recordings.namesakes import Namesakes
from moorage.simulate.recordings.objects import PlayedObjects
from moorage.simulate.recordings.playback import Playback, Recorded
from moorage.simulate.recordings.pods import PlayedPods
from moorage.snapshot import format as snapshots
from moorage.snapshot.recording.format import KIND


def open_recordings(
    documents: Iterable[Document], findings: Findings, *, replay: bool = False
) -> list[Document]:
    """Other documents pass as they are. Raises `UserError`."""
    passed: list[Document] = []
    log = None
    for _, in_file in groupby(documents, lambda document: document.source):
        reader = None
        for document in chain.from_iterable(map(_unwrapped, in_file)):
            if snapshots.has_kind(document.value, KIND):
                if reader or log:
                    raise UserError(f"{document.place}: a second recording starts here; give one")
                reader = Reader(document)
            elif _is_entry(document) and not reader:
                fix = "copy the whole file again"
                raise UserError(f"{document.place}: the recording lacks its first line; {fix}")
            elif reader:
                reader.read(document)
            else:
                passed.append(document)
        log = reader.finish() if reader else log
    if log is None:
        return passed
    return [_whole(log, findings) if replay else _at_start(log, findings), *passed]


def _unwrapped(document: Document) -> Iterable[Document]:
    """`jq --slurp` makes one list of the lines."""
    values = document.value
    if isinstance(values, list) and values and snapshots.has_kind(values[0], KIND):
        return (Document(value, document.source, document.line) for value in values)
    return [document]


def _is_entry(document: Document) -> bool:
    value = document.value
    return isinstance(value, dict) and "entry" in value and not value.keys() & {"metadata", "items"}


def _at_start(log: Log, findings: Findings) -> Recorded:
    findings.note("only the state at the start is used, without simulate --replay", log.source)
    firsts = (namesakes[0] for namesakes in log.objects.values() if namesakes[0].at_start)
    objects = ((own, own.states[0].line, own.states[0].body) for own in firsts)
    return _document(log, objects, [(own.line, own.pod) for own in log.pods if own.at_start], None)


def _whole(log: Log, findings: Findings) -> Recorded:
    playback, names = Playback(log.start, log.end.at), Namesakes(log)
    pods = PlayedPods(log, names, playback)
    objects = PlayedObjects(log, names, pods, playback).bodies()
    document = _document(log, objects, pods.pods, playback)
    if assumptions := "; ".join(_assumptions(log, pods)):
        findings.note(f"{log.source} covers {duration(log.end.at)}", assumptions)
    return document


def _document(
    log: Log,
    objects: Iterable[tuple[ObjectLog, int, Body]],
    pods: list[tuple[int, Pod]],
    playback: Playback | None,
) -> Recorded:
    by_type: dict[tuple[str, str], list[tuple[int, Body]]] = {}
    for own, line, body in objects:
        by_type.setdefault((own.api_version, own.kind_name), []).append((line, body))
    lists = [
        {"apiVersion": api_version, "kind": kind, "items": [body for _, body in bodies]}
        for (api_version, kind), bodies in by_type.items()
    ]
    heading = {"kind": snapshots.KIND, "version": snapshots.VERSION, "lists": lists}
    manifests = [
        Manifest(POD, _outline(pod), f"{log.source}:{line}", settled=True, decoded=pod)
        for line, pod in pods
    ]
    lines = [[line for line, _ in bodies] for bodies in by_type.values()]
    value = msgspec.to_builtins(log.heading) | heading
    return Recorded(value, log.source, 1, lines, manifests, playback)


def _outline(pod: Pod) -> Body:
    """Enough to name it and its owner. A whole body for each replica would fill the memory."""
    meta = pod.metadata
    if pod.status.phase and belongs_to_its_node(pod):  # an added node gets a copy
        whole: Body = msgspec.to_builtins(pod)
        return whole
    body: Body = {"name": meta.name, "namespace": meta.namespace, "uid": meta.uid}
    if meta.owner_references:
        body["ownerReferences"] = msgspec.to_builtins(meta.owner_references)
    return {"metadata": body}


def _assumptions(log: Log, pods: PlayedPods) -> Iterator[str]:
    if not log.end.last:
        yield "it breaks off there, as its recorder had not finished"
    if log.end.unseen:
        yield f"pods that came and went in {duration(log.end.unseen)} of lost contact are missing"
    if log.heading.unwatched:
        yield f"changes to {', '.join(log.heading.unwatched)} are missing"
    nodes = (each for own in log.objects.values() for each in own if each.kind is NODE)
    passing = sum(not own.at_start or own.removed is not None for own in nodes)
    for count, noun, what in (
        (pods.unended, "pod", "that had not ended will run on"),
        (pods.withdrawn, "pod", "that never ran will leave when really deleted"),
        (pods.replaced, "preemption", "will not be played, nor the pod made again"),
        (pods.unreplaced, "pod", "preempted for good will run only as long as before"),
        (passing, "node", "will come or go as recorded, whatever the load"),
    ):
        if count:
            yield f"{counted(count, noun)} {what}"
