"""For plugins whose answer about a job changes at a known time."""

from moorage.engine.cache.cluster import Cluster
from moorage.heap import KeyedHeap
from moorage.plugins.volcano.framework.arguments import TierArgs
from moorage.plugins.volcano.framework.hooks import CycleStart, JobWatcher
from moorage.plugins.volcano.framework.job import Job
from moorage.plugins.volcano.framework.switches import Switches


class WithAlarms(CycleStart, JobWatcher):
    def __init__(self, args: TierArgs, switches: Switches, cluster: Cluster) -> None:
        super().__init__(args, switches, cluster)
        self._alarms: KeyedHeap[Job] = KeyedHeap()
        self._times: dict[Job, float] = {}

    def wake_by(self, job: Job, time: float) -> None:
        """Retry the job at this Unix time, unless it is already to be retried sooner."""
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
