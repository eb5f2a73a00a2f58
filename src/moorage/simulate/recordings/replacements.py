"""Finds the pod that was made in place of a preempted one.

The preemption was the recorded scheduler's choice, and a replay makes its own, so both are one pod.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping

from moorage.simulate.lifecycle import is_made_again
from moorage.simulate.recordings.log import ObjectLog, PodLog
from moorage.simulate.recordings.namesakes import References

_COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
_RESTART_SECONDS = 300.0  # from a victim's end, for its controller to stop the rest of its gang


def find_replacements(pods: Mapping[PodLog, References]) -> dict[PodLog, PodLog]:
    """By victim. `pods` are in order of arrival."""
    victims, found = _victims(pods), dict[PodLog, PodLog]()

    def match(likeness: Callable[[PodLog], Hashable]) -> None:
        def slot(own: PodLog) -> Hashable:
            owner = own.pod.metadata.controller
            return owner and owner.uid, *pods[own].groups, likeness(own)

        waiting: dict[Hashable, deque[PodLog]] = defaultdict(deque)
        for victim in sorted(victims.keys() - found.keys(), key=lambda v: (victims[v], v.line)):
            waiting[slot(victim)].append(victim)
        taken = set(found.values())
        for own in pods if waiting else ():
            if not own.at_start and own not in taken and (queue := waiting.get(slot(own))):
                first = queue[0]
                if victims[first] <= own.arrived and first.arrived < own.arrived:
                    found[queue.popleft()] = own

    match(lambda own: own.pod.metadata.name)
    match(_role)
    return found


def _role(own: PodLog) -> Hashable:
    spec = own.pod.spec
    shape = repr((spec.containers, spec.affinity, spec.node_selector))
    return shape, own.pod.metadata.labels.get(_COMPLETION_INDEX)


def _victims(pods: Mapping[PodLog, References]) -> dict[PodLog, float]:
    """When each was preempted, or else the member of its gang that it was stopped for."""
    victims: dict[PodLog, float] = {}
    broken: dict[ObjectLog, list[tuple[float, float]]] = defaultdict(list)
    stopped = [
        (own, own.ended)
        for own in pods
        if own.ended is not None and not own.succeeded and is_made_again(own.pod)
    ]
    for own, ended in stopped:
        if own.preempted is not None:
            victims[own] = own.preempted
            for group in filter(_is_gang, pods[own].groups):
                broken[group].append((own.preempted, ended + _RESTART_SECONDS))
    for own, ended in stopped:
        for since, until in (span for group in pods[own].groups for span in broken.get(group, ())):
            if own.arrived < since <= ended <= until:
                victims.setdefault(own, since)
    return victims


def _is_gang(group: ObjectLog) -> bool:
    spec = group.states[0].item.spec
    return bool(spec.min_member > 1 if hasattr(spec, "min_member") else spec.scheduling_policy.gang)
