"""For plugins whose answer about a job changes at a known time."""

from moorage.engine.cache.cluster import Cluster
from moorage.heap import KeyedHeap
from moorage.plugins.volcano.framework.arguments import Arguments
from moorage.plugins.volcano.framework.hooks import JobPlugin
from moorage.plugins.volcano.framework.job import Job


class WithAlarms(JobPlugin):
    def __init__(self, args: Arguments, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._alarms: KeyedHeap[Job] = KeyedHeap()
        self._times: dict[Job, float] = {}

    def wake_by(self, job: Job, time: float) -> None:
        """Give the job another look at this Unix time, unless it is to have one sooner."""
        if job not in self._times or time < self._times[job]:
            self._times[job] = time
            self._alarms.push(job, time)

    def next_alarm(self) -> float | None:
        return self._alarms.first_rank() if self._alarms else None

    def cycle_started(self) -> None:
        while self._alarms and self._alarms.first_rank() <= self.cluster.now():
            job = self._alarms.pop()
            del self._times[job]
            self.handle.wake(job)
            self.jobs.touch(job)

    def job_changed(self, job: Job) -> None:
        if job.group is None and self._times.pop(job, None) is not None:
            self._alarms.discard(job)
