"""Picks the nodes on which a gang that does not fit yet holds room."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from moorage.api.quantity import INT64_MAX
from moorage.engine.cache.arrays import Floats, Ints, Mask
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.request_tallies import RequestTallies
from moorage.engine.cache.shape import PodInfo
from moorage.engine.cache.tally import Tally
from moorage.engine.placement.plan import Plan
from moorage.engine.placement.planner.parts import Part
from moorage.engine.placement.planner.planner import Planner
from moorage.engine.placement.state import EngineState
from moorage.engine.queue.queued_pod import QueuedPod

_PERMANENT_OWNERS = ("DaemonSet", "Node")
_LASTING_OWNERS = (*_PERMANENT_OWNERS, "ReplicaSet", "StatefulSet", "ReplicationController")


class _LongLivedPods(Index):
    """What is taken by pods that will never end by themselves, or are not meant to."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.permanent = RequestTallies()
        self.lasting = RequestTallies()

    def account_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        owner = pod.shape.controller
        if owner is None or owner.kind not in _LASTING_OWNERS or pod.shape.terminating:
            return
        self.lasting.add(pod.shape, row, sign)
        if owner.kind in _PERMANENT_OWNERS:
            self.permanent.add(pod.shape, row, sign)


def nodes_to_hold(
    planner: Planner, previous: Mapping[str, str], placed: Sequence[PodInfo]
) -> dict[QueuedPod, str]:
    """Those nearest to having room. Empty if no amount of waiting would seat the gang."""
    state, root, quorum = planner.state, planner.root, planner.quorum
    if root.demand.children:
        return _for_part(planner, root, previous, placed, state.cluster.usable)
    members, need = quorum.members + quorum.others, len(quorum.members)
    choices = (
        _for_members(state, members, need, previous, placed, nodes)
        for nodes in planner.domains_to_wait_in(root, state.cluster.usable)
    )
    return next(filter(None, choices), {})


def _for_part(
    planner: Planner,
    part: Part,
    previous: Mapping[str, str],
    placed: Sequence[PodInfo],
    within: Mask,
) -> dict[QueuedPod, str]:
    """Each of its children that is wanted gets a domain of its own choice, inside the part's."""
    state, cluster = planner.state, planner.state.cluster
    own = [entry for batch in part.own for entry in batch.members[: batch.wanted]]
    children = [child for child in part.children if any(b.wanted for b in child.batches)]
    for nodes in planner.domains_to_wait_in(part, within):
        chosen, siblings, unheld = dict[QueuedPod, str](), list(placed), nodes.copy()
        with Plan(cluster) as plan:
            for child in children:
                # Counting takes the nodes for empty, so it rules out held domains only this way.
                found = _for_part(planner, child, previous, siblings, unheld)
                if not (found := found or _for_part(planner, child, previous, siblings, nodes)):
                    break
                for entry, node in found.items():
                    plan.add(entry.pod, node)
                    siblings.append(entry.pod)
                    unheld[cluster.rows[node]] = False
                chosen |= found
            else:
                rest = _for_members(state, own, len(own), previous, siblings, nodes) if own else {}
                if len(rest) == len(own):
                    return chosen | rest
    return {}


def _for_members(
    state: EngineState,
    members: Sequence[QueuedPod],
    need: int,
    previous: Mapping[str, str],
    placed: Sequence[PodInfo],
    within: Mask,
) -> dict[QueuedPod, str]:
    """Empty if no amount of waiting would seat `need` members."""
    cluster, long_lived = state.cluster, state.cluster.index(_LongLivedPods)
    resources = {name for entry in members for name in entry.pod.shape.requests}
    old = {entry: previous[entry.pod.uid] for entry in members if entry.pod.uid in previous}
    settled = _settled(cluster, old)
    # Members whose held room is free already go first, so that no sibling takes it.
    members = sorted(members, key=lambda entry: entry not in settled)
    for staying, owners in (
        (long_lived.lasting.sums, _LASTING_OWNERS),
        (long_lived.permanent.sums, _PERMANENT_OWNERS),
    ):
        attainable = {
            name: cluster.resources[name].ceiling - staying.get(name, Tally()).dense(cluster.size)
            for name in resources
        }
        for sibling in placed:
            if not (sibling.shape.controller and sibling.shape.controller.kind in owners):
                _take(attainable, sibling, cluster.pod_rows[sibling.uid])
        left = {name: amounts.copy() for name, amounts in attainable.items()}
        chosen = _choose(state, members, need, previous, left, within)
        # Rules between members make the choice depend on their order, so it could swap for ever.
        if len(old) == need and chosen != old:
            is_better = len(chosen) == need and len(_settled(cluster, chosen)) > len(settled)
            if not is_better and _still_do(state, old, attainable, within):
                return old
        if len(chosen) == need:
            return chosen
    return {}


def _still_do(
    state: EngineState, held: Mapping[QueuedPod, str], attainable: dict[str, Ints], within: Mask
) -> bool:
    """Whether the members could go where they hold room, in some order."""
    cluster, left = state.cluster, list(held)
    with Plan(cluster) as plan:
        while left:
            trying, left = left, []
            for entry in trying:
                row = cluster.node_row(held[entry])
                if row is None or _shortfalls(state, entry, attainable, within)[row] == np.inf:
                    left.append(entry)
                else:
                    plan.add(entry.pod, held[entry])
                    _take(attainable, entry.pod, row)
            if len(left) == len(trying):
                return False
    return True


def _choose(
    state: EngineState,
    members: Sequence[QueuedPod],
    need: int,
    previous: Mapping[str, str],
    attainable: dict[str, Ints],
    within: Mask,
) -> dict[QueuedPod, str]:
    cluster, chosen = state.cluster, {}
    with Plan(cluster) as plan:
        for entry in members:
            row = _nearest(state, entry, attainable, within, previous.get(entry.pod.uid, ""))
            if row is not None:
                chosen[entry] = cluster.names[row]
                if len(chosen) == need:
                    break
                plan.add(entry.pod, cluster.names[row])
                _take(attainable, entry.pod, row)
    return chosen


def _settled(cluster: Cluster, held: Mapping[QueuedPod, str]) -> set[QueuedPod]:
    """The members whose room is free."""
    claimed: Counter[tuple[int, str]] = Counter()
    settled = set()
    for entry, node in held.items():
        row = cluster.node_row(node)
        wanted = {(row, name): n for name, n in entry.profile.needs(entry.pod) if row is not None}
        if wanted and all(
            claimed[key] + n <= cluster.resources[key[1]].free.item(key[0])
            for key, n in wanted.items()
        ):
            claimed.update(wanted)
            settled.add(entry)
    return settled


def _take(attainable: dict[str, Ints], pod: PodInfo, row: int) -> None:
    for resource, request in pod.shape.requests.items():
        if resource in attainable:
            attainable[resource][row] = max(attainable[resource].item(row) - request, 0)


def _nearest(
    state: EngineState, entry: QueuedPod, attainable: dict[str, Ints], within: Mask, before: str
) -> int | None:
    shortfall = _shortfalls(state, entry, attainable, within)
    best, old = int(shortfall.argmin()), state.cluster.node_row(before)
    if shortfall[best] == np.inf:
        return None
    # A held node only drains if it stays held, so only room that is free now is worth a move.
    stays = old is not None and shortfall[old] < np.inf
    return old if stays and (shortfall[best] > 0 or shortfall[old] == 0) else best


def _shortfalls(
    state: EngineState, entry: QueuedPod, attainable: dict[str, Ints], within: Mask
) -> Floats:
    """The share of its request that each node lacks; infinite where waiting would not help."""
    cluster, pod, profile = state.cluster, entry.pod, entry.profile
    cluster.time_limit.check()
    shortfall = np.zeros(cluster.size)
    with state.nominated_pods.in_force(pod, profile):
        nodes = profile.fit(pod, within).without(profile.resource_filters.__contains__)
        for resource, request in profile.needs(pod):
            nodes &= attainable[resource] >= request
            size = float(min(request, INT64_MAX))
            np.maximum(shortfall, 1 - cluster.resources[resource].free / size, out=shortfall)
    shortfall[~nodes] = np.inf
    return shortfall
