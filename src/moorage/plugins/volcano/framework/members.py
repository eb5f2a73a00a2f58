"""Tells the ledger what each pod is to its job."""

from moorage.api.pod import Pod
from moorage.api.pod_group import GROUP_ANNOTATION, VOLCANO_GROUP, job_of
from moorage.api.volcano import is_at_queue_gate
from moorage.engine.placement.state import EngineState
from moorage.plugins.volcano.framework.job import State
from moorage.plugins.volcano.framework.ledger import Member


def member_of(pod: Pod, work: EngineState) -> Member | None:
    """Call this after the tracker has seen the pod."""
    meta, key = pod.metadata, work.tracker.shapes.gang_of(pod)
    if key is None or key[0] is not VOLCANO_GROUP:
        named = GROUP_ANNOTATION in meta.annotations
        return Member(job_of(meta), State.FOREIGN, {}) if named else None
    if pod.status.phase == "Succeeded":
        return Member(key, State.SUCCEEDED, {})
    if pod.finished:
        return Member(key, State.FAILED, {})
    if meta.deletion_timestamp:
        return Member(key, State.LEAVING, {})
    if entry := work.queue.entries.get(meta.uid):
        is_gated = pod.spec.scheduling_gates and not is_at_queue_gate(pod)
        state = State.GATED if is_gated else State.WAITING
        return Member(key, state, entry.pod.shape.requests)
    placed = work.cluster.placed(meta.uid)
    state = State.RUNNING if pod.status.phase == "Running" else State.BOUND
    return Member(key, state, placed.shape.requests if placed else {})
