"""Quick array estimates about a gang: how many members could fit, and which are hardest."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from moorage.api.limits import too_many_resources
from moorage.api.quantity import INT64_MAX, QuantityError, ResourceList, format_amount
from moorage.api.requests import PODS, allocatable_amounts
from moorage.engine.cache.arrays import Ints, Mask
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.node_selection import node_demand
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.gangs.leaders import is_essential, is_named_as_leader
from moorage.engine.placement.state import EngineState
from moorage.engine.queue.queued_pod import QueuedPod


@dataclass(slots=True)
class PodSet:
    """Members that want the same resources on the same nodes."""

    members: list[QueuedPod]
    nodes: Mask  # those that no other pod's coming or going could open or close to them
    copies: Ints  # at most how many of them each node has room for
    size: float  # the largest share of a node that one takes

    @property
    def room(self) -> int:
        return int(self.copies.sum())


def _likeness(shape: Shape) -> Hashable:
    spec = shape.spec
    return tuple(shape.requests.items()), node_demand(shape), spec.tolerations, spec.scheduler_name


def pod_sets_of(state: EngineState, members: Sequence[QueuedPod]) -> list[PodSet]:
    alike: dict[Hashable, list[QueuedPod]] = {}
    for entry in members:
        alike.setdefault(entry.pod.shape.derived(_likeness), []).append(entry)
    return [_pod_set(state, entries) for entries in alike.values()]


def _pod_set(state: EngineState, members: list[QueuedPod]) -> PodSet:
    cluster, pod, profile = state.cluster, members[0].pod, members[0].profile
    cluster.time_limit.check()
    nodes, needs = cluster.usable, profile.needs(pod)
    with state.nominated_pods.in_force(pod, profile):
        # Claims differ by member.
        has_claims = pod.shape.spec.volumes or pod.shape.spec.resource_claims
        if not (has_claims or any(e.pod.uid in cluster.singled_out for e in members)):
            nodes = profile.lasting_fit(pod, profile.fit(pod, nodes))
        free = {name: cluster.resources[name].free for name, _ in needs}
        copies = copies_that_fit(nodes, needs, free, len(members))
    shares = (size / cluster.resources[name].divisor.max(initial=1) for name, size in needs)
    return PodSet(members, nodes, copies, max(shares, default=0))


def copies_that_fit(
    nodes: Mask, needs: Sequence[tuple[str, int]], room: Mapping[str, Ints], most: int
) -> Ints:
    copies: Ints = nodes * most
    for resource, request in needs:
        fitting = room[resource] // request if request <= INT64_MAX else 0
        np.minimum(copies, np.maximum(fitting, 0), out=copies)
    return copies


def most_that_fit(pod_sets: Sequence[PodSet]) -> int:
    return sum(min(pod_set.room, len(pod_set.members)) for pod_set in pod_sets)


def could_ever_fit(cluster: Cluster, pod_sets: Sequence[PodSet], need: int) -> bool:
    """False if even an empty cluster would be too small."""
    rooms = (min(int(_copies_if_empty(cluster, s).sum()), len(s.members)) for s in pod_sets)
    return sum(rooms) >= need


def _copies_if_empty(cluster: Cluster, pod_set: PodSet) -> Ints:
    needs = pod_set.members[0].profile.needs(pod_set.members[0].pod)
    room = {name: cluster.resources[name].ceiling for name, _ in needs}
    return copies_that_fit(pod_set.nodes, needs, room, len(pod_set.members))


def _dispensability(entry: QueuedPod) -> tuple[bool, bool]:
    return not is_essential(entry.pod), not is_named_as_leader(entry.pod)


def hardest_first(
    pod_sets: Sequence[PodSet], need: int, *, by_size: bool = False
) -> list[QueuedPod]:
    """The `need` members that matter most, hardest first, and then the others in reserve."""
    ease = {}
    for pod_set in pod_sets:
        rank = (0 if by_size else pod_set.room / len(pod_set.members), -pod_set.size)
        ease.update(dict.fromkeys(pod_set.members, rank))
    members = list(ease)
    if len(members) > need:
        sort_key = members[0].profile.queue_sort.sort_key
        members.sort(key=lambda e: (_dispensability(e), sort_key(e.pod), e.errors, ease[e]))
    return sorted(members[:need], key=ease.__getitem__) + members[need:]


def smallest_quorum(pod_sets: Sequence[PodSet], need: int) -> list[QueuedPod]:
    """The same for the `need` members that take least, largest first."""
    size = {entry: pod_set.size for pod_set in pod_sets for entry in pod_set.members}
    members = sorted(size, key=lambda entry: (_dispensability(entry), size[entry]))
    return sorted(members[:need], key=size.__getitem__, reverse=True) + members[need:]


def tightest(pod_sets: Sequence[PodSet]) -> PodSet:
    return min(pod_sets, key=lambda each: each.room / len(each.members))


def why_no_more(state: EngineState, pod_sets: Sequence[PodSet]) -> str:
    """What one more member of the tightest set would be told, with the others in place."""
    pod_set = tightest(pod_sets)
    entry, rows = pod_set.members[0], pod_set.copies.nonzero()[0]
    needs = entry.profile.needs(entry.pod) if len(rows) else []
    taken = [(name, rows, -pod_set.copies[rows] * request) for name, request in needs]
    with state.cluster.resources.supposing(taken):
        return state.fit(entry).message()


def lacking_resources(cluster: Cluster, wanted: ResourceList, placed: Collection[PodInfo]) -> str:
    """How the cluster falls short of `minResources`, counting the gang's own pods as free."""
    if problem := too_many_resources("spec.minResources", len(wanted)):
        return problem
    try:
        amounts = allocatable_amounts(wanted)
    except QuantityError as error:
        return f"spec.minResources cannot be read: {error}"
    amounts.pop(PODS, None)
    for resource, amount in amounts.items():
        free = cluster.resources.free_on(resource, cluster.usable)
        free += cluster.free_devices(resource, cluster.usable)
        free += sum(pod.shape.requests.get(resource, 0) for pod in placed)
        if free < amount:
            have, need = format_amount(resource, free), format_amount(resource, amount)
            return f"its minResources asks for {need} {resource}, and the cluster has {have} free"
    return ""
