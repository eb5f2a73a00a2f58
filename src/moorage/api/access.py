"""Whether a kind can be read, and how to name the right that is missing."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import Any

from moorage.api.meta import Kind

Kinds = Iterable[Kind[Any]]


class Access(Enum):
    READABLE = auto()
    UNSERVED = auto()  # the cluster lacks it, so there is no such object
    FORBIDDEN = auto()  # there may be any


def missing_right(kinds: Kinds) -> str:
    return f"the right to list and watch {', '.join(sorted(set(map(repr, kinds))))}"


def scheduler_lacks(kinds: Kinds) -> str:
    """For a pod's condition."""
    return f"the scheduler lacks {missing_right(kinds)}"
