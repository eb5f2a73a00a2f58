"""Pods and Jobs, with the fields that a replay needs and the scheduler does not."""

from moorage.api.job import JOB
from moorage.api.meta import Kind, Model, Object
from moorage.api.pod import POD, ContainerState, ContainerStatus, Pod, PodStatus


class _ContainerStatus(ContainerStatus, frozen=True):
    state: ContainerState = ContainerState()


class _PodStatus(PodStatus, frozen=True):
    container_statuses: tuple[_ContainerStatus, ...] = ()
    init_container_statuses: tuple[_ContainerStatus, ...] = ()


class TimedPod(Pod, frozen=True):
    status: _PodStatus = _PodStatus()

    @property
    def finished_at(self) -> str:
        """When its last container ended. Empty if none says."""
        containers = (*self.status.init_container_statuses, *self.status.container_statuses)
        ends = (each.state.terminated for each in containers)
        return max((end.finished_at or "" for end in ends if end), default="")


class _ExitCodes(Model, frozen=True):
    operator: str
    values: tuple[int, ...]


class _ConditionPattern(Model, frozen=True):
    type: str
    status: str = "True"


class _FailureRule(Model, frozen=True):
    action: str
    on_exit_codes: _ExitCodes | None = None
    on_pod_conditions: tuple[_ConditionPattern, ...] = ()


class _FailurePolicy(Model, frozen=True):
    rules: tuple[_FailureRule, ...] = ()


class _JobSpec(Model, frozen=True):
    active_deadline_seconds: int | None = None
    completions: int | None = None
    parallelism: int | None = None
    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    max_failed_indexes: int | None = None
    pod_failure_policy: _FailurePolicy | None = None


class _JobStatus(Model, frozen=True):
    start_time: str = ""
    failed: int = 0


class JobLimits(Object, frozen=True):
    spec: _JobSpec = _JobSpec()
    status: _JobStatus = _JobStatus()


TIMED_POD = Kind(POD.api_version, POD.name, POD.plural, TimedPod)
JOB_LIMITS = Kind(JOB.api_version, JOB.name, JOB.plural, JobLimits)
