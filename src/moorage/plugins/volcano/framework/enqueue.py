"""The enqueue action, which takes jobs out of Pending."""

from moorage.api.volcano import PENDING
from moorage.engine.framework.status import SCHEDULER_ERROR, PodError, Status
from moorage.plugins.volcano.framework.job import Job, JobQueue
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
        for job in sorted(by_queue[queue], key=tiers.job_rank):
            jobs.cluster.time_limit.check()
            old, refusal = job.refusal, refusal_of(job, tiers)
            if refusal is None:
                jobs.admit(job)
            elif refusal != old:
                job.refusal = refusal
                jobs.touch(job)
            if refusal is None or old is None or _cause(old) != _cause(refusal):
                news.append(job)
    return news


def refusal_of(job: Job, tiers: Tiers) -> Status | None:
    try:
        refusal = impediment(job, tiers)
        states_needs = job.group is not None and job.group.spec.min_resources
        if refusal is None and states_needs and "enqueue" in tiers.policy.actions:
            refusal = tiers.enqueue_refusal(job)
    except PodError as error:
        return Status(SCHEDULER_ERROR, str(error))
    return refusal


def _cause(refusal: Status) -> tuple[str, str]:
    """Without the figures, which follow a colon."""
    return refusal.reason, refusal.message.partition(":")[0]
