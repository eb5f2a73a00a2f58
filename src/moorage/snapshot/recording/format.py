"""One JSON value a line: a heading, then entries. Every version must stay readable."""

from typing import Annotated, Any, Literal

import msgspec

from moorage.api.devices import RESOURCE_SLICE, TAINT_RULES
from moorage.api.elastic_quota import QUOTA_KINDS
from moorage.api.meta import Kind
from moorage.api.network_topology import HYPER_NODE
from moorage.api.node import NODE
from moorage.api.storage import CSI_NODE
from moorage.api.volcano import QUEUE
from moorage.snapshot.format import Heading

KIND, VERSION = "Recording", 1
MOST_PODS = 500_000

# These say how much room there is, so their changes are recorded. Others are kept as first seen.
FOLLOWED: tuple[Kind[Any], ...] = (
    NODE,
    CSI_NODE,
    HYPER_NODE,
    RESOURCE_SLICE,
    QUEUE,
    *QUOTA_KINDS,
    *TAINT_RULES,
)

Body = dict[str, Any]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=3e9)]  # since `takenAt`
Number = Annotated[int, msgspec.Meta(ge=0)]  # templates count from 0, and so do pods
Name = Annotated[str, msgspec.Meta(min_length=1)]


class Recording(Heading, kw_only=True):
    kind: str = KIND
    version: int = VERSION

    @property
    def unwatched(self) -> list[str]:
        return [gap.resource for gap in self.missing if gap.reason == "NotWatched"]


class Entry(msgspec.Struct, tag_field="entry", tag=str.lower, rename="camel", omit_defaults=True):
    """Those before the first checkpoint are the state at the start."""


class Template(Entry):
    """Metadata or a spec that pods share."""

    value: Body


class Arrived(Entry):
    """A pod was created, or lost the last of its gates."""

    at: Seconds
    name: Name
    uid: Name
    metadata: Number
    spec: Number
    labels: dict[str, str] = {}  # where they differ from its template's
    annotations: dict[str, str] = {}
    node: str = ""  # if it had one at the start, or named one itself
    created: str = ""  # these three only at the start
    deleted: str = ""
    status: Body = {}


class Claimed(Entry):
    """The claims that were made from a pod's templates."""

    pod: Number
    claims: list[Body]


class Bound(Entry):
    at: Seconds
    pod: Number
    node: Name


class Preempted(Entry):
    """A scheduler marked the pod as its victim."""

    at: Seconds
    pod: Number


class Ended(Entry):
    at: Seconds
    pod: Number
    how: Literal["Succeeded", "Failed", "Deleted"]


class Put(Entry):
    """An object other than a pod came or changed."""

    at: Seconds
    api_version: str
    kind: str
    item: Body


class Removed(Entry):
    at: Seconds
    api_version: str
    kind: str
    key: Name


class Checkpoint(Entry):
    """The file is whole up to here."""

    at: Seconds
    entries: Number  # before this one
    unseen: Seconds = 0.0  # in all, for which pods could not be watched
    last: bool = False


AnyEntry = Template | Arrived | Claimed | Bound | Preempted | Ended | Put | Removed | Checkpoint
