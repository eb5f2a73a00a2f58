"""RayClusters. A RayJob or a RayService makes one, and gives it its own annotations."""

from collections.abc import Mapping

from moorage.api.meta import Kind, Model
from moorage.api.owner import Owner, Part, Unit

GROUP_LABEL, REPLICA_LABEL = "ray.io/group", "ray.io/worker-group-replica-name"
HEAD_GROUP = "headgroup"


class WorkerGroup(Model, frozen=True):
    group_name: str = ""
    replicas: int = 0
    min_replicas: int = 0
    max_replicas: int = 2**31 - 1
    num_of_hosts: int = 1
    suspend: bool = False

    @property
    def wanted_replicas(self) -> int:
        if self.suspend:
            return 0
        is_too_few = self.replicas < self.min_replicas
        return max(self.min_replicas if is_too_few else min(self.replicas, self.max_replicas), 0)


class _Spec(Model, frozen=True):
    worker_group_specs: tuple[WorkerGroup, ...] = ()
    enable_in_tree_autoscaling: bool = False


class RayCluster(Owner, frozen=True):
    spec: _Spec = _Spec()

    @property
    def parts(self) -> tuple[Part, ...]:
        head = Part(HEAD_GROUP, 1, 1, leads=True)
        return head, *map(self._part, self.spec.worker_group_specs)

    @property
    def listed_parts(self) -> int:
        return 1 + len(self.spec.worker_group_specs)

    def part_of(self, labels: Mapping[str, str]) -> str:
        return labels.get(GROUP_LABEL, "")

    def _part(self, group: WorkerGroup) -> Part:
        hosts, wanted = max(group.num_of_hosts, 0), group.wanted_replicas
        needed = wanted
        if self.spec.enable_in_tree_autoscaling:
            needed = min(max(group.min_replicas, 0), wanted)
        unit = Unit(hosts, {GROUP_LABEL: group.group_name}, REPLICA_LABEL, {})
        return Part(group.group_name, wanted * hosts, needed * hosts, unit=unit)


RAY_CLUSTER = Kind(
    "ray.io/v1", "RayCluster", "rayclusters", RayCluster, optional=True, may_be_forbidden=True
)
