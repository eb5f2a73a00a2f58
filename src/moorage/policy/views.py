"""What hooks are shown. Amounts are in millicores for cpu, and in bytes or units for the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:  # `--help` comes past here, and must not wait for NumPy
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True, eq=False, kw_only=True)
class Pod:
    name: str
    namespace: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    requests: Mapping[str, int]  # of the whole pod, with 1 under "pods"
    priority: int
    gang: str  # the name of its PodGroup, or ""
    owner_kind: str  # that of its controller, or ""
    created: float  # Unix time, or 0 if it has none


class Node(Protocol):
    """Good only for the length of the call."""

    @property
    def name(self) -> str: ...

    @property
    def labels(self) -> Mapping[str, str]: ...

    @property
    def annotations(self) -> Mapping[str, str]: ...

    @property
    def taints(self) -> Mapping[str, str]:
        """Each taint's effect, by key."""

    @property
    def allocatable(self) -> Mapping[str, int]: ...

    @property
    def free(self) -> Mapping[str, int]:
        """Allocatable, less the requests of its pods."""

    @property
    def pods(self) -> Sequence[Pod]: ...


class Nodes(Protocol):
    """Many nodes at once. Each array has an entry for each, in the same order."""

    def __len__(self) -> int: ...

    @property
    def names(self) -> NDArray[Any]: ...

    def label(self, key: str) -> NDArray[Any]:
        """Its text, or "" where it is absent."""

    def number(self, key: str, default: float = 0.0) -> NDArray[np.float64]:
        """A label read as a number, or `default` where it is absent or is none."""

    def allocatable(self, resource: str) -> NDArray[np.int64]: ...

    def free(self, resource: str) -> NDArray[np.int64]: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class Queue:
    name: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    weight: int
    priority: int
    capability: Mapping[str, int]
    requested: Mapping[str, int]
    allocated: Mapping[str, int]


@dataclass(frozen=True, eq=False, kw_only=True)
class Job:
    """A Volcano PodGroup."""

    name: str
    namespace: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    queue: Queue
    priority: int
    phase: str
    min_member: int
    min_resources: Mapping[str, int]
    requested: Mapping[str, int]
    allocated: Mapping[str, int]
    placed: int  # pods
    waiting: int
    created: float
