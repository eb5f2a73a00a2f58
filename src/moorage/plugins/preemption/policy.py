"""Whom a pod may evict."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

from moorage.api.requests import Amounts
from moorage.engine.cache.shape import PodInfo, Shape

if TYPE_CHECKING:
    from moorage.plugins.preemption.victim_index import VictimIndex

Allowance = tuple[str, str]  # whose limit, and on which resource


class VictimClass(NamedTuple):
    """All that a policy may ask of a pod before it looks at one node."""

    priority: int
    scheduler: str
    namespace: str = ""
    queue: str = ""
    elastic: bool = False  # its gang has more members than it needs
    leaving: bool = False


def class_of(shape: Shape) -> VictimClass:
    return VictimClass(shape.priority, shape.spec.scheduler_name, shape.namespace)


@dataclass(slots=True, eq=False)
class Unit:
    """Pods that go or stay together: one pod, or the core of a gang on all its nodes."""

    pods: Sequence[PodInfo]
    priority: int
    core: "Unit | None" = None  # for a gang's surplus member, which goes if its core does
    is_core: bool = False


class VictimPolicy:
    """By default, any pod of lower priority."""

    by_namespace = False  # whether `covers` reads a tier's namespace
    checks_ownership = True  # by a tier's scheduler
    takes_siblings = False  # members of the pod's own gang
    index: "VictimIndex | None" = None  # if it sorts pods into tiers in its own way
    nomination_priority: int | None = None
    needs_entitlement = False

    def __init__(self, pod: PodInfo) -> None:
        self.pod = pod

    def class_of(self, shape: Shape) -> VictimClass:
        return class_of(shape) if self.index is None else self.index.class_of(shape)

    def covers(self, victim_class: VictimClass) -> bool:
        return victim_class.priority < self.pod.shape.priority

    def limit(self, units: Sequence[Unit], at_stake: Collection[str]) -> list[Unit]:
        """Of one node's possible victims, most important first, those that may all go at once.

        `at_stake` are the resources that the pod lacks, on that node or in an allowance.
        """
        return list(units)

    def spare(self) -> dict[Allowance, int]:
        """Allowances besides the node's own, less the pod's share. None may end below zero."""
        return {}

    def draws(self, victim: PodInfo) -> Iterable[tuple[Allowance, int]]:
        """What a pod takes from those allowances."""
        return ()


@runtime_checkable
class HasVictimPolicy(Protocol):
    def victim_policies(self, pod: PodInfo, rest: Amounts) -> list[VictimPolicy] | None:
        """For an admission plugin that has its own ideas of who should make room, in order.

        `rest` is what the members of its gang that are still to be placed request.
        """
