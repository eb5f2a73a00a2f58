"""Compares the pods that the incumbent evicted for a pod with those that moorage would."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from moorage.engine import Candidate, PodInfo, Proposal
from moorage.engine.engine import Engine
from moorage.plugins.preemption.victims import cost
from moorage.shadow.gangs import incomplete_gang
from moorage.shadow.pods import keys_of, node_of, propose_alone, staying
from moorage.shadow.records import Comparison, Side


def compare_victims(
    engine: Engine, pod: PodInfo, row: int, victims: Sequence[PodInfo]
) -> Comparison:
    """Call this with the victims back on their node, as they were."""
    cluster, compared = engine.cluster, partial(Comparison, "eviction", pod.key)
    theirs = Side(cluster.names[row], victims=keys_of(victims))
    gang = incomplete_gang(engine, pod)
    proposal = engine.propose(gang) if gang else propose_alone(engine, pod)
    if not (proposal.fits or proposal.seats):
        return compared("wouldNotEvict", theirs, Side(reason=_why_no_victims(proposal)))
    node, chosen = "" if gang else node_of(engine, proposal), staying(engine, proposal.victims)
    if proposal.fits and not gang:
        return compared("wouldNotEvict", theirs, Side(node, reason="it fits without evictions"))
    if not chosen:
        return compared("wouldNotEvict", theirs, Side(node, reason="room is free or on its way"))
    if gang and _likeness(victims) <= _likeness(chosen):
        return compared("agree")
    if gang:  # the incumbent may have chosen victims for one member at a time
        proposal = propose_alone(engine, pod)
        if proposal.fits and proposal.fit:  # but that room is needed for other members
            proposal = propose_alone(engine, pod, nodes=~proposal.fit.feasible)
    best, there = _best(proposal), _best(propose_alone(engine, pod, nodes=cluster.mask(row)))
    if (
        best
        and there
        and cost(there) <= cost(best)
        and _likeness(staying(engine, there.victims)) == _likeness(victims)
    ):
        return compared("agree")
    return compared("otherVictims", theirs, Side(node, victims=keys_of(chosen)))


def _best(proposal: Proposal) -> Candidate | None:
    return next(iter(proposal.result.candidates), None) if proposal.result else None


def _why_no_victims(proposal: Proposal) -> str:
    if proposal.result is None:
        return proposal.message
    return proposal.result.message or "no eviction that it may make would help"


def _likeness(pods: Sequence[PodInfo]) -> Counter[object]:
    """One replica is as good a victim as another."""
    return Counter(pod.shape for pod in pods)
