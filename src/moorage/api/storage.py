"""Claims, volumes, their classes, and what CSI drivers publish."""

import msgspec

from moorage.api.meta import Kind, Model, Object
from moorage.api.quantity import INT64_MAX, Quantity, QuantityError, ResourceList, value
from moorage.api.selectors import LabelSelector, NodeSelector, NodeSelectorTerm, Requirement
from moorage.api.volume import ClaimSpec, InTreeDisks

BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"


def byte_count(quantity: Quantity) -> int:
    """Saturates, so that it fits a column."""
    try:
        return min(value(quantity), INT64_MAX)
    except QuantityError:  # as in a snapshot that was edited
        return INT64_MAX


class Phase(Model, frozen=True):
    phase: str = ""


class Claim(Object, frozen=True):
    spec: ClaimSpec = msgspec.field(default_factory=ClaimSpec)
    status: Phase = Phase()

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(_BETA_CLASS, self.spec.storage_class_name or "")

    @property
    def size(self) -> int:
        return byte_count(self.spec.resources.requests.get("storage", 0))

    @property
    def is_bound(self) -> bool:
        return bool(self.spec.volume_name) and BIND_COMPLETED in self.metadata.annotations


class ClaimReference(Model, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class CsiSource(Model, frozen=True):
    driver: str = ""
    volume_handle: str = ""


class VolumeNodeAffinity(Model, frozen=True):
    required: NodeSelector | None = None


class PersistentVolumeSpec(InTreeDisks, frozen=True):
    access_modes: tuple[str, ...] = ()
    capacity: ResourceList = {}
    claim_ref: ClaimReference | None = None
    csi: CsiSource | None = None
    node_affinity: VolumeNodeAffinity = VolumeNodeAffinity()
    storage_class_name: str = ""
    volume_attributes_class_name: str = ""
    volume_mode: str = "Filesystem"


class PersistentVolume(Object, frozen=True):
    spec: PersistentVolumeSpec = msgspec.field(default_factory=PersistentVolumeSpec)
    status: Phase = Phase()

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(_BETA_CLASS, self.spec.storage_class_name)

    @property
    def size(self) -> int:
        return byte_count(self.spec.capacity.get("storage", 0))

    @property
    def is_available(self) -> bool:
        unclaimed = self.spec.claim_ref is None and self.status.phase == "Available"
        return unclaimed and not self.metadata.deletion_timestamp

    def is_meant_for(self, claim: Claim) -> bool:
        ref = self.spec.claim_ref
        return ref is not None and ref.key == claim.key and ref.uid in ("", claim.metadata.uid)


class TopologyRequirement(Model, frozen=True):
    key: str = ""
    values: tuple[str, ...] = ()


class TopologyTerm(Model, frozen=True):
    match_label_expressions: tuple[TopologyRequirement, ...] = ()


class StorageClass(Object, frozen=True):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()

    @property
    def waits_for_consumer(self) -> bool:
        return self.volume_binding_mode == "WaitForFirstConsumer"

    @property
    def can_provision(self) -> bool:
        return self.provisioner not in ("", _NO_PROVISIONER)

    @property
    def allowed_nodes(self) -> NodeSelector | None:
        """None for all."""
        terms = tuple(
            NodeSelectorTerm(
                tuple(Requirement(r.key, "In", r.values) for r in term.match_label_expressions)
            )
            for term in self.allowed_topologies
        )
        return NodeSelector(terms) if terms else None


class AttachLimit(Model, frozen=True):
    count: int | None = None


class NodeDriver(Model, frozen=True):
    name: str = ""
    allocatable: AttachLimit = AttachLimit()
    topology_keys: tuple[str, ...] = ()


class CsiNodeSpec(Model, frozen=True):
    drivers: tuple[NodeDriver, ...] = ()


class CsiNode(Object, frozen=True):
    spec: CsiNodeSpec = CsiNodeSpec()


def is_driver_name(provisioner: str) -> bool:
    """No CSIDriver can be named like `kubernetes.io/aws-ebs` or `rancher.io/local-path`."""
    return "/" not in provisioner


class CsiDriverSpec(Model, frozen=True):
    storage_capacity: bool = False
    prevent_pod_scheduling_if_missing: bool = False


class CsiDriver(Object, frozen=True):
    spec: CsiDriverSpec = CsiDriverSpec()


class StorageCapacity(Object, frozen=True):
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None  # None covers no node
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


class AttachmentSource(Model, frozen=True):
    persistent_volume_name: str = ""


class AttachmentSpec(Model, frozen=True):
    node_name: str = ""
    source: AttachmentSource = AttachmentSource()


class VolumeAttachment(Object, frozen=True):
    spec: AttachmentSpec = AttachmentSpec()


_STORAGE = "storage.k8s.io/v1"

CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", Claim)
PERSISTENT_VOLUME = Kind(
    "v1", "PersistentVolume", "persistentvolumes", PersistentVolume, namespaced=False
)
STORAGE_CLASS = Kind(_STORAGE, "StorageClass", "storageclasses", StorageClass, namespaced=False)
CSI_NODE = Kind(_STORAGE, "CSINode", "csinodes", CsiNode, namespaced=False)
CSI_DRIVER = Kind(_STORAGE, "CSIDriver", "csidrivers", CsiDriver, namespaced=False)
STORAGE_CAPACITY = Kind(
    _STORAGE, "CSIStorageCapacity", "csistoragecapacities", StorageCapacity, optional=True
)
# The stock scheduler role may read these only since Kubernetes 1.32.
VOLUME_ATTACHMENT = Kind(
    _STORAGE,
    "VolumeAttachment",
    "volumeattachments",
    VolumeAttachment,
    namespaced=False,
    may_be_forbidden=True,
)
