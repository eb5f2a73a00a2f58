"""Compares the pods that the incumbent evicted for a pod with those that moorage would."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from moorage.engine.cache.arrays import mask_of
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.post_filter import Candidate
from moorage.engine.queue.queued_pod import QueuedPod
from moorage.plugins.preemption.victims import cost
from moorage.shadow.opinions import Opinions, keys_of
from moorage.shadow.records import Comparison, Side


def compare_victims(
    opinions: Opinions, entry: QueuedPod, row: int, victims: Sequence[PodInfo]
) -> Comparison:
    """Call this with the victims back on their node, as they were."""
    state, cluster = opinions.state, opinions.state.cluster
    compared = partial(Comparison, "eviction", entry.pod.key)
    theirs = Side(cluster.names[row], victims=keys_of(victims))
    if gang := opinions.incomplete_gang(entry):
        seats = opinions.seats(gang, evicting=True)
        if isinstance(seats, str):
            return compared("wouldNotEvict", theirs, Side(reason=seats))
        node, chosen = "", opinions.staying(victim for seat in seats for victim in seat.victims)
        if _likeness(victims) <= _likeness(chosen):
            return compared("agree")
        best = opinions.eviction(entry, cluster.usable)
    else:
        fit = state.fit(entry)
        if fit.feasible.any() and not opinions.objection(entry):
            ours = Side(opinions.best_node(entry, fit), reason="it fits without evictions")
            return compared("wouldNotEvict", theirs, ours)
        best = opinions.eviction(entry, cluster.usable)
        if isinstance(best, str):
            return compared("wouldNotEvict", theirs, Side(reason=best))
        node, chosen = best.node, opinions.staying(best.victims)
    if not chosen:
        return compared("wouldNotEvict", theirs, Side(node, reason="room is free or on its way"))
    there = opinions.eviction(entry, mask_of(row, cluster.size) & cluster.usable)
    if (
        isinstance(best, Candidate)
        and isinstance(there, Candidate)
        and cost(there) <= cost(best)
        and _likeness(opinions.staying(there.victims)) == _likeness(victims)
    ):
        return compared("agree")
    return compared("otherVictims", theirs, Side(node, victims=keys_of(chosen)))


def _likeness(pods: Sequence[PodInfo]) -> Counter[object]:
    """One replica is as good a victim as another."""
    return Counter(pod.shape for pod in pods)
