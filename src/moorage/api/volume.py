"""The volume sources of a pod that bear on where it can run."""

import msgspec

from moorage.api.meta import Model, ObjectMeta
from moorage.api.quantity import ResourceList
from moorage.api.selectors import LabelSelector


class ClaimResources(Model, frozen=True):
    requests: ResourceList = {}


class ClaimSpec(Model, frozen=True):
    access_modes: tuple[str, ...] = ()
    resources: ClaimResources = msgspec.field(default_factory=ClaimResources)
    selector: LabelSelector | None = None
    storage_class_name: str | None = None  # None asks for the default class, "" for none
    volume_attributes_class_name: str = ""
    volume_mode: str = "Filesystem"
    volume_name: str = ""


class ClaimTemplate(Model, frozen=True):
    metadata: ObjectMeta = msgspec.field(default_factory=ObjectMeta)
    spec: ClaimSpec = msgspec.field(default_factory=ClaimSpec)


class ClaimSource(Model, frozen=True):
    claim_name: str = ""


class EphemeralSource(Model, frozen=True):
    volume_claim_template: ClaimTemplate | None = None


class ImageSource(Model, frozen=True):
    reference: str = ""


class HostPath(Model, frozen=True):
    pass


class EmptyDir(Model, frozen=True):
    medium: str = ""


class NumberedDisk(Model, frozen=True):
    volume_id: str = msgspec.field(default="", name="volumeID")


class AzureDisk(Model, frozen=True):
    disk_uri: str = msgspec.field(default="", name="diskURI")


class GceDisk(Model, frozen=True):
    pd_name: str = ""
    read_only: bool = False


class IscsiDisk(Model, frozen=True):
    iqn: str = ""
    read_only: bool = False


class RbdDisk(Model, frozen=True):
    monitors: tuple[str, ...] = ()
    pool: str = "rbd"
    image: str = ""
    read_only: bool = False


class InTreeDisks(Model, frozen=True):
    """Sources that CSI drivers now serve. Pods and PersistentVolumes spell them alike."""

    aws_elastic_block_store: NumberedDisk | None = None
    azure_disk: AzureDisk | None = None
    cinder: NumberedDisk | None = None
    gce_persistent_disk: GceDisk | None = None
    portworx_volume: NumberedDisk | None = None


class Volume(InTreeDisks, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    image: ImageSource | None = None
    iscsi: IscsiDisk | None = None
    rbd: RbdDisk | None = None
    host_path: HostPath | None = None
    empty_dir: EmptyDir | None = None

    @property
    def affects_placement(self) -> bool:
        """False for sources that any node can mount, such as a ConfigMap, a token or an image."""
        if self.host_path or self.empty_dir:
            return False
        return self != Volume(name=self.name, image=self.image)

    @property
    def is_on_node(self) -> bool:
        """Whether it keeps data on the node's own disk."""
        return bool(self.host_path or (self.empty_dir and self.empty_dir.medium != "Memory"))
