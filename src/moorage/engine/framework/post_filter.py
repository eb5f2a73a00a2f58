"""What the PostFilter stage is told about a pod that fits nowhere, and what it may propose."""

import random
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from moorage.api.access import scheduler_lacks
from moorage.api.meta import Kind
from moorage.api.requests import Amounts
from moorage.engine.cache.nominations import Nominations
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.fit import Fit
from moorage.engine.framework.plugin import Plugin, PodError, Status
from moorage.engine.framework.profile import Profile, plugin_failure


@dataclass(frozen=True, slots=True)
class RemainingMembers:
    """In a gang's plan: the members that are still to be placed after this one."""

    pods: Sequence[PodInfo]
    requests: Amounts  # of them all
    memory: dict[Hashable, Any]  # for plugins, from one member of the plan to the next


@dataclass(frozen=True, slots=True)
class FitError:
    fit: Fit
    profile: Profile
    nominations: Nominations
    random: random.Random
    may_evict: Callable[[str], bool]  # by the victim's scheduler name
    keeps_gangs: bool = False  # take a gang's surplus or all of it, never a useless part
    wants_choice: bool = False  # someone will review the candidates, so offer more than the best
    denial: Status | None = None
    remaining_members: RemainingMembers | None = None
    forbidden: set[Kind[Any]] = field(default_factory=set)  # for want of which a victim was spared


@dataclass(frozen=True, slots=True)
class Candidate:
    """A node that would take the pod once these victims, some perhaps elsewhere, are gone."""

    node: str
    victims: tuple[PodInfo, ...]
    budget_violations: int = 0
    priorities: Sequence[int] | None = None  # what the victims count as, if not each its own


@dataclass(frozen=True, slots=True)
class PostFilterResult:
    """With `candidates` or `post_filter_writes`, the stage ends here; otherwise the next plugin is asked."""

    message: str = ""  # added to the pod's condition
    candidates: tuple[Candidate, ...] = ()  # best first
    post_filter_writes: tuple[
        object, ...
    ] = ()  # writes, as data, that may let a later attempt succeed
    allows: Callable[[Sequence[PodInfo]], bool] = lambda _: False  # victims named by others
    # Told of the victims once they are chosen. What it returns takes that back.
    on_eviction: Callable[[Sequence[PodInfo]], Callable[[], None]] | None = None
    nomination_priority: int | None = (
        None  # if the freed room must be kept from higher priorities too
    )
    needs_entitlement: bool = False  # the pod's whole gang must end within its guaranteed share
    gives_up: bool = False  # the pod's nomination is of no use any more
    refusers: frozenset[Plugin] = frozenset()  # filters that would refuse even after evictions
    missing_right: str = ""  # the end of `message`, if it names one


def run_post_filters(pod: PodInfo, fit_error: FitError) -> PostFilterResult:
    """Run the PostFilter stage."""
    refusals = []
    for plugin in fit_error.profile.post_filters:
        try:
            result: PostFilterResult = plugin.post_filter(pod, fit_error)
        except PodError:
            raise  # it names the plugin at fault, which this one only asked
        except Exception as error:
            raise plugin_failure("PostFilter", plugin, error) from error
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
