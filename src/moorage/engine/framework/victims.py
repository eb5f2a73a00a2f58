"""What a PostFilter tells the planner about the pods that may be evicted for a gang."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

from moorage.api.meta import Kind
from moorage.api.requests import Amounts
from moorage.engine.cache.arrays import Ints, Mask
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.filtering import Filtering

NO_PRIORITY = -(2**32)  # the highest priority among no victims


@dataclass(frozen=True, slots=True)
class Preemptor:
    pod: PodInfo
    profile: Filtering
    may_evict: Callable[[str], bool]  # by the victim's scheduler name
    forbidden: set[Kind[Any]]  # plugins add the kinds for want of which they spared a victim


@dataclass(slots=True, eq=False)
class Unit:
    """Pods that go or stay together: one pod, or the core of a gang on all its nodes."""

    pods: Sequence[PodInfo]
    priority: int
    core: "Unit | None" = None  # for a gang's surplus member, which goes if its core does
    is_core: bool = False


class Grounds(NamedTuple):
    """The rule by which pods are evicted."""

    action: str = ""  # see `Evict.action`
    nomination_priority: int | None = None  # if higher priorities must leave the freed room too
    needs_entitlement: bool = False  # the pod's whole gang must end within its guaranteed share
    # Told of the victims once they are chosen. What it returns takes that back.
    on_eviction: Callable[[Sequence[PodInfo]], Callable[[], None]] | None = None


class Standing(NamedTuple):
    """Of a pod that may be evicted."""

    priority: int  # that it counts as
    budgets: tuple[str, ...]  # the disruption budgets that its eviction would draw on
    kind: Hashable  # `Victims.vote` is likely to treat pods of one kind alike


class Victims(ABC):
    """The pods that may go for members that are alike. Ask for arrays before the plan changes."""

    nodes_compared = 100  # at least, for as long as a cheaper one may follow
    nodes: Mask | None = None  # if the members may have these victims only for seats there

    def searching(self) -> AbstractContextManager[None]:
        """The planner's search runs inside, so that it can be counted and timed."""
        return nullcontext()

    @abstractmethod
    def freeable(self, resource: str) -> Ints:
        """At most how much their eviction would free on each node."""

    @abstractmethod
    def lower_bounds(self, needs: Sequence[tuple[str, int]]) -> tuple[Ints, Ints]:
        """By node: the least that the highest priority, and the number, of victims could be."""

    @abstractmethod
    def standing(self, pod: PodInfo) -> Standing | None:
        """None if it may not be evicted."""

    def has_any(self, member: PodInfo, rest: Amounts) -> bool:
        """False if `vote` would now refuse every pod that is not leaving."""
        return True

    def is_open(self, member: PodInfo, rest: Amounts, victim: PodInfo) -> bool:
        """False if `vote` would now refuse every pod of this one's kind."""
        return True

    @abstractmethod
    def disruptions_allowed(self, budget: str) -> int: ...

    @abstractmethod
    def vote(
        self, member: PodInfo, rest: Amounts, units: Sequence[Unit], at_stake: Collection[str]
    ) -> dict[Unit, Grounds]:
        """Of these units, most important first, those that may all go now for the member.

        `rest` is what the members request that are still to be seated after it. `at_stake` are the
        resources that it lacks, on a node or in a quota.
        """
