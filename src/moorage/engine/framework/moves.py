"""A move is an eviction whose victim's replacement has a seat on another node."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol

from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.victims import Victims

MOVE = "move"  # the `action` of such an eviction


class Move(NamedTuple):
    pod: PodInfo
    source: str
    target: str
    replacement: PodInfo  # a stand-in for the pod that its controller will make


class Reach(Enum):
    """Which pods a search may move."""

    CHEAP = auto()  # replicas, and pods that opt in
    BORROWERS = auto()  # those, and the pods that the waiting job could reclaim from
    SUGGESTED = auto()  # the cheap ones and StatefulSets' pods, for a person to decide on


class Movable(Victims, ABC):
    @abstractmethod
    def is_kinder(self, moved: Sequence[PodInfo], evicted: Sequence[PodInfo]) -> bool:
        """Whether moving the first does no more harm than evicting the second."""


class Destinations(Protocol):
    """What the planner tells a PostFilter about where pods could move to."""

    def room_for(self, pod: PodInfo) -> int:
        """At most how many pods with its scheduler and requests the free room could take."""

    def rules_out(self, pod: PodInfo) -> bool:
        """True if it is known, with no filter run, that the pod cannot move."""

    def could_take(self, pods: Sequence[PodInfo]) -> bool:
        """Whether replacements for all these placed pods would find seats on other nodes."""
