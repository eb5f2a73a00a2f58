"""Whom a pod may evict."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence, Set

from moorage.api.requests import Amounts
from moorage.engine.cache.arrays import Mask
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.framework.plugin import QuotaSource
from moorage.engine.framework.victims import Unit
from moorage.plugins.preemption.victim_index import VictimClass, VictimIndex, class_of


def without_broken_cores(offered: Sequence[Unit], allowed: Sequence[Unit]) -> list[Unit]:
    """A core takes its gang's surplus along, so it may go only if all of that may."""
    kept = {unit.core for unit in set(offered).difference(allowed)}
    return [unit for unit in allowed if unit not in kept]


class VictimPolicy:
    """By default, any pod of lower priority."""

    action = ""  # see `Evict.action`
    by_namespace = False  # whether `covers` reads the class's namespace
    checks_ownership = True  # whether the search must leave out other schedulers' pods
    is_in_a_queue = False  # then the least lost work decides, even where no limit applies
    takes_siblings = False  # whether it may evict members of the pod's own gang
    index: VictimIndex | None = None  # if it sorts pods into classes in its own way
    nomination_priority: int | None = None  # this and the next go into `Grounds`
    needs_entitlement = False
    nodes: Mask | None = None  # if the pod may go only to these by its evictions

    def __init__(self, pod: PodInfo) -> None:
        self.pod = pod

    @property
    def tenants(self) -> Set[str] | None:
        """If given, `covers` accepts no other namespace or queue, and does not tell these apart.

        It is then asked about only one of them, however many there are.
        """
        return None

    def class_of(self, shape: Shape) -> VictimClass:
        return class_of(shape) if self.index is None else self.index.class_of(shape)

    def covers(self, victim_class: VictimClass) -> bool:
        return victim_class.priority < self.pod.shape.priority

    def priority_of(self, victim: PodInfo) -> int:
        """What it counts as when plans are compared. At least that of its class."""
        return self.class_of(victim.shape).priority

    def turn_to(self, member: PodInfo, rest: Amounts) -> None:
        """From now on `limit` is for this member of the gang. Those after it request `rest`."""

    @property
    def is_willing(self) -> bool:
        """Whether the pod may evict by this policy now. Other evictions may change that."""
        return True

    def still_covers(self, victim_class: VictimClass) -> bool:
        """False if evictions since it was made have left such pods nothing to give."""
        return True

    def limit(self, units: Sequence[Unit], at_stake: Collection[str]) -> list[Unit]:
        """Of some possible victims, most important first, those that may all go at once.

        `at_stake` are the resources that the pod lacks, on that node or in a quota.
        """
        return list(units)


class ReclaimingSource(QuotaSource, ABC):
    """Quotas that have their own rules about who should make room."""

    @abstractmethod
    def victim_policies(self, pod: PodInfo, rest: Amounts) -> list[VictimPolicy] | None:
        """The policies to try, in order. None means plain preemption by priority.

        `rest` is what the members of its gang that are still to be placed request.
        """

    @abstractmethod
    def unprotected(self, pod: PodInfo, units: Sequence[Unit]) -> list[Unit]:
        """Of the victims that another plugin would take for the pod, those that may all go.

        The others are within their guarantee, so their replacements would reclaim in turn.
        """
