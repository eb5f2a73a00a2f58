"""A directed case for each rule of volumes, and for each difference."""

from tests.differential.directed import CASE, A, B, placed, subject
from tests.differential.volume_cluster import DELAYED, EBS
from tests.support.builders import HOST, ZONE, node
from tests.support.storage import (
    DRIVER,
    NO_PROVISIONER,
    RWOP,
    RWX,
    attachment,
    bound,
    capacity,
    claim,
    csi_driver,
    csi_node,
    ephemeral,
    mounts,
    named,
    on,
    storage_class,
    volume,
)

_ONE, _TWO = [node(A, zone=A)], [node(A, zone=A), node(B, zone=B)]
_LEFT = f"{CASE}-left"
_FAST = {"fast": "yes"}
_IN_TREE = ["kubernetes.io/aws-ebs"]
_DISK = [{"name": "disk", "gcePersistentDisk": {"pdName": "disk"}}]
_LOCAL = f"{CASE}.example.com"  # a driver that reports its capacity

_USER = subject(volumes=mounts(CASE))
_WAITER = subject(volumes=mounts(CASE), labels={DELAYED: "yes"})


def _static(wanted, **offered):
    """Only the volume on A has what is wanted."""
    volumes = [volume(A, CASE, at=on(A), **offered), volume(B, CASE, at=on(B))]
    return [
        *_TWO,
        storage_class(CASE, NO_PROVISIONER),
        *volumes,
        claim(CASE, CASE, **wanted),
        _WAITER,
    ]


def _ebs(name, **options):
    return bound(name, source={"awsElasticBlockStore": {"volumeID": f"vol-{name}"}}, **options)


_REPORTING = [csi_driver(_LOCAL), storage_class(CASE, _LOCAL), claim(CASE, CASE), _WAITER]
_AT_ITS_LIMIT = [csi_node(A, {DRIVER: 1}), *bound(_LEFT), *bound(CASE), _USER]

CASES = {
    "claim selectors": _static({"selector": {"matchLabels": _FAST}}, labels=_FAST),
    "volume modes": _static({"volumeMode": "Block"}, volumeMode="Block"),
    "access modes": _static({"mode": RWX}, accessModes=[RWX]),
    "allowed topologies": [
        *_TWO,
        storage_class(CASE, allowed={ZONE: [A]}),
        claim(CASE, CASE),
        _WAITER,
    ],
    "largest volume size": [
        *_TWO,
        capacity(A, CASE, "9Gi", {HOST: A}, maximumVolumeSize="500Mi"),
        capacity(B, CASE, "9Gi", {HOST: B}),
        *_REPORTING,
    ],
    "enough free storage": [*_ONE, *_REPORTING],
    "attachments without pods": [*_TWO, attachment(f"pv-{_LEFT}", A), *_AT_ITS_LIMIT],
    "exceed max volume count": [*_ONE, placed(A, volumes=mounts(_LEFT)), *_AT_ITS_LIMIT],
    "migrated topology": [
        node(A, labels={"topology.ebs.csi.aws.com/zone": A}),
        csi_node(A, {EBS: 9}, migrated=_IN_TREE),
        *_ebs(CASE, at=on(A, key=ZONE)),
        _USER,
    ],
    "no available disk": [*_ONE, placed(A, volumes=_DISK), subject(volumes=_DISK)],
    "ReadWriteOncePod": [*_ONE, *bound(CASE, mode=RWOP), placed(A, volumes=mounts(CASE)), _USER],
    "PersistentVolume's node affinity": [*_ONE, *bound(CASE, at=on(B)), _USER],
    "available persistent volumes to bind": [
        *_ONE,
        storage_class(CASE, NO_PROVISIONER),
        claim(CASE, CASE),
        _WAITER,
    ],
    "no available volume zone": [*_ONE, *bound(CASE, labels={ZONE: B}), _USER],
    "unbound immediate": [*_ONE, storage_class(CASE, delayed=False), claim(CASE, CASE), _USER],
    "is being deleted": [
        *_ONE,
        claim(CASE, "", metadata={"deletionTimestamp": "2025-01-01T00:00:00Z"}),
        _USER,
    ],
    "bound to non-existent persistentvolume": [
        *_ONE,
        claim(CASE, "", bound_to="absent") | {"status": {"phase": "Lost"}},
        _USER,
    ],
    "waiting for ephemeral volume controller": [*_ONE, subject(volumes=[ephemeral("own", CASE)])],
    ': persistentvolume "absent" not found': [*_ONE, claim(CASE, "", bound_to="absent"), _USER],
}

_MIGRATED = attachment(f"pv-{_LEFT}", A)
MIGRATED_ATTACHMENT = [
    *_TWO,
    csi_node(A, {EBS: 1}, migrated=_IN_TREE),
    _MIGRATED | {"spec": _MIGRATED["spec"] | {"attacher": EBS}},
    *_ebs(_LEFT),
    *_ebs(CASE),
    _USER,
]
AFFINITY_BY_NAME = [*_TWO, *bound(CASE, at=named(A)), _USER]
