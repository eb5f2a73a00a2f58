"""What the PostFilter stage is told about a pod that fits nowhere, and what it may propose."""

import random
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from moorage.api.access import scheduler_lacks
from moorage.api.meta import Kind
from moorage.api.requests import Amounts
from moorage.engine.fit import Fit
from moorage.engine.holds import Holds
from moorage.engine.plugin import Denial, Plugin, PodError
from moorage.engine.profile import Profile, plugin_failure
from moorage.engine.shape import PodInfo


@dataclass(frozen=True, slots=True)
class Companions:
    """In a gang's plan: the members that are still to be placed after this one."""

    pods: Sequence[PodInfo]
    requests: Amounts  # of them all
    memory: dict[Hashable, Any]  # for plugins, from one member of the plan to the next


@dataclass(frozen=True, slots=True)
class Failure:
    fit: Fit
    profile: Profile
    holds: Holds
    random: random.Random
    may_evict: Callable[[str], bool]  # by the victim's scheduler name
    keeps_gangs: bool = False  # take a gang's surplus or all of it, never a useless part
    wants_choice: bool = False  # someone will review the candidates, so offer more than the best
    denial: Denial | None = None
    companions: Companions | None = None
    forbidden: set[Kind[Any]] = field(default_factory=set)  # for want of which a victim was spared


@dataclass(frozen=True, slots=True)
class Candidate:
    """A node that would take the pod once these victims, some perhaps elsewhere, are gone."""

    node: str
    victims: tuple[PodInfo, ...]
    budget_violations: int = 0
    priorities: Sequence[int] | None = None  # what the victims count as, if not each its own


@dataclass(frozen=True, slots=True)
class Remedy:
    """With `candidates` or `chores`, the stage ends here; otherwise the next plugin is asked."""

    message: str = ""  # added to the pod's condition
    candidates: tuple[Candidate, ...] = ()  # best first
    chores: tuple[object, ...] = ()  # writes, as data, that may let a later attempt succeed
    allows: Callable[[Sequence[PodInfo]], bool] = lambda _: False  # victims named by others
    # Told of the victims once they are chosen. What it returns takes that back.
    on_eviction: Callable[[Sequence[PodInfo]], Callable[[], None]] | None = None
    hold_level: int | None = None  # if the freed room must be kept from higher priorities too
    needs_entitlement: bool = False  # the pod's whole gang must end within its guaranteed share
    gives_up: bool = False  # the pod's nomination is of no use any more
    refusers: frozenset[Plugin] = frozenset()  # filters that would refuse even after evictions
    missing_right: str = ""  # the end of `message`, if it names one


def find_remedy(pod: PodInfo, failure: Failure) -> Remedy:
    """Run the PostFilter stage."""
    refusals = []
    for plugin in failure.profile.post_filters:
        try:
            remedy: Remedy = plugin.post_filter(pod, failure)
        except PodError:
            raise  # it names the plugin at fault, which this one only asked
        except Exception as error:
            raise plugin_failure("PostFilter", plugin, error) from error
        if remedy.candidates or remedy.chores:
            return remedy
        refusals.append(remedy)
    message, right = ", ".join(remedy.message for remedy in refusals if remedy.message), ""
    if failure.forbidden:
        right = f" Pods were spared because {scheduler_lacks(failure.forbidden)}."
    return Remedy(
        (message + right).lstrip(),
        missing_right=right,
        gives_up=any(remedy.gives_up for remedy in refusals),
        refusers=frozenset().union(*(remedy.refusers for remedy in refusals)),
    )
