"""The PostFilter stage: what it is told of a pod that fits nowhere, and what it may propose."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from moorage.api.access import scheduler_lacks
from moorage.api.meta import Kind
from moorage.api.requests import Amounts
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.filtering import Filtering
from moorage.engine.framework.fit import Fit
from moorage.engine.framework.plugin import Plugin
from moorage.engine.framework.status import PodError, Status, plugin_failure


@dataclass(frozen=True, slots=True)
class RemainingMembers:
    """In a gang's plan: the members that are still to be placed after this one."""

    pods: Sequence[PodInfo]
    requests: Amounts  # of them all
    memory: dict[Hashable, Any]  # for plugins, from one member of the plan to the next


@dataclass(frozen=True, slots=True)
class FitError:
    fit: Fit
    denial: Status | None  # from the Admit stage; some nodes may then be feasible
    profile: Filtering
    random: random.Random
    may_evict: Callable[[str], bool]  # by the victim's scheduler name
    wants_choice: bool = False  # an extender will review the candidates, so offer several
    remaining_members: RemainingMembers | None = None
    # Plugins add the kinds for want of which they spared a victim.
    forbidden: set[Kind[Any]] = field(default_factory=set)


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
    # Told of the victims once they are chosen. What it returns takes that back.
    on_eviction: Callable[[Sequence[PodInfo]], Callable[[], None]] | None = None
    action: str = ""  # see `Evict.action`
    nomination_priority: int | None = None  # if higher priorities must leave the freed room too
    needs_entitlement: bool = False  # the pod's whole gang must end within its guaranteed share
    gives_up: bool = False  # the pod's nomination is of no use any more
    refusers: frozenset[Plugin] = frozenset()  # filters that would refuse even after evictions
    missing_right: str = ""  # the end of `message`, if it names one


class PostFilter(Plugin, ABC):
    nomination_priority: int | None = None  # of a nomination that an earlier leader made

    @abstractmethod
    def post_filter(self, pod: PodInfo, fit_error: FitError) -> PostFilterResult:
        """Propose something that would help, or say why nothing would. It may be a what-if."""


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
    message, right = ", ".join(result.message for result in refusals if result.message), ""
    if fit_error.forbidden:
        right = f" Pods were spared because {scheduler_lacks(fit_error.forbidden)}."
    return PostFilterResult(
        (message + right).lstrip(),
        missing_right=right,
        gives_up=any(result.gives_up for result in refusals),
        refusers=frozenset().union(*(result.refusers for result in refusals)),
    )
