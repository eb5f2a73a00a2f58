"""Tells the ledger what each pod is to its job."""

import msgspec

from moorage.api.pod import Pod
from moorage.api.pod_group import GROUP_ANNOTATION, GroupKey, job_of
from moorage.api.requests import Amounts
from moorage.api.volcano import is_at_queue_gate
from moorage.engine.cache.shape import GangKey
from moorage.engine.placement.state import EngineState
from moorage.plugins.taint_toleration import Tolerations
from moorage.plugins.volcano.framework.job import State, Task

_ASKING = (State.WAITING, State.BOUND, State.RUNNING)


class Member(msgspec.Struct, frozen=True, gc=False):
    job: GroupKey
    state: State
    requests: Amounts
    gang: GangKey | None = None  # that it is placed with
    tolerations: Tolerations = ()

    @property
    def demand(self) -> tuple[GroupKey, Amounts] | None:
        """What it asks of its job's queue, if it is waiting or placed."""
        return (self.job, self.requests) if self.state in _ASKING else None

    def asks_as(self, other: "Member") -> bool:
        """As it does after it is bound, or starts to run."""
        return self.demand == other.demand and self.tolerations == other.tolerations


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
