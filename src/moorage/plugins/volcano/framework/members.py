"""Tells the ledger what each pod is to its job."""

from functools import partial

from moorage.api.pod import Pod
from moorage.api.pod_group import GROUP_ANNOTATION, job_of
from moorage.api.volcano import is_at_queue_gate
from moorage.engine.placement.state import EngineState
from moorage.plugins.volcano.framework.job import State, Task
from moorage.plugins.volcano.framework.ledger import Member


def member_of(pod: Pod, state: EngineState) -> Member | None:
    """Call this after the tracker has seen the pod."""
    meta, memberships = pod.metadata, state.gangs.memberships_of(pod)
    key = next((each.gang for each in memberships if isinstance(each, Task)), None)
    if key is None:
        named = GROUP_ANNOTATION in meta.annotations
        return Member(job_of(meta), State.FOREIGN, {}) if named else None
    member = partial(Member, key, gang=memberships[0].root, tolerations=pod.spec.tolerations)
    if pod.status.phase == "Succeeded":
        return member(State.SUCCEEDED, {})
    if pod.finished:
        return member(State.FAILED, {})
    if meta.deletion_timestamp:
        return member(State.LEAVING, {})
    if entry := state.queue.entries.get(meta.uid):
        is_gated = pod.spec.scheduling_gates and not is_at_queue_gate(pod)
        return member(State.GATED if is_gated else State.WAITING, entry.pod.shape.requests)
    placed = state.cluster.placed(meta.uid)
    running = State.RUNNING if pod.status.phase == "Running" else State.BOUND
    return member(running, placed.shape.requests if placed else {})
