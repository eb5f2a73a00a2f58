"""Pods, with the fields that a replay needs and the scheduler does not."""

from moorage.api.meta import Kind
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


TIMED_POD = Kind(POD.api_version, POD.name, POD.plural, TimedPod)
