"""What the Job controller does when a pod of a Job succeeds or is evicted."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from moorage.api.disruption import DISRUPTION_TARGET
from moorage.api.pod import Pod
from moorage.simulate.findings import Findings
from moorage.simulate.kinds import JOB
from moorage.simulate.load import Scenario
from moorage.simulate.manifests import Body, Manifest, OwnerKey
from moorage.simulate.names import generated_names
from moorage.simulate.owners import Owners
from moorage.simulate.whatif.answers import JobFailure
from moorage.simulate.wording import counted
from moorage.simulate.workloads.job import completions_left, count_indexes

DEFAULT_BACKOFF_LIMIT = 6
KILLED = 137  # the exit code of a container that outlasts its grace period

_INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"
_CONDITIONS_WHEN_EVICTED = {
    DISRUPTION_TARGET: "True",
    "PodScheduled": "True",
    "Initialized": "True",
    "Ready": "False",
    "ContainersReady": "False",
}


class Job:
    def __init__(self, key: OwnerKey, given: Manifest | None, pods: list[Pod]) -> None:
        namespace, _, name = key
        self.key = f"{namespace}/{name}"
        self.is_given = given is not None
        self.members = {pod.key for pod in pods}  # past ones too
        self.failure: JobFailure | None = None
        self.is_stopped = False  # one with a failed index has failed, but its others run on
        self._spec: Body = given.spec if given else {}
        status: Body = given.body.get("status", {}) if given else {}
        self._to_come = max(completions_left(given) - len(pods), 0) if given else 0
        self._names = generated_names(f"{name}-")
        self._has_succeeded = bool(status.get("succeeded"))
        self._failures: int = status.get("failed", 0)
        self._failed_indexes = count_indexes(status.get("failedIndexes", ""))
        self._index_failures = Counter({pod.key: _earlier_failures(pod) for pod in pods})

    def note_success(self) -> None:
        self._has_succeeded = True

    def note_eviction(self, pod: Pod) -> bool:
        """Returns whether the pod is replaced."""
        if self.is_stopped:
            return False
        action, is_index_lost = _action_on_eviction(self._spec), False
        if action != "Ignore":
            self._failures += 1
            self._index_failures[pod.key] += 1
            if (limit := self._spec.get("backoffLimitPerIndex")) is not None:
                is_index_lost = action == "FailIndex" or self._index_failures[pod.key] > limit
                self._failed_indexes += is_index_lost
            self._judge(action)
        # A Job without `completions` is a work queue, which is empty once any pod succeeds.
        is_done = self.is_given and "completions" not in self._spec and self._has_succeeded
        return not (self.is_stopped or is_index_lost or is_done)

    def next_name(self, namespace: str) -> str | None:
        """Of the pod that takes the place of one that is over, if the Job needs another."""
        if self.is_stopped or not self._to_come:
            return None
        self._to_come -= 1
        name = next(name for name in self._names if f"{namespace}/{name}" not in self.members)
        self.members.add(f"{namespace}/{name}")
        return name

    def _judge(self, action: str) -> None:
        spec, indexes = self._spec, f"{self._failed_indexes:,} of its indexes failed"
        default = None if "backoffLimitPerIndex" in spec else DEFAULT_BACKOFF_LIMIT
        limit, most_indexes = spec.get("backoffLimit", default), spec.get("maxFailedIndexes")
        if action == "FailJob":
            self._stop("PodFailurePolicy", "its podFailurePolicy fails it on an eviction")
        elif limit is not None and self._failures > limit:
            failures = counted(self._failures, "pod")
            self._stop("BackoffLimitExceeded", f"{failures} failed, and backoffLimit is {limit}")
        elif most_indexes is not None and self._failed_indexes > most_indexes:
            message = f"{indexes}, and maxFailedIndexes is {most_indexes}"
            self._stop("MaxFailedIndexesExceeded", message)
        elif self._failed_indexes:
            self.failure = JobFailure("FailedIndexes", indexes)

    def _stop(self, reason: str, message: str) -> None:
        self.failure, self.is_stopped = JobFailure(reason, message), True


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

    def note_eviction(self, job: Job, pod: Pod) -> bool:
        """Returns whether the pod is replaced."""
        was_stopped, is_replaced = job.is_stopped, job.note_eviction(pod)
        if job.failure:
            self._failed[job] = None
            if not job.is_given:
                topic = "Jobs that the input lacks are taken to have the default backoffLimit"
                self._findings.note(topic, job.key)
        if job.is_stopped and not was_stopped:
            self._stopping.append(job)
        return is_replaced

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


def _action_on_eviction(spec: Body) -> str:
    """The first rule of the `podFailurePolicy` that matches decides."""
    for rule in spec.get("podFailurePolicy", {}).get("rules", ()):
        if codes := rule.get("onExitCodes"):
            matches = (KILLED in codes["values"]) == (codes["operator"] == "In")
        else:
            matches = any(
                _CONDITIONS_WHEN_EVICTED.get(pattern["type"]) == pattern.get("status", "True")
                for pattern in rule.get("onPodConditions", ())
            )
        if matches:
            return str(rule["action"])
    return "Count"


def _earlier_failures(pod: Pod) -> int:
    count = pod.metadata.annotations.get(_INDEX_FAILURES, "")
    return int(count) if count.isdecimal() and len(count) < 10 else 0
