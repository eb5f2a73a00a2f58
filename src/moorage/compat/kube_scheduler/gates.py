"""kube-scheduler's feature gates and version flags, and what each means here."""

from collections.abc import Sequence

from msgspec.structs import replace

from moorage.api.versions import GATES, NEWEST, Version
from moorage.compat.flags import Flags, Warn
from moorage.config.load import with_version
from moorage.config.model import Configuration
from moorage.errors import UserError
from moorage.runtime import features

_ALWAYS_ON = """
AttachVolumeLimit CSIMigration CSIMigrationAWS CSIMigrationAzureDisk CSIMigrationAzureFile
CSIMigrationGCE CSIMigrationOpenStack CSIMigrationPortworx CSIMigrationvSphere CSINodeInfo
CSIStorageCapacity DefaultPodTopologySpread DynamicResourceAllocation EvenPodsSpread
GenericEphemeralVolume LocalStorageCapacityIsolation MatchLabelKeysInPodAffinity
MinDomainsInPodTopologySpread NodeInclusionPolicyInPodTopologySpread NonPreemptingPriority
PodAffinityNamespaceSelector PodDisruptionConditions PodOverhead PodPriority PodSchedulingReadiness
PreferNominatedNode ReadWriteOncePod ScheduleDaemonSetPods SidecarContainers TaintNodesByCondition
VolumeAttributesClass VolumeScheduling
DRAAdminAccess DRAPrioritizedList DRASchedulerFilterTimeout InPlacePodVerticalScaling
MatchLabelKeysInPodTopologySpread PodLevelResources
"""
_NEVER_ON = "BalanceAttachedNodeVolumes VolumeCapacityPriority"
# Gates that bear on placement and that moorage has only one way. The last two stand for many.
FIXED_GATES = (
    dict.fromkeys(_ALWAYS_ON.split(), True)
    | dict.fromkeys(_NEVER_ON.split(), False)
    | {"AllAlpha": False, "AllBeta": True}
)


def read_gates(entries: Sequence[str]) -> dict[str, bool]:
    try:
        return features.parse(",".join(_of_kube(entries, ":")))
    except UserError as error:
        raise UserError(f"--feature-gates: {error}") from None


def apply_gates(configuration: Configuration, chosen: dict[str, bool], warn: Warn) -> Configuration:
    if changed := [name for name, on in chosen.items() if FIXED_GATES.get(name, on) != on]:
        asked = ", ".join(f"{name}={str(chosen[name]).lower()}" for name in changed)
        raise UserError(
            f"--feature-gates: {asked} would change where pods go and is not supported; "
            "leave it at its default"
        )
    if chosen.get("AllBeta"):
        warn("--feature-gates: AllBeta turns nothing on; name each gate that you want")
    if others := [name for name in chosen if name not in (*GATES, *FIXED_GATES)]:
        warn(f"--feature-gates: ignored, as not known to bear on placement: {', '.join(others)}")
    return replace(configuration, feature_gates={n: on for n, on in chosen.items() if n in GATES})


def apply_versions(configuration: Configuration, flags: Flags) -> Configuration:
    for text in _of_kube(flags["emulated-version"], "="):
        configuration = with_version(configuration, text, "--emulated-version")
    # No gate that bears on placement has a default that depends on this one.
    for text in _of_kube(flags["min-compatibility-version"], "="):
        version = Version.parse(text)
        if version is None or version > configuration.features(NEWEST).version:
            raise UserError(
                f"--min-compatibility-version: {text!r} is not a version up to "
                f"{configuration.features(NEWEST).version}; lower it, or remove the flag"
            )
    return configuration


def _of_kube(entries: Sequence[str], separator: str) -> list[str]:
    """An entry may name its component, and kube-scheduler has only the one."""
    return [entry.strip().removeprefix(f"kube{separator}") for entry in entries]
