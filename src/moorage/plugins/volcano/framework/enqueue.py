"""The enqueue action, which takes jobs out of Pending."""

from collections.abc import Hashable

from moorage.api.volcano import INQUEUE, PENDING
from moorage.engine.framework.status import SCHEDULER_ERROR, PodError, Status
from moorage.engine.placement.run_times import unix_time
from moorage.plugins.volcano.framework.job import Job, JobQueue, Outlook
from moorage.plugins.volcano.framework.ledger import Jobs
from moorage.plugins.volcano.framework.tiers import Tiers
from moorage.plugins.volcano.framework.validity import problem_of


def impediment(job: Job, tiers: Tiers) -> Status | None:
    """What stops a job whatever the shares are."""
    problem = problem_of(job, tiers.jobs.hierarchy(), tiers.fabric, is_half_bound=job.half_bound)
    return problem or tiers.valid(job)


def enqueue(jobs: Jobs, tiers: Tiers) -> list[Job]:
    """Returns the jobs whose pods have news. A refused job does not block later ones."""
    by_queue: dict[JobQueue, list[Job]] = {}
    for job in jobs.pending:
        if job.queue is not None and job.phase == PENDING:
            by_queue.setdefault(job.queue, []).append(job)
    news = []
    for queue in sorted(by_queue, key=tiers.queue_rank):
        reserving: set[Hashable] | None = None
        for job in sorted(by_queue[queue], key=tiers.job_rank):
            jobs.cluster.time_limit.check()
            old, refusal = job.refusal, refusal_of(job, tiers)
            if refusal and not refusal.unresolvable and is_overdue(job, tiers):
                if reserving is None:
                    reserving = {_need(each) for each in queue.jobs if _may_reserve(each, tiers)}
                if _need(job) not in reserving and not refusal_of(job, tiers, is_overdue=True):
                    refusal = None
                    reserving.add(_need(job))
            if refusal is None:
                jobs.admit(job)
            elif refusal != old:
                job.refusal = refusal
                jobs.touch(job)
            if refusal is None or old is None or _cause(old) != _cause(refusal):
                news.append(job)
    return news


def is_overdue(job: Job, tiers: Tiers) -> bool:
    """It has waited long enough to reserve room. For that it needs pods, and so admission."""
    made = unix_time(job.group.metadata.creation_timestamp) if job.group else None
    wait = tiers.policy.starvation
    return bool(wait) and made is not None and made + wait <= tiers.jobs.cluster.now()


def _may_reserve(job: Job, tiers: Tiers) -> bool:
    is_waiting = job.phase == INQUEUE and not job.size and job.outlook is not Outlook.NEVER_FITS
    return is_waiting and is_overdue(job, tiers)


def _need(job: Job) -> Hashable:
    """Of jobs that agree on this, one at a time is admitted to reserve."""
    return job.priority, frozenset(job.min_resources.items())


def refusal_of(job: Job, tiers: Tiers, *, is_overdue: bool = False) -> Status | None:
    try:
        refusal = impediment(job, tiers)
        states_needs = job.group is not None and job.group.spec.min_resources
        if refusal is None and states_needs and "enqueue" in tiers.policy.actions:
            refusal = tiers.enqueue_refusal(job, is_overdue=is_overdue)
    except PodError as error:
        return Status(SCHEDULER_ERROR, str(error))
    return refusal


def _cause(refusal: Status) -> tuple[str, str]:
    """Without the figures, which follow a colon."""
    return refusal.reason, refusal.message.partition(":")[0]
