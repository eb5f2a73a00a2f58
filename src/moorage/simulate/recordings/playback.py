"""What a recording knows of the future. It is kept apart from all that the scheduler is shown."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from moorage.api.meta import Kind
from moorage.files.documents import Document
from moorage.simulate.manifests import Manifest


class Change(NamedTuple):
    at: float
    kind: Kind[Any]
    key: str
    manifest: Manifest | None  # None while there is no such object


@dataclass
class Playback:
    """Pods are keyed by `namespace/name`, and times are seconds since `start`."""

    start: float  # Unix time
    seconds: float
    pods: set[str] = field(default_factory=set)
    arrivals: dict[str, float] = field(default_factory=dict)  # of all but those that ran already
    durations: dict[str, float] = field(default_factory=dict)
    head_starts: dict[str, float] = field(default_factory=dict)
    deletions: dict[str, float] = field(default_factory=dict)  # whether or not they have run
    changes: list[Change] = field(default_factory=list)
    unsettled: set[str] = field(default_factory=set)  # UIDs: controllers have yet to act on them


@dataclass(frozen=True, slots=True)
class Recorded(Document):
    """A whole recording. Its `value` is a snapshot of all but the pods."""

    lines: list[list[int]]  # of each list's items
    pods: list[Manifest]
    playback: Playback | None  # None if only the state at the start is wanted
