"""How a pod is told that a job's rules evict it: in Volcano's words."""

from typing import NamedTuple

from moorage.api.pod_group import PodGroup
from moorage.engine.cache.shape import PodInfo
from moorage.engine.decisions import GangOverdue, Rejection, ResizePreemption, Shuffle
from moorage.engine.engine import Engine

EVICT = "Evict"

Cause = Rejection | GangOverdue | Shuffle | ResizePreemption  # of one pod's eviction


class Eviction(NamedTuple):
    cause: str  # preempt, reclaim, shuffle or evict
    profile: str
    group: PodGroup | None  # the victim's

    @property
    def message(self) -> str:
        return f"Pod is evicted, because of {self.cause}"


def eviction_of(victim: PodInfo, decision: Cause, engine: Engine) -> Eviction | None:
    """None if the decision is not a job's."""
    if engine.cycles is None or not decision.profile.of_jobs:
        return None
    jobs, cause = engine.cycles.jobs, "evict"
    job = jobs.of(victim)
    if isinstance(decision, Rejection):
        claimant = jobs.of(decision.pod)
        cause = "reclaim" if job and claimant and job.queue is not claimant.queue else "preempt"
    elif isinstance(decision, Shuffle) and decision.action == "shuffle":
        cause = "shuffle"
    return Eviction(cause, decision.profile.name, job.group if job else None)
