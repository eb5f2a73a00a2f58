"""Each node's two companions, which have its name: CustomNodeResource and CustomNodeConfig."""

from moorage.api.meta import Kind, Model, Object
from moorage.api.quantity import ResourceList

_UNSCHEDULABLE = "node.kubernetes.io/unschedulable"


class QosTaint(Model, frozen=True):
    """A taint on a CNR. Before Katalyst 0.5.16 it had no level, and its effect named one."""

    key: str = ""
    effect: str = ""
    qos_level: str = ""

    @property
    def repels_reclaimed(self) -> bool:
        return self.effect == OLD_NO_RECLAIMED.effect or (
            self.qos_level == NO_RECLAIMED.qos_level and self.effect in ("NoSchedule", "NoExecute")
        )


NO_RECLAIMED = QosTaint(_UNSCHEDULABLE, "NoSchedule", "reclaimed_cores")
OLD_NO_RECLAIMED = QosTaint(_UNSCHEDULABLE, "NoScheduleForReclaimedTasks")


class Allocation(Model, frozen=True):
    consumer: str = ""  # namespace/name/uid
    requests: ResourceList = {}


class ZoneResources(Model, frozen=True):
    allocatable: ResourceList = {}


class TopologyZone(Model, frozen=True):
    type: str = ""
    resources: ZoneResources | None = None
    allocations: tuple[Allocation, ...] = ()
    children: tuple["TopologyZone", ...] = ()


class CustomNodeResourceSpec(Model, frozen=True):
    taints: tuple[QosTaint, ...] = ()


class NodeCondition(Model, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class CustomNodeResourceStatus(Model, frozen=True):
    conditions: tuple[NodeCondition, ...] = ()
    topology_zone: tuple[TopologyZone, ...] = ()


class CustomNodeResource(Object, frozen=True):
    spec: CustomNodeResourceSpec = CustomNodeResourceSpec()
    status: CustomNodeResourceStatus = CustomNodeResourceStatus()


class ConfigType(Model, frozen=True, order=True, omit_defaults=False):
    """The CRD requires every field of this and of `TargetConfig`, so empty ones are encoded too."""

    group: str = ""
    version: str = ""
    resource: str = ""


class TargetConfig(Model, frozen=True, order=True, omit_defaults=False):
    config_type: ConfigType = ConfigType()
    config_namespace: str = ""
    config_name: str = ""
    hash: str = ""


class CustomNodeConfigStatus(Model, frozen=True):
    katalyst_custom_config_list: tuple[TargetConfig, ...] = ()
    service_profile_config_list: tuple[TargetConfig, ...] = ()


class CustomNodeConfig(Object, frozen=True):
    status: CustomNodeConfigStatus = CustomNodeConfigStatus()


CNR = Kind(
    "node.katalyst.kubewharf.io/v1alpha1",
    "CustomNodeResource",
    "customnoderesources",
    CustomNodeResource,
    namespaced=False,
    optional=True,
    may_be_forbidden=True,
)
CNC = Kind(
    "config.katalyst.kubewharf.io/v1alpha1",
    "CustomNodeConfig",
    "customnodeconfigs",
    CustomNodeConfig,
    namespaced=False,
    optional=True,
    may_be_forbidden=True,
)
