"""The PostFilter stage: what it is told of a pod that fits nowhere, and what it may propose."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from moorage.api.access import scheduler_lacks
from moorage.api.meta import Kind
from moorage.engine.cache.events import ClusterEvents
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.fit import Fit
from moorage.engine.framework.moves import Destinations, Movable, Reach
from moorage.engine.framework.plugin import Plugin
from moorage.engine.framework.status import PodError, Status, plugin_failure
from moorage.engine.framework.victims import Grounds, Preemptor, Victims


@dataclass(frozen=True, slots=True)
class FitError:
    preemptor: Preemptor
    fit: Fit
    denial: Status | None  # from the Admit stage; some nodes may then be feasible
    random: random.Random
    wants_choice: bool = False  # an extender will review the candidates, so offer several
    # The planner, for a plugin that would have victims chosen over the whole cluster.
    plan: "Callable[[Victims], Candidate | None] | None" = None


@dataclass(frozen=True, slots=True)
class Candidate:
    """A node that would take the pod once these victims, some perhaps elsewhere, are gone."""

    node: str
    victims: tuple[PodInfo, ...]
    budget_violations: int = 0
    priorities: Sequence[int] | None = None  # what the victims count as, if not each its own


@dataclass(frozen=True, slots=True)
class PostFilterResult:
    """With candidates or writes the stage ends here. Otherwise the next plugin is asked."""

    message: str = ""  # added to the pod's condition
    candidates: tuple[Candidate, ...] = ()  # best first
    post_filter_writes: tuple[object, ...] = ()  # as data; they may let a later attempt succeed
    allows: Callable[[Sequence[PodInfo]], bool] = lambda _: False  # victims named by others
    grounds: Grounds = field(default_factory=Grounds)
    gives_up: bool = False  # the pod's nomination is of no use any more
    refusers: frozenset[Plugin] = frozenset()  # filters that would refuse even after evictions


class PostFilter(Plugin, ABC):
    nomination_priority: int | None = None  # of a nomination that an earlier leader made

    @abstractmethod
    def post_filter(self, pod: PodInfo, fit_error: FitError) -> PostFilterResult:
        """Propose something that would help, or say why nothing would. It may be a what-if."""


class Preemption(PostFilter, ABC):
    @abstractmethod
    def might_evict(self, pod: PodInfo, events: ClusterEvents, *, may_reclaim: bool) -> bool:
        """False if a pod that it could not help before these events has no victim now either.

        `may_reclaim` is what the `might_reclaim` of its quotas says.
        """

    @abstractmethod
    def victims_for(self, preemptor: Preemptor, others: Sequence[PodInfo]) -> Iterable[Victims]:
        """For a member and the `others` that start with it: ever wider sets to choose from."""

    @abstractmethod
    def movable(
        self,
        preemptors: Sequence[Preemptor],
        others: Sequence[PodInfo],
        destinations: Destinations,
        reach: Reach,
    ) -> Movable | None:
        """The pods that may move for a gang, given a member of each kind. None if none may.

        `others` start with the first of those.
        """

    @abstractmethod
    def might_move(self, needs: Sequence[tuple[str, int]], count: int) -> bool:
        """False if so many such pods would not fit even without all that are cheap to move."""


def missing_right(forbidden: Collection[Kind[Any]]) -> str:
    """The end of a message, if victims were spared for want of a right."""
    return f" Pods were spared because {scheduler_lacks(forbidden)}." if forbidden else ""


def run_post_filters(
    plugins: Sequence[PostFilter], pod: PodInfo, fit_error: FitError
) -> PostFilterResult:
    refusals = []
    for plugin in plugins:
        try:
            result = plugin.post_filter(pod, fit_error)
        except PodError:
            raise  # it names the plugin at fault, which this one only asked
        except Exception as error:
            raise plugin_failure("PostFilter", plugin.name, error) from error
        if result.candidates or result.post_filter_writes:
            return result
        refusals.append(result)
    message = ", ".join(result.message for result in refusals if result.message)
    return PostFilterResult(
        (message + missing_right(fit_error.preemptor.forbidden)).lstrip(),
        gives_up=any(result.gives_up for result in refusals),
        refusers=frozenset().union(*(result.refusers for result in refusals)),
    )
