"""Tells the ledger what each pod is to its job."""

from moorage.api.pod import Pod
from moorage.api.pod_group import GROUP_ANNOTATION, job_of
from moorage.api.requests import Amounts
from moorage.api.volcano import is_at_queue_gate
from moorage.engine.placement.state import EngineState
from moorage.plugins.volcano.framework.job import State, Task
from moorage.plugins.volcano.framework.ledger import Member


def member_of(pod: Pod, state: EngineState) -> Member | None:
    """Call this after the tracker has seen the pod."""
    meta, memberships = pod.metadata, state.gangs.memberships_of(pod)
    for each in memberships:
        if isinstance(each, Task):
            pod_state, requests = _state_and_requests(pod, state)
            return Member(each.gang, pod_state, requests, memberships[0].root, pod.spec.tolerations)
    return Member(job_of(meta), State.FOREIGN, {}) if GROUP_ANNOTATION in meta.annotations else None


def _state_and_requests(pod: Pod, state: EngineState) -> tuple[State, Amounts]:
    meta = pod.metadata
    if pod.status.phase == "Succeeded":
        return State.SUCCEEDED, {}
    if pod.finished:
        return State.FAILED, {}
    if meta.deletion_timestamp:
        return State.LEAVING, {}
    if entry := state.queue.entries.get(meta.uid):
        is_gated = pod.spec.scheduling_gates and not is_at_queue_gate(pod)
        return State.GATED if is_gated else State.WAITING, entry.pod.shape.requests
    placed = state.cluster.placed(meta.uid)
    running = State.RUNNING if pod.status.phase == "Running" else State.BOUND
    return running, placed.shape.requests if placed else {}
