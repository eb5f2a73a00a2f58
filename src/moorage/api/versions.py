"""What differs between Kubernetes' versions, and the rules in force. Nothing else compares them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from moorage.api.meta import Model


class Version(NamedTuple):
    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """From `1.36`, `v1.36.2` or a vendor's `v1.36.2-gke.100`."""
        found = re.fullmatch(r"v?([0-9]{1,4})\.([0-9]{1,4})([.+-].*)?", text)
        return cls(int(found[1]), int(found[2])) if found else None


class ServerVersion(Model, frozen=True):
    """What `/version` answers."""

    git_version: str
    emulation_major: str = ""
    emulation_minor: str = ""

    @property
    def release(self) -> Version | None:
        """The version that the server behaves as. A build without one calls itself 0.0."""
        texts = f"{self.emulation_major}.{self.emulation_minor}", self.git_version
        return next((found for found in map(Version.parse, texts) if found and found.major), None)


V1_34, V1_35, V1_36, V1_37 = (Version(1, minor) for minor in range(34, 38))
OLDEST, NEWEST = V1_34, V1_37  # a version beyond these gets the rules of the nearer one


def supported(text: str) -> Version:
    """A version that a user asks for, or a `ValueError`."""
    version = Version.parse(text)
    if version is None or not OLDEST <= version <= NEWEST:
        raise ValueError(f"{text!r} is not supported; give a version from {OLDEST} to {NEWEST}")
    return version


# Kubernetes' feature gates that moorage follows, each with the version that turns it on by default.
GATES: Mapping[str, Version | None] = {
    # Off upstream, but no group names a parent unless its cluster has turned it on.
    "CompositePodGroup": V1_37,
    "DRAConsumableCapacity": V1_36,
    "DRADerivedAttributes": None,
    "DRADeviceBindingConditions": V1_36,
    "DRADeviceCompatibilityGroups": None,
    "DRADeviceTaintRules": V1_37,
    "DRADeviceTaints": V1_36,
    "DRAExtendedResource": V1_36,
    "DRAListTypeAttributes": None,
    "DRANodeAllocatableResources": None,
    "DRAOptionalNodeOperations": None,
    "DRAPartitionableDevices": V1_36,
    "DRAResourceClaimGranularStatusAuthorization": V1_36,
    "DRAWorkloadResourceClaims": None,
    "GangScheduling": None,
    # Off upstream, but no pod names a group unless its cluster has turned it on.
    "GenericWorkload": V1_35,
    "InPlacePodLevelResourcesVerticalScaling": V1_36,
    "InPlacePodVerticalScalingSchedulerPreemption": None,
    "NodeDeclaredFeatures": V1_36,
    "NominatedNodeNameForExpectation": V1_35,
    "PodGroupPreemptionPolicy": None,
    "StorageCapacityScoring": V1_37,
    # Off upstream, but no pod has Lt or Gt unless its cluster has turned it on.
    "TaintTolerationComparisonOperators": V1_35,
    "TopologyAwareWorkloadScheduling": None,
    "VolumeLimitScaling": V1_37,
    "WorkloadAwarePreemption": None,
    "WorkloadWithJob": None,
}

# Changes that have no gate, under names of our own, each with the version that made it.
RULES: Mapping[str, Version] = {
    "CompletePoolsOnly": V1_35,  # an incomplete or invalid pool gives no device
    "CountersAcrossPool": V1_35,  # a counter set may be in another slice than its devices
    "DevicesInResourceScores": V1_35,  # where a class serves an extended resource
    "InitContainersBorrowDevices": V1_35,  # of extended resources, from the containers after them
    "PrioritizedListScore": V1_35,
    "TaintRulesHaveOwnGate": V1_35,  # before, DRADeviceTaints turned them on
    "Workloads": V1_35,  # Kubernetes' own gangs
    "BalanceAsChange": V1_36,
    "ImageVolumesInScore": V1_36,
    "PodGroups": V1_36,  # objects of their own, and no longer parts of a Workload
    "ImageVolumesInCeiling": V1_37,
    "LargestOfThreeTotals": V1_37,  # requests during a resize
    "PodGroupsInBeta": V1_37,
    "PreemptionNamesNode": V1_37,  # in the pod's message
}


@dataclass(frozen=True)
class Features:
    """The rules in force. They are fixed before any plugin is built, and never change."""

    version: Version
    enabled: frozenset[str]

    @classmethod
    def of(cls, version: Version, gates: Mapping[str, bool] | None = None) -> Self:
        """A version's defaults, changed by `gates`. Names that are not in `GATES` are left out."""
        version = min(max(version, OLDEST), NEWEST)
        chosen = {name: value for name, value in (gates or {}).items() if name in GATES}
        values = {name: bool(since and since <= version) for name, since in _ALL.items()} | chosen
        # Rules are nothing without taints, so a plugin need only ask for the one gate.
        values["DRADeviceTaintRules"] = values["DRADeviceTaints"] and (
            values["DRADeviceTaintRules"] or not values["TaintRulesHaveOwnGate"]
        )
        return cls(version, frozenset(name for name, value in values.items() if value))

    def on(self, name: str) -> bool:
        """Whether a gate or a rule holds. A name that is in neither table is a `KeyError`."""
        if name not in _ALL:
            raise KeyError(name)
        return name in self.enabled


_ALL = {**GATES, **RULES}
