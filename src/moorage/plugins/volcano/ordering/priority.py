"""Higher priorities go first, and may preempt lower ones."""

from collections.abc import Iterable, Sequence

from moorage.api.volcano import TASK_PRIORITY
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.plugins.volcano.framework.hooks import JobOrder, JobStarving, Preemptable, TaskOrder
from moorage.plugins.volcano.framework.job import Job, QuotaRequest, Victim


def task_priority(shape: Shape) -> int:
    text = shape.annotations.get(TASK_PRIORITY, "")
    is_number = text.isascii() and text.removeprefix("-").isdecimal() and len(text) < 12
    return int(text) if is_number else shape.priority


def outranks(request: QuotaRequest, victim: Victim) -> bool:
    if victim.job is not request.job:
        return victim.job.priority < request.job.priority
    own = task_priority(request.pods[0].shape)
    return all(task_priority(pod.shape) < own for pod in victim.pods)


class Priority(JobOrder, TaskOrder, JobStarving, Preemptable):
    def job_order(self, job: Job) -> int:
        return -job.priority

    def task_order(self, pod: PodInfo) -> int:
        return -pod.shape.derived(task_priority)

    def starving(self, job: Job) -> bool:
        return bool(job.waiting)

    def preemptable(self, request: QuotaRequest, candidates: Sequence[Victim]) -> Iterable[Victim]:
        return [victim for victim in candidates if outranks(request, victim)]

    def forecast(self, *, lower: bool, elastic: bool) -> bool:
        return lower
