"""Asks the profiles which pods may be evicted for each of a gang's pod sets."""

from collections.abc import Hashable, Iterator
from typing import Any

from moorage.api.meta import Kind
from moorage.engine.framework.victims import Preemptor, Victims
from moorage.engine.placement.planner.planner import Planner
from moorage.engine.placement.planner.pod_sets import PodSet


def victim_sets(planner: Planner, forbidden: set[Kind[Any]]) -> Iterator[dict[PodSet, Victims]]:
    """Ever wider sets to choose from. See `Preemptor` for `forbidden`."""
    alike: dict[Hashable, list[PodSet]] = {}
    for each in planner.pod_sets:
        if not each.error:
            alike.setdefault(_rights(each), []).append(each)
    sources = [(own, _victims_for(own[0], planner, forbidden)) for own in alike.values()]
    victims: dict[PodSet, Victims] = {}
    while wider := [(own, found) for own, source in sources if (found := next(source, None))]:
        victims = victims | {each: found for own, found in wider for each in own}
        yield victims


def _rights(pod_set: PodSet) -> Hashable:
    """Equal for pod sets that may evict the same pods."""
    if pod_set.profile.victim_filters:
        return pod_set
    shape = pod_set.pod.shape
    marks, requests = tuple(shape.annotations.items()), tuple(shape.requests.items())
    return pod_set.profile, shape.priority, shape.spec.preemption_policy, marks, requests


def _victims_for(pod_set: PodSet, planner: Planner, forbidden: set[Kind[Any]]) -> Iterator[Victims]:
    planner.state.cluster.time_limit.check()
    preemptor = Preemptor(pod_set.pod, pod_set.profile, planner.state.may_evict, forbidden)
    quorum, own = planner.quorum.members, set(pod_set.members)
    quorum.remove(next((entry for entry in quorum if entry in own), quorum[-1]))
    for plugin in pod_set.profile.preemptions:
        yield from plugin.victims_for(preemptor, [entry.pod for entry in quorum])
