"""A move is an eviction whose victim's replacement has a seat on another node."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from moorage.engine.cache.shape import PodInfo

MOVE = "move"  # the `action` of such an eviction


class Move(NamedTuple):
    pod: PodInfo
    source: str
    target: str
    replacement: PodInfo  # a stand-in for the pod that its controller will make


class Destinations(Protocol):
    """What the planner tells a PostFilter about where pods could move to."""

    def room_for(self, pod: PodInfo) -> int:
        """At most how many pods with its scheduler and requests the free room could take."""

    def rules_out(self, pod: PodInfo) -> bool:
        """True if it is known, with no filter run, that the pod cannot move."""

    def could_take(self, pods: Sequence[PodInfo]) -> bool:
        """Whether replacements for all these placed pods would find seats on other nodes."""
