"""Dynamic resource allocation: device classes, the slices that list devices, and claims."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from moorage.api.affinity import Toleration
from moorage.api.meta import Kind, Model, Object
from moorage.api.node import Taint
from moorage.api.pod import Pod, PodResourceClaim
from moorage.api.quantity import Quantity, ResourceList
from moorage.api.selectors import NodeSelector

CLAIM_FINALIZER = "resource.kubernetes.io/delete-protection"
EXTENDED_CLAIM_ANNOTATION = "resource.kubernetes.io/extended-resource-claim"
CLASS_RESOURCE_PREFIX = "deviceclass.resource.kubernetes.io/"
OPTIONAL_OPERATIONS = "DRAOptionalNodeOperations"  # a feature that nodes declare
MAX_ALTERNATIVES = 8  # in one `firstAvailable`
MAX_DEVICES = 32  # in one claim
MAX_CONSUMERS = 256  # of one claim
EXACT_COUNT, ALL = "ExactCount", "All"

T = TypeVar("T")
DeviceId = tuple[str, str, str]  # driver, pool and name


class CelSelector(Model, frozen=True):
    expression: str = ""


class DeviceSelector(Model, frozen=True):
    cel: CelSelector | None = None


class DeviceConfig(Model, frozen=True):
    """For the driver. A class's entries have no `requests`, and only an allocation's a `source`."""

    source: str = ""
    requests: tuple[str, ...] = ()
    opaque: dict[str, Any] | None = None


class DeviceClassSpec(Model, frozen=True):
    selectors: tuple[DeviceSelector, ...] = ()
    config: tuple[DeviceConfig, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(Object, frozen=True):
    spec: DeviceClassSpec = DeviceClassSpec()


class DeviceAttribute(Model, frozen=True):
    """Exactly one is set."""

    integer: int | None = msgspec.field(default=None, name="int")
    boolean: bool | None = msgspec.field(default=None, name="bool")
    string: str | None = None
    version: str | None = None
    ints: tuple[int, ...] | None = None
    bools: tuple[bool, ...] | None = None
    strings: tuple[str, ...] | None = None
    versions: tuple[str, ...] | None = None


class CapacityRange(Model, frozen=True):
    min: Quantity = 0
    max: Quantity | None = None
    step: Quantity | None = None


class RequestPolicy(Model, frozen=True):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: CapacityRange | None = None


class DeviceCapacity(Model, frozen=True):
    value: Quantity = 0
    request_policy: RequestPolicy | None = None


class Counter(Model, frozen=True):
    value: Quantity = 0


class CounterSet(Model, frozen=True):
    name: str = ""
    counters: dict[str, Counter] = {}


class CounterConsumption(Model, frozen=True):
    counter_set: str = ""
    counters: dict[str, Counter] = {}
    compatibility_groups: tuple[str, ...] = ()


class Device(Model, frozen=True):
    name: str = ""
    attributes: dict[str, DeviceAttribute] = {}
    capacity: dict[str, DeviceCapacity] = {}
    taints: tuple[Taint, ...] = ()
    consumes_counters: tuple[CounterConsumption, ...] = ()
    allow_multiple_allocations: bool = False
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    # In a slice with `perDeviceNodeSelection`.
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    # 1.37's and 1.36's names for the cpu and memory that it takes of its node.
    node_allocatable_resources: dict[str, Any] = {}
    node_allocatable_resource_mappings: dict[str, Any] = {}


def qualified(entries: Mapping[str, T], driver: str, domain: str, name: str) -> T | None:
    """An attribute or a capacity of a device. Those in the driver's domain may leave it out."""
    entry = entries.get(f"{domain}/{name}")
    return entries.get(name) if entry is None and domain == driver else entry


class ResourcePool(Model, frozen=True):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 0


class SliceSpec(Model, frozen=True):
    driver: str = ""
    pool: ResourcePool = ResourcePool()
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    per_device_node_selection: bool = False
    devices: tuple[Device, ...] = ()
    shared_counters: tuple[CounterSet, ...] = ()
    skip_node_operations: tuple[str, ...] = ()


class ResourceSlice(Object, frozen=True):
    spec: SliceSpec = SliceSpec()


class TaintSelector(Model, frozen=True):
    """All that is set must match."""

    driver: str | None = None
    pool: str | None = None
    device: str | None = None
    # Only 1.34 has these two.
    device_class_name: str | None = None
    selectors: tuple[DeviceSelector, ...] = ()


class TaintRuleSpec(Model, frozen=True):
    device_selector: TaintSelector | None = None
    taint: Taint = Taint()


class DeviceTaintRule(Object, frozen=True):
    spec: TaintRuleSpec = TaintRuleSpec()


class CapacityRequests(Model, frozen=True):
    requests: ResourceList = {}


class ExactRequest(Model, frozen=True):
    """A request's `exactly`, or one of its `firstAvailable`, which alone has a name."""

    name: str = ""
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = EXACT_COUNT
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: CapacityRequests | None = None
    derived_attributes: tuple[dict[str, Any], ...] = ()


class DeviceRequest(Model, frozen=True):
    name: str = ""
    exactly: ExactRequest | None = None
    first_available: tuple[ExactRequest, ...] = ()


class DeviceConstraint(Model, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class DeviceClaim(Model, frozen=True):
    requests: tuple[DeviceRequest, ...] = ()
    constraints: tuple[DeviceConstraint, ...] = ()
    config: tuple[DeviceConfig, ...] = ()


class ClaimSpec(Model, frozen=True):
    devices: DeviceClaim = DeviceClaim()


class AllocatedDevice(Model, frozen=True):
    request: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    share_id: str = msgspec.field(default="", name="shareID")  # empty if it has the whole device
    consumed_capacity: ResourceList = {}
    skip_node_operations: tuple[str, ...] = ()

    @property
    def id(self) -> DeviceId:
        return self.driver, self.pool, self.device


class AllocatedDevices(Model, frozen=True):
    results: tuple[AllocatedDevice, ...] = ()
    config: tuple[DeviceConfig, ...] = ()


class Allocation(Model, frozen=True):
    devices: AllocatedDevices = AllocatedDevices()
    node_selector: NodeSelector | None = None  # None: usable from every node
    allocation_timestamp: str = ""  # set as it is written


class Consumer(Model, frozen=True):
    api_group: str = ""
    resource: str = ""
    name: str = ""
    uid: str = ""


class DeviceCondition(Model, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class DeviceStatus(Model, frozen=True):
    """What the driver reports of one allocated device, or of one share of it."""

    driver: str = ""
    pool: str = ""
    device: str = ""
    share_id: str = msgspec.field(default="", name="shareID")
    conditions: tuple[DeviceCondition, ...] = ()


class ClaimStatus(Model, frozen=True):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()
    devices: tuple[DeviceStatus, ...] = ()


class ResourceClaim(Object, frozen=True):
    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()

    def is_reserved_for(self, uid: str) -> bool:
        return any(consumer.uid == uid for consumer in self.status.reserved_for)


class TemplateSpec(Model, frozen=True):
    spec: ClaimSpec = ClaimSpec()


class ResourceClaimTemplate(Object, frozen=True):
    spec: TemplateSpec = TemplateSpec()


def claim_name(pod: Pod, entry: PodResourceClaim) -> str | None:
    """Empty while it is still to be made from a template; None if the pod needs none."""
    if entry.resource_claim_name:
        return entry.resource_claim_name
    statuses = pod.status.resource_claim_statuses
    return next((each.resource_claim_name for each in statuses if each.name == entry.name), "")


API_VERSION = "resource.k8s.io/v1"
# Volcano 1.9's role has none of these. Pods with claims then wait, and the others do not.
_LATE = {"optional": True, "may_be_forbidden": True}
DEVICE_CLASS = Kind(
    API_VERSION, "DeviceClass", "deviceclasses", DeviceClass, namespaced=False, **_LATE
)
RESOURCE_SLICE = Kind(
    API_VERSION, "ResourceSlice", "resourceslices", ResourceSlice, namespaced=False, **_LATE
)
RESOURCE_CLAIM = Kind(API_VERSION, "ResourceClaim", "resourceclaims", ResourceClaim, **_LATE)
# A server has any of these, or several that show the same rules. All are followed.
TAINT_RULES = tuple(
    Kind(api_version, "DeviceTaintRule", "devicetaintrules", DeviceTaintRule, False, **_LATE)
    for api_version in (API_VERSION, "resource.k8s.io/v1beta2", "resource.k8s.io/v1alpha3")
)
