"""CSI migration: how an in-tree volume appears to the CSI driver that replaced its plugin."""

from typing import NamedTuple

from msgspec.structs import replace

from moorage.api.node import ZONE_LABEL
from moorage.api.selectors import NodeSelector, Requirement
from moorage.api.storage import CsiNode
from moorage.api.volume import InTreeDisks

REGION_LABEL = "topology.kubernetes.io/region"
BETA_ZONE_LABEL = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION_LABEL = "failure-domain.beta.kubernetes.io/region"
_MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"


class Migration(NamedTuple):
    plugin: str
    driver: str
    zone_label: str = ""  # the driver's own, if node affinities are rewritten to use it


_EBS = Migration("kubernetes.io/aws-ebs", "ebs.csi.aws.com", "topology.ebs.csi.aws.com/zone")
_GCE = Migration("kubernetes.io/gce-pd", "pd.csi.storage.gke.io", "topology.gke.io/zone")
_CINDER = Migration(
    "kubernetes.io/cinder", "cinder.csi.openstack.org", "topology.cinder.csi.openstack.org/zone"
)
_AZURE = Migration("kubernetes.io/azure-disk", "disk.csi.azure.com")
_PORTWORX = Migration("kubernetes.io/portworx-volume", "pxd.portworx.com")
_DRIVERS = {each.plugin: each.driver for each in (_EBS, _GCE, _CINDER, _AZURE, _PORTWORX)}


def driver_of(provisioner: str) -> str:
    return _DRIVERS.get(provisioner, provisioner)


def migrated(source: InTreeDisks) -> tuple[Migration, str] | None:
    """The migration that covers a source, and the disk's handle."""
    if source.aws_elastic_block_store:  # also written as aws://zone/id
        return _EBS, source.aws_elastic_block_store.volume_id.rpartition("/")[2]
    if source.gce_persistent_disk:
        return _GCE, source.gce_persistent_disk.pd_name
    if source.cinder:
        return _CINDER, source.cinder.volume_id
    if source.azure_disk:
        return _AZURE, source.azure_disk.disk_uri
    if source.portworx_volume:
        return _PORTWORX, source.portworx_volume.volume_id
    return None


def migrated_plugins(node: CsiNode) -> set[str]:
    return set(node.metadata.annotations.get(_MIGRATED_PLUGINS, "").split(",")) - {""}


def in_driver_labels(affinity: NodeSelector, migration: Migration) -> NodeSelector:
    renamed = {
        ZONE_LABEL: migration.zone_label,
        BETA_ZONE_LABEL: migration.zone_label,
        BETA_REGION_LABEL: REGION_LABEL,
    }

    def rename(requirement: Requirement) -> Requirement:
        return replace(requirement, key=renamed.get(requirement.key, requirement.key))

    return NodeSelector(
        tuple(
            replace(term, match_expressions=tuple(map(rename, term.match_expressions)))
            for term in affinity.node_selector_terms
        )
    )
