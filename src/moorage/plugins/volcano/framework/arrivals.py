"""Waits while a job's pods are being created, so that they are placed in their order.

An operator sends them all at once, and the watch shows them in any order. Without a wait, the
workers that came first would take the room of a master that outranks them. Other jobs wait too,
or those of a lower priority would take that room.
"""

from collections import Counter
from typing import NamedTuple

from moorage.api.pod_group import AUTOMATIC_PREFIX
from moorage.engine.cache.cluster import Cluster
from moorage.plugins.volcano.framework.job import Job

_LONGEST_WAIT = 1.0  # seconds; Volcano's pods wait as long for its next cycle


class _Burst(NamedTuple):
    first: float
    last: float


class Arrivals:
    def __init__(self, cluster: Cluster) -> None:
        self.pause = 0.0  # between pods, after which no more are expected; 0 where all come at once
        self.next_review: float | None = None
        self.holds_all = False
        self._cluster = cluster
        self._bursts: dict[Job, _Burst] = {}
        self._since: float | None = None  # from when all jobs have waited

    def note(self, job: Job, now: float, *, may_be_first: bool) -> None:
        """One of its pods was created, or has lost its last gate."""
        if burst := self._bursts.get(job):
            self._bursts[job] = _Burst(burst.first, now)
        elif self.pause and may_be_first and not job.size and not _is_of_alike_pods(job):
            self._bursts[job] = _Burst(now, now)
            self.next_review = self.next_review or now + self.pause

    def review(self, now: float) -> None:
        """Call this as a cycle starts, before `holds`."""
        ends = {job: self._end_of(job, burst, now) for job, burst in self._bursts.items()}
        self._bursts = {job: self._bursts[job] for job, end in ends.items() if end > now}
        since = now if self._since is None else self._since
        self.holds_all = bool(self._bursts) and now < since + _LONGEST_WAIT
        self._since = since if self.holds_all else None
        due = [ends[job] for job in self._bursts] + [since + _LONGEST_WAIT] * self.holds_all
        self.next_review = min(due, default=None)

    def holds(self, job: Job) -> bool:
        return self.holds_all or job in self._bursts

    def _end_of(self, job: Job, burst: _Burst, now: float) -> float:
        end = burst.last + self.pause
        if end <= now and self._lacks_a_role(job):
            end = now + self.pause
        return min(end, burst.first + _LONGEST_WAIT)

    def _lacks_a_role(self, job: Job) -> bool:
        entries = filter(None, map(self._cluster.waiting.get, job.waiting))
        present = Counter(entry.pod.shape.part for entry in entries)
        expected = job.group.spec.min_task_member if job.group else {}
        return any(present[role] < count for role, count in expected.items())


def _is_of_alike_pods(job: Job) -> bool:
    return job.name.partition("/")[2].startswith(AUTOMATIC_PREFIX)
