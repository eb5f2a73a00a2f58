"""A job that has waited for its `sla-waiting-time` is admitted, and may have room nominated."""

import math
from functools import lru_cache

from moorage.api.duration import seconds
from moorage.api.meta import parse_time
from moorage.engine.cache.cluster import Cluster
from moorage.plugins.volcano.framework.alarms import WithAlarms
from moorage.plugins.volcano.framework.arguments import Duration, TierArgs, argument
from moorage.plugins.volcano.framework.hooks import JobEnqueueable, JobOrder, JobPipelined, Vote
from moorage.plugins.volcano.framework.job import Job
from moorage.plugins.volcano.framework.switches import Switches

_WAIT = "sla-waiting-time"
_ANNOTATIONS = (f"volcano.sh/{_WAIT}", _WAIT)

_seconds = lru_cache(maxsize=256)(seconds)


class SlaArgs(TierArgs, frozen=True):
    waiting_time: Duration = argument(_WAIT, "0")


class Sla(WithAlarms, JobOrder, JobEnqueueable, JobPipelined):
    Args = SlaArgs

    def __init__(self, args: SlaArgs, switches: Switches, cluster: Cluster) -> None:
        super().__init__(args, switches, cluster)
        self._usual_wait = seconds(args.waiting_time) or math.inf

    def job_order(self, job: Job) -> float:
        return self._deadline(job)

    def enqueueable(self, job: Job) -> Vote:
        return True if self.pipelined(job) else None

    def pipelined(self, job: Job) -> bool | None:
        return self._deadline(job) <= self.cluster.now() or None

    def job_changed(self, job: Job) -> None:
        super().job_changed(job)
        if self.cluster.now() < (deadline := self._deadline(job)) < math.inf:
            self.wake_by(job, deadline)

    def _deadline(self, job: Job) -> float:
        if job.group is None:
            return math.inf
        meta, wait = job.group.metadata, self._usual_wait
        try:
            if key := next((key for key in _ANNOTATIONS if key in meta.annotations), None):
                wait = _seconds(meta.annotations[key], key) or wait
        except ValueError as error:
            self.handle.notice(f"PodGroup {job.name}: the annotation {error}; it is ignored")
        try:
            return wait if wait == math.inf else parse_time(meta.creation_timestamp) + wait
        except ValueError:  # a simulated group may have no age
            return math.inf
