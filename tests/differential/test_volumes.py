"""Feasible nodes, messages and the chosen volumes, against the real kube-scheduler."""

from moorage.api.storage import CLAIM, PERSISTENT_VOLUME, SELECTED_NODE, PersistentVolume
from moorage.plugins.volumes.work import VolumeWork
from tests.differential import volume_cases as cases
from tests.differential.cluster_api import key_of
from tests.differential.edits import change, drop
from tests.differential.harness import compare
from tests.differential.scenario import (
    Difference,
    Scenario,
    others_matter,
    reported,
    scaled,
)
from tests.differential.volume_cluster import DELAYED, EBS, prepare

_CLAIM, _VOLUME = CLAIM.name, PERSISTENT_VOLUME.name


def _by_name(affinity):
    return any("matchFields" in term for term in affinity["required"]["nodeSelectorTerms"])


def _detach_if_migrated(attachment):
    if attachment["spec"]["attacher"] == EBS:
        attachment["spec"]["nodeName"] = ""


DIFFERENCES = [
    Difference(
        "deliberate: attachments of migrated volumes count too",
        objects={"VolumeAttachment": _detach_if_migrated},
        case=cases.MIGRATED_ATTACHMENT,
    ),
    Difference(
        "known fault: matchFields in a volume's node affinity is ignored",
        objects={_VOLUME: drop("spec.nodeAffinity", _by_name)},
        case=cases.AFFINITY_BY_NAME,
    ),
]

RULES = {
    "claim selectors": others_matter(_CLAIM, drop("spec.selector")),
    "volume modes": others_matter(_CLAIM, drop("spec.volumeMode")),
    "access modes": others_matter(_CLAIM, change("spec.accessModes", lambda _: [])),
    "allowed topologies": others_matter("StorageClass", drop("allowedTopologies")),
    "largest volume size": others_matter("CSIStorageCapacity", drop("maximumVolumeSize")),
    "attachments without pods": others_matter("VolumeAttachment", drop("spec.nodeName")),
    "migrated topology": others_matter("CSINode", drop("metadata.annotations")),
    **{
        text: reported(text)
        for text in (
            "no available disk",
            "ReadWriteOncePod",
            "exceed max volume count",
            "PersistentVolume's node affinity",
            "available persistent volumes to bind",
            "enough free storage",
            "no available volume zone",
            "unbound immediate",
            "is being deleted",
            "bound to non-existent persistentvolume",
            "waiting for ephemeral volume controller",
            ': persistentvolume "absent" not found',
        )
    },
}


def _binds(pod):
    return DELAYED not in pod["metadata"].get("labels", {})


async def test_volumes_agree_with_kube_scheduler(fresh_sandbox):
    compared = []

    async def check_writes(api, placements):
        """kube-scheduler must have sent each claim where moorage would have."""
        works = [w for p in placements for w in p.pre_bind_writes if isinstance(w, VolumeWork)]
        ours = {
            claim.key: to.key if isinstance(to, PersistentVolume) else to
            for work in works
            for claim, to in work.claims
        }
        theirs = {
            key_of(claim): claim["metadata"].get("annotations", {}).get(SELECTED_NODE)
            for claim in await api.list(CLAIM)
        } | {
            key_of({"metadata": reference}): key_of(volume)
            for volume in await api.list(PERSISTENT_VOLUME)
            if (reference := volume["spec"].get("claimRef"))
        }
        # It may have been stopped before its last writes.
        written = {key: theirs[key] for key in ours if theirs[key]}
        assert written == {key: ours[key] for key in written}
        compared.extend(written)

    # With DynamicResources, an internal error would cut short the message of every vetoed pod.
    without_devices = {"multiPoint": {"disabled": [{"name": "DynamicResources"}]}}
    profiles = [{"schedulerName": "moorage", "plugins": without_devices}]
    scenario = Scenario(
        prepare, scaled(2), RULES, DIFFERENCES, profiles, _binds, check_writes, cases=cases.CASES
    )
    await compare(fresh_sandbox, scenario)
    assert len(compared) >= 20
