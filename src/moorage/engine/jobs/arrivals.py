"""Holds a job back while its pods are being created, so that they are placed in their order.

An operator sends them all at once, and the watch shows them in any order. Without a wait, the
workers that came first would take the room of a master that outranks them.
"""

from dataclasses import dataclass, field

from moorage.api.pod import Pod
from moorage.api.pod_group import AUTOMATIC_PREFIX, ROLE_ANNOTATION
from moorage.engine.jobs.model import Job


@dataclass(slots=True)
class _Burst:
    first: float
    last: float
    roles: dict[str, int] = field(default_factory=dict)  # how many of each have come


class Arrivals:
    def __init__(self) -> None:
        self.pause = 0.0  # between pods, after which no more are expected; 0 where all come at once
        self._bursts: dict[Job, _Burst] = {}

    def note(self, job: Job, pod: Pod, now: float) -> None:
        """Call this for a new pod that the job already counts as waiting."""
        is_automatic = job.name.partition("/")[2].startswith(AUTOMATIC_PREFIX)  # its pods are alike
        if self.pause and len(job.waiting) == 1 and not job.size and not is_automatic:
            self._bursts[job] = _Burst(now, now)
        if burst := self._bursts.get(job):
            role = pod.metadata.annotations.get(ROLE_ANNOTATION, "")
            burst.last, burst.roles[role] = now, burst.roles.get(role, 0) + 1

    def wait_until(self, job: Job, now: float, longest: float) -> float | None:
        """When to ask again, or None if the job may be attempted."""
        burst = self._bursts.get(job)
        if burst is None:
            return None
        expected = job.group.spec.min_task_member if job.group else {}
        is_short = any(burst.roles.get(role, 0) < max(n, 1) for role, n in expected.items())
        until = min((now if is_short else burst.last) + self.pause, burst.first + longest)
        if until > now:
            return until
        self.forget(job)
        return None

    def forget(self, job: Job) -> None:
        self._bursts.pop(job, None)
