"""Puts a refused pod or gang in the line, if it lacks only room or quota."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from moorage.engine.framework.plugin import GangRules
from moorage.engine.framework.status import Status
from moorage.engine.gangs.demand import Demand
from moorage.engine.gangs.model import Gang
from moorage.engine.placement.planner.pod_sets import pod_sets_of
from moorage.engine.placement.reservations.needs import Need, WaitingJob, need_of, waiting_since
from moorage.engine.placement.state import EngineState
from moorage.engine.queue.queued_pod import QueuedPod


def rules_for_pod(state: EngineState, entry: QueuedPod) -> GangRules | None:
    """For one that is placed alone. A member beyond its gang's minimum only takes idle room."""
    rules, gang = entry.profile.pod_rules, state.gangs.of(entry.pod)
    has_minimum = gang and gang.spec and gang.spec.starts_whole and gang.spec.min_count > 1
    return replace(rules, starvation=0) if rules and has_minimum else rules


def need_of_pod(state: EngineState, entry: QueuedPod, denial: Status | None) -> Need | None:
    """It serves every pod of the shape. Raises `PodError`."""
    if entry.profile.pod_rules is None:
        return None
    pod_sets = pod_sets_of(state, [entry], state.cluster.usable, {})
    # A gang's place in its order changes as it grows, so its pods are not like another's.
    return need_of(state, pod_sets, _alone([entry]), denial, entry.pod.shape.gang)


def pod_as_job(state: EngineState, entry: QueuedPod, need: Need) -> WaitingJob:
    rules = rules_for_pod(state, entry)
    assert rules is not None
    return as_job(state, need, [[entry]], None, lambda: rules, _alone)


def as_job(
    state: EngineState,
    need: Need,
    sets: list[list[QueuedPod]],
    gang: Gang | None,
    rules: Callable[[], GangRules],
    demand: Callable[[Sequence[QueuedPod]], Demand],
) -> WaitingJob:
    """The job as it is in the line already, brought up to date, or else a new one."""
    key = gang.key if gang else sets[0][0].pod.uid
    job: WaitingJob | None = state.queue.line.get(key)
    if job is None:
        since = waiting_since([entry.pod for members in sets for entry in members], gang)
        job = WaitingJob(state, key, state.cluster.now() if since is None else since)
    job.describe(need, sets)
    job.gang, job.rules, job.current_rules, job.demand = gang, rules(), rules, demand
    return job


def _alone(members: Sequence[QueuedPod]) -> Demand:
    return Demand(members[0].pod.key, 1, [members[0].pod])
