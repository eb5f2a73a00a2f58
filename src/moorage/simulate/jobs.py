"""What the Job controller does when a pod of a Job succeeds or is evicted."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from moorage.api.job import JOB, Failures
from moorage.api.pod import Pod
from moorage.engine import PodInfo
from moorage.simulate.answers import JobFailure
from moorage.simulate.findings import Findings
from moorage.simulate.load import Scenario
from moorage.simulate.manifests import Body, Manifest, OwnerKey
from moorage.simulate.names import generated_names
from moorage.simulate.owners import Owners
from moorage.simulate.workloads.job import completions_left


class Job:
    def __init__(self, key: OwnerKey, given: Manifest | None, pods: list[Pod]) -> None:
        namespace, _, name = key
        self.key = f"{namespace}/{name}"
        self.is_given = given is not None
        self.members = {pod.key for pod in pods}  # past ones too
        self._spec: Body = given.spec if given else {}
        status: Body = given.body.get("status", {}) if given else {}
        self._to_come = max(completions_left(given) - len(pods), 0) if given else 0
        self._names = generated_names(f"{name}-")
        self._has_succeeded = bool(status.get("succeeded"))
        self.failures = Failures(self._spec, status)

    @property
    def failure(self) -> JobFailure | None:
        return self.failures.verdict and JobFailure(*self.failures.verdict)

    @property
    def is_stopped(self) -> bool:
        return self.failures.is_stopped

    def note_success(self) -> None:
        self._has_succeeded = True

    def note_eviction(self, pod: Pod, mark: str) -> bool:
        """Returns whether the pod is replaced."""
        # A Job without `completions` is a work queue, which is empty once any pod succeeds.
        is_done = self.is_given and "completions" not in self._spec and self._has_succeeded
        return self.failures.note_eviction(pod, mark) and not is_done

    def next_name(self, namespace: str) -> str | None:
        """The name of the pod that replaces one that has ended, if the Job needs another."""
        if self.is_stopped or not self._to_come:
            return None
        self._to_come -= 1
        name = next(name for name in self._names if f"{namespace}/{name}" not in self.members)
        self.members.add(f"{namespace}/{name}")
        return name


class Jobs:
    def __init__(self, scenario: Scenario, owners: Owners, findings: Findings) -> None:
        self._scenario = scenario
        self._owners = owners
        self._findings = findings
        self._failed: dict[Job, None] = {}
        self._stopping: list[Job] = []

    def of(self, pod: Pod) -> Job | None:
        key = self._owners.of(pod)
        is_member = key and key[1] == JOB.name and not pod.metadata.deletion_timestamp
        return self._jobs[key] if key and is_member else None

    def note_eviction(self, job: Job, pod: Pod, mark: str) -> bool:
        """Returns whether the pod is replaced."""
        was_stopped, is_replaced = job.is_stopped, job.note_eviction(pod, mark)
        if job.failure:
            self._failed[job] = None
            if not job.is_given:
                topic = "Jobs that the input lacks are taken to have the default backoffLimit"
                self._findings.note(topic, job.key)
        if job.is_stopped and not was_stopped:
            self._stopping.append(job)
        return is_replaced

    def expire(self, job: Job) -> None:
        """It has reached its `activeDeadlineSeconds`."""
        job.failures.note_deadline()
        self._failed[job] = None
        self._stopping.append(job)

    def not_replaced(self, pods: Sequence[PodInfo]) -> list[PodInfo]:
        """Those of these pods whose Job would fail if they were evicted."""
        by_job: dict[Job | None, list[PodInfo]] = {}
        for pod in pods:
            by_job.setdefault(self.of(pod.pod), []).append(pod)
        return [
            pod
            for job, own in by_job.items()
            if job and not job.failures.would_replace(each.pod for each in own)
            for pod in own
        ]

    def has_stopped(self, pod: Pod) -> bool:
        return bool(self._failed and (job := self.of(pod)) and job.is_stopped)

    def pods_to_delete(self) -> Iterator[str]:
        """The keys of the pods of the Jobs that have stopped since the last call."""
        while self._stopping:
            yield from sorted(self._stopping.pop().members)

    def failures(self) -> dict[str, JobFailure]:
        return dict(sorted((job.key, job.failure) for job in self._failed if job.failure))

    @cached_property
    def _jobs(self) -> dict[OwnerKey, Job]:
        members: dict[OwnerKey, list[Pod]] = {}
        for pod in self._scenario.pods:
            key = self._owners.of(pod)
            if key and key[1] == JOB.name and not pod.metadata.deletion_timestamp:
                members.setdefault(key, []).append(pod)
        return {key: Job(key, self._owners.given.get(key), pods) for key, pods in members.items()}
