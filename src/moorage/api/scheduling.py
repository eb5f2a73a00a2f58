"""Kubernetes' own gangs, in scheduling.k8s.io. Each release has dropped the version before it."""

from typing import Any

from moorage.api.meta import Kind, Model, Object
from moorage.api.pod import PodCondition, PodResourceClaim, ResourceClaimStatus
from moorage.api.versions import Features

API_GROUP = "scheduling.k8s.io"


class Member(Model, frozen=True):
    """A member of a union that has no fields of its own, such as `basic: {}`."""


class GangPolicy(Model, frozen=True):
    min_count: int = 0
    min_group_count: int = 0  # a composite group has this instead


class SchedulingPolicy(Model, frozen=True):
    basic: Member | None = None
    gang: GangPolicy | None = None


class DisruptionMode(Model, frozen=True):
    single: Member | None = None
    all: Member | None = None


class TopologyConstraint(Model, frozen=True):
    key: str = ""


class SchedulingConstraints(Model, frozen=True):
    topology: tuple[TopologyConstraint, ...] = ()


class NativeGroupSpec(Model, frozen=True):
    scheduling_policy: SchedulingPolicy = SchedulingPolicy()
    disruption_mode: DisruptionMode | str | None = None  # "Pod" or "PodGroup" in 1.36
    priority: int | None = None
    priority_class_name: str = ""
    preemption_policy: str = ""
    resource_claims: tuple[PodResourceClaim, ...] = ()
    scheduling_constraints: SchedulingConstraints = SchedulingConstraints()
    parent_composite_pod_group_name: str = ""


class NativeGroupStatus(Model, frozen=True):
    conditions: tuple[PodCondition, ...] = ()
    resource_claim_statuses: tuple[ResourceClaimStatus, ...] = ()


class NativeGroup(Object, frozen=True):
    """A PodGroup, from 1.36 on, or a CompositePodGroup, whose members are other groups."""

    spec: NativeGroupSpec = NativeGroupSpec()
    status: NativeGroupStatus = NativeGroupStatus()

    @property
    def scheduled(self) -> PodCondition | None:
        """The condition that the scheduler writes."""
        types = SCHEDULED_CONDITIONS.values()
        return next((each for each in self.status.conditions if each.type in types), None)

    @property
    def was_scheduled(self) -> bool:
        return self.scheduled is not None and self.scheduled.status == "True"


class WorkloadGroup(Model, frozen=True):
    name: str = ""
    policy: SchedulingPolicy = SchedulingPolicy()


class WorkloadSpec(Model, frozen=True):
    pod_groups: tuple[WorkloadGroup, ...] = ()


class Workload(Object, frozen=True):
    """1.35's, which holds its groups' policies. Later ones are templates, and are not read."""

    spec: WorkloadSpec = WorkloadSpec()


# A cluster serves them, and the stock role covers them, only while a feature gate is on.
_GATED = {"optional": True, "may_be_forbidden": True}
WORKLOAD = Kind(f"{API_GROUP}/v1alpha1", "Workload", "workloads", Workload, **_GATED)
ALPHA_NATIVE_GROUP, NATIVE_GROUP = (
    Kind(f"{API_GROUP}/{version}", "PodGroup", "podgroups", NativeGroup, **_GATED)
    for version in ("v1alpha2", "v1beta1")
)
COMPOSITE_GROUP = Kind(
    f"{API_GROUP}/v1alpha3", "CompositePodGroup", "compositepodgroups", NativeGroup, **_GATED
)
MOST_LEVELS = 4  # of groups in groups, the PodGroup included

SCHEDULED_CONDITIONS = {
    ALPHA_NATIVE_GROUP: "PodGroupScheduled",
    NATIVE_GROUP: "PodGroupInitiallyScheduled",
    COMPOSITE_GROUP: "CompositePodGroupInitiallyScheduled",
}


def native_kinds(features: Features) -> tuple[Kind[Any], ...]:
    """All that there are to watch."""
    kind = native_kind(features)
    if kind is NATIVE_GROUP and features.on("CompositePodGroup"):
        return kind, COMPOSITE_GROUP
    return (kind,) if kind else ()


def native_kind(features: Features) -> Kind[Any] | None:
    """The kind that pods name. 1.37 also shows its PodGroups as v1alpha3, which adds nothing."""
    if not (features.on("Workloads") and features.on("GenericWorkload")):
        return None
    if features.on("PodGroupsInBeta"):
        return NATIVE_GROUP
    return ALPHA_NATIVE_GROUP if features.on("PodGroups") else WORKLOAD
