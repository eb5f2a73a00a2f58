"""A job starts with `minMember` pods or none, and keeps that many. The engine does the placing."""

from collections.abc import Iterable, Sequence

from moorage.plugins.volcano.framework.hooks import (
    JobOrder,
    JobPipelined,
    JobStarving,
    Preemptable,
    Reclaimable,
)
from moorage.plugins.volcano.framework.job import Job, QuotaRequest, Victim


class Gang(JobOrder, JobPipelined, JobStarving, Preemptable, Reclaimable):
    keeps_gangs = True

    def job_order(self, job: Job) -> bool:
        return job.ready >= job.min_member

    def pipelined(self, job: Job) -> bool:
        return False

    def starving(self, job: Job) -> bool:
        gang = self.jobs.gang_of(job)
        if job.gang != job.key and gang.spec and not gang.spec.min_count:
            return job.ready < job.min_member  # another API's group that sets no minimum
        return bool(gang.missing)

    def preemptable(self, request: QuotaRequest, candidates: Sequence[Victim]) -> Iterable[Victim]:
        return [victim for victim in candidates if not (victim.is_core and victim.job.min_member)]

    reclaimable = preemptable

    def forecast(self, *, lower: bool, elastic: bool) -> bool | None:
        return None if elastic else False
