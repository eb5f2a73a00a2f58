"""What follows from a job's pods: its phase, and what its admission still promises it."""

from moorage.api.amounts import beyond
from moorage.api.requests import Amounts
from moorage.api.volcano import COMPLETED, INQUEUE, PENDING, RUNNING, UNKNOWN
from moorage.plugins.volcano.framework.job import Job, Outlook, State


def phase_of(job: Job) -> str:
    """Only the enqueue action takes a job that has no pod placed out of Pending."""
    counts = job.counts
    waiting = counts[State.WAITING] + counts[State.GATED]
    if job.ready >= max(job.min_member, 1):
        return RUNNING if job.size or waiting else COMPLETED
    if counts[State.RUNNING]:
        return UNKNOWN
    if job.phase != PENDING and counts[State.LEAVING]:
        # Pods that are deleted together still reach the watch one by one.
        was_running = job.group is not None and job.group.status.phase == RUNNING
        return RUNNING if job.phase == UNKNOWN and was_running else job.phase
    if job.size:
        return INQUEUE
    if counts[State.FAILED] and not waiting and _has_run(job):
        return COMPLETED
    if job.phase == INQUEUE or (job.phase == COMPLETED and not waiting):
        return job.phase
    return PENDING


def _has_run(job: Job) -> bool:
    """Its owner may have deleted the pods that had not failed."""
    ended = job.succeeded + job.counts[State.FAILED]
    return job.phase in (RUNNING, UNKNOWN) or ended >= job.min_member


def promised_to(job: Job) -> Amounts:
    """Gated pods may wait for ever, so nothing is kept for them.

    Nor is anything for a job that can never fit, or for a part of another API's gang: two such
    gangs could each be promised half of a queue.
    """
    if job.gang != job.key or job.outlook is Outlook.NEVER_FITS:
        return {}
    was_whole = job.phase == RUNNING or (job.phase == UNKNOWN and job.counts[State.LEAVING])
    winding_down = was_whole and job.size < job.min_member
    if not job.min_resources or job.phase in (PENDING, COMPLETED) or winding_down or job.is_foreign:
        return {}
    left = beyond(job.min_resources, job.allocated)
    return beyond(left, job.gated) if job.gated else left


def futile_part(job: Job) -> Amounts:
    """What it requests in vain. A share for that would keep other queues from reclaiming."""
    is_barred = job.outlook is Outlook.NEVER_FITS or (job.refusal and job.refusal.unresolvable)
    return dict(job.requested) if is_barred and not job.size else {}


def elastic_part(job: Job) -> Amounts:
    extra = beyond(job.allocated, job.min_resources)
    return extra if extra.keys() >= job.min_resources.keys() else {}
