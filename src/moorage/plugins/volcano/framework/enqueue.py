"""The enqueue action, which takes jobs out of Pending."""

from collections.abc import Hashable

from moorage.api.volcano import INQUEUE, PENDING
from moorage.engine.framework.status import SCHEDULER_ERROR, PodError, Status
from moorage.engine.placement.run_times import unix_time
from moorage.heap import KeyedHeap
from moorage.plugins.volcano.framework.job import Job, JobQueue, Outlook
from moorage.plugins.volcano.framework.tiers import Tiers
from moorage.plugins.volcano.framework.validity import problem_of


class Admissions:
    """Jobs that were refused for the same room are kept together, and only the first is asked."""

    def __init__(self, tiers: Tiers) -> None:
        self._tiers = tiers
        self._jobs = tiers.jobs
        self._singly = dict.fromkeys(tiers.jobs.pending)
        self._alike: dict[Hashable, KeyedHeap[Job]] = {}
        self._likeness: dict[Job, Hashable] = {}  # of each job among those
        self._reserving: dict[Hashable, Job] = {}  # by likeness: the last that was let in for that

    def note(self, job: Job) -> None:
        """Call when a job has changed, or is gone."""
        is_pending = job in self._jobs.pending
        if job in self._likeness and not (is_pending and self._likeness[job] == self._like(job)):
            self._take(job)
        if not is_pending:
            self._singly.pop(job, None)
        elif job not in self._likeness:
            self._singly[job] = None

    def enqueue(self) -> list[Job]:
        """Returns the jobs whose pods have news. A refused job does not block later ones."""
        tiers, by_queue = self._tiers, dict[JobQueue, KeyedHeap[Job]]()
        self._reserving = {key: job for key, job in self._reserving.items() if self._waits(job)}
        for job in [*self._singly, *(alike.first() for alike in self._alike.values())]:
            if job.queue is not None and job.phase == PENDING:
                by_queue.setdefault(job.queue, KeyedHeap()).push(job, tiers.job_rank(job))
        news = []
        for queue in sorted(by_queue, key=tiers.queue_rank):
            in_turn = by_queue[queue]
            while in_turn:
                self._jobs.cluster.time_limit.check()
                likeness = self._likeness.get(job := in_turn.pop())
                if self._consider(job):
                    news.append(job)
                    if alike := self._alike.get(likeness):  # so the next may have news too
                        in_turn.push(alike.first(), alike.first_rank())
        return news

    def _consider(self, job: Job) -> bool:
        """Whether its pods have news."""
        tiers, old = self._tiers, job.refusal
        refusal = refusal_of(job, tiers)
        may_reserve = refusal and is_overdue(job, tiers) and _need(job) not in self._reserving
        if may_reserve and not refusal_of(job, tiers, is_overdue=True):
            self._reserving[_need(job)], refusal = job, None
        if refusal is None:
            self._jobs.admit(job)
            return True
        if refusal != old:
            job.refusal = refusal
            self._jobs.touch(job)
        if tiers.refuses_only_for_room and not refusal.unresolvable and is_unimpeded(job, tiers):
            self._put(job)
        elif job in self._likeness:
            self._take(job)
            self._singly[job] = None
        return old is None or _cause(old) != _cause(refusal)

    def _like(self, job: Job) -> Hashable:
        namespace = job.name.partition("/")[0] if self._tiers.other_quotas else ""
        cause = job.refusal and _cause(job.refusal)
        return _need(job), namespace, bool(job.waiting), job.problem, job.closeness, cause

    def _put(self, job: Job) -> None:
        if job in self._likeness:
            self._take(job)
        self._singly.pop(job, None)
        likeness = self._likeness[job] = self._like(job)
        self._alike.setdefault(likeness, KeyedHeap()).push(job, self._tiers.job_rank(job))

    def _take(self, job: Job) -> None:
        alike = self._alike[likeness := self._likeness.pop(job)]
        alike.discard(job)
        if not alike:
            del self._alike[likeness]

    def _waits(self, job: Job) -> bool:
        is_admitted = self._jobs.jobs.get(job.key) is job and job.phase == INQUEUE
        return is_admitted and not job.size and job.outlook is not Outlook.NEVER_FITS


def impediment(job: Job, tiers: Tiers) -> Status | None:
    """What stops a job whatever the shares are."""
    problem = problem_of(job, tiers.jobs.hierarchy(), tiers.fabric, is_half_bound=job.half_bound)
    return problem or tiers.valid(job)


def is_unimpeded(job: Job, tiers: Tiers) -> bool:
    try:
        return impediment(job, tiers) is None
    except PodError:  # `refusal_of` reports it
        return False


def is_overdue(job: Job, tiers: Tiers) -> bool:
    """It has waited long enough to reserve room. For that it needs pods, and so admission."""
    made = unix_time(job.group.metadata.creation_timestamp) if job.group else None
    wait = tiers.policy.starvation
    return bool(wait) and made is not None and made + wait <= tiers.jobs.cluster.now()


def _need(job: Job) -> Hashable:
    """Of overdue jobs that agree on this, one at a time is admitted so that it can reserve."""
    return job.queue, job.priority, frozenset(job.min_resources.items())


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
