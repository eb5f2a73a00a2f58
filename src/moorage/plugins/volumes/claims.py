"""Which claims a pod mounts, and what a claim asks of a volume."""

from moorage.api.access import Kinds
from moorage.api.limits import brief
from moorage.api.pod import Pod
from moorage.api.selectors import Requirement, Selector, SelectorError
from moorage.api.storage import CLAIM, PERSISTENT_VOLUME, STORAGE_CLASS, Claim, PersistentVolume
from moorage.api.volume import Volume
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo

# A volume's traits are its labels, plus its modes and attributes class in the form of labels, so
# that one selector matches them all. No real label key has a space.
_MODE, _ATTRIBUTES, _ACCESS = " mode", " attributes", " access "
_NOTHING: Selector = (Requirement(_MODE, "DoesNotExist"),)


def claim_name(pod: Pod, volume: Volume) -> str | None:
    if volume.persistent_volume_claim is not None:
        return volume.persistent_volume_claim.claim_name
    return None if volume.ephemeral is None else f"{pod.metadata.name}-{volume.name}"


def claim_keys(pod: PodInfo) -> dict[str, Volume]:
    """Each claim once, with a volume that mounts it."""
    return {
        f"{pod.shape.namespace}/{name}": volume
        for volume in pod.shape.spec.volumes
        if (name := claim_name(pod.pod, volume)) is not None
    }


def kinds_behind(pod: PodInfo, cluster: Cluster) -> Kinds:
    """The kinds of object needed to tell where the pod's volumes are, or could be."""
    for key in claim_keys(pod):
        yield CLAIM
        if claim := cluster.objects(CLAIM).get(key):
            yield PERSISTENT_VOLUME
            if not claim.is_bound:
                yield STORAGE_CLASS


def not_found(key: str) -> str:
    return f'persistentvolumeclaim "{brief(key.partition("/")[2])}" not found'


def traits(volume: PersistentVolume) -> dict[str, str]:
    spec = volume.spec
    return {
        **volume.metadata.labels,
        **{_ACCESS + mode: "" for mode in spec.access_modes},
        _MODE: spec.volume_mode,
        _ATTRIBUTES: spec.volume_attributes_class_name,
    }


def wanted_traits(claim: Claim) -> Selector:
    spec = claim.spec
    try:
        labels = spec.selector.compile() if spec.selector else ()
    except SelectorError:
        return _NOTHING
    return (
        *labels,
        *(Requirement(_ACCESS + mode, "Exists") for mode in spec.access_modes),
        Requirement(_MODE, "In", (spec.volume_mode,)),
        Requirement(_ATTRIBUTES, "In", (spec.volume_attributes_class_name,)),
    )


def is_prebound(volume: PersistentVolume, claim: Claim) -> bool:
    """Whether the volume names the claim and could serve it. Its labels then do not matter."""
    return (
        volume.is_meant_for(claim)
        and volume.size >= claim.size
        and volume.spec.volume_mode == claim.spec.volume_mode
        and volume.spec.volume_attributes_class_name == claim.spec.volume_attributes_class_name
        and not volume.metadata.deletion_timestamp
    )
