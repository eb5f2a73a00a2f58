"""PodGroups: Volcano's, and those of scheduler-plugins under both of its API groups."""

from collections.abc import Container

import msgspec

from moorage.api.access import scheduler_lacks
from moorage.api.limits import too_many_resources
from moorage.api.meta import Kind, Model, Object, ObjectMeta
from moorage.api.quantity import QuantityError, ResourceList, nanos
from moorage.api.selectors import LabelSelector


class NetworkTopology(Model, frozen=True):
    mode: str = "hard"
    highest_tier_allowed: int | None = None
    highest_tier_name: str = ""


class SubGroupPolicy(Model, frozen=True):
    name: str = ""
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    sub_group_size: int = 1
    min_sub_groups: int = 0
    network_topology: NetworkTopology | None = None


class PodGroupSpec(Model, frozen=True):
    min_member: int = 0
    min_resources: ResourceList = {}
    schedule_timeout_seconds: int = 0
    # The rest are Volcano's.
    min_task_member: dict[str, int] = {}
    queue: str = ""
    priority_class_name: str = ""
    network_topology: NetworkTopology | None = None
    sub_group_policy: tuple[SubGroupPolicy, ...] = ()


class GroupCondition(Model, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class PodGroupStatus(Model, frozen=True):
    phase: str = ""
    occupied_by: str = ""
    scheduled: int = 0
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    schedule_start_time: str = ""
    conditions: tuple[GroupCondition, ...] = ()


class PodGroup(Object, frozen=True):
    spec: PodGroupSpec = msgspec.field(default_factory=PodGroupSpec)
    status: PodGroupStatus = PodGroupStatus()


# Each era's stock role covers its own API group alone.
POD_GROUP, OLD_POD_GROUP, VOLCANO_GROUP = (
    Kind(api_version, "PodGroup", "podgroups", PodGroup, optional=True, may_be_forbidden=True)
    for api_version in (
        "scheduling.x-k8s.io/v1alpha1",
        "scheduling.sigs.k8s.io/v1alpha1",
        "scheduling.volcano.sh/v1beta1",
    )
)

# The pod label whose value names a group in the pod's namespace.
GROUP_LABELS = {
    POD_GROUP: "scheduling.x-k8s.io/pod-group",
    OLD_POD_GROUP: "pod-group.scheduling.sigs.k8s.io",
}

# Volcano has an annotation instead, and another for the member's role.
GROUP_ANNOTATION = "scheduling.k8s.io/group-name"
ROLE_ANNOTATION = "volcano.sh/task-spec"
AUTOMATIC_PREFIX = "podgroup-"

# A group's kind and its `namespace/name`.
GroupKey = tuple[Kind[PodGroup], str]


def group_of(pod: ObjectMeta) -> GroupKey | None:
    """The group that a pod belongs to. If it has both labels, the present one counts."""
    for kind, label in GROUP_LABELS.items():
        if name := pod.labels.get(label):
            return kind, f"{pod.namespace}/{name}"
    return None


def job_of(pod: ObjectMeta) -> GroupKey:
    """A pod's Volcano group: the one that it names, or else the one that will be made for it."""
    name = pod.annotations.get(GROUP_ANNOTATION) or automatic_group_name(pod)
    return VOLCANO_GROUP, f"{pod.namespace}/{name}"


def automatic_group_name(pod: ObjectMeta) -> str:
    return AUTOMATIC_PREFIX + (pod.controller or pod).uid


def no_such_group(key: GroupKey, forbidden: Container[object]) -> str:
    """What to tell the pods of a group that is not in sight."""
    kind, name = key
    if kind in forbidden:
        return f"{scheduler_lacks([kind])}, and so cannot read the PodGroup {name}"
    problem = f"there is no PodGroup {name} in {kind.group}"
    if kind in GROUP_LABELS:
        return f"{problem}; create it, or remove the pod's label {GROUP_LABELS[kind]}"
    if name.partition("/")[2].startswith(AUTOMATIC_PREFIX):
        return f"{problem}; run vc-controller-manager, or moorage's controller volcano-podgroup"
    return f"{problem}; create it, or correct the pod's annotation {GROUP_ANNOTATION}"


def role_minimums(spec: PodGroupSpec) -> dict[str, int]:
    """Roles have minimums of their own only if these add up to no more than the group's."""
    minimums = {role: count for role, count in spec.min_task_member.items() if count > 0}
    return minimums if sum(minimums.values()) <= spec.min_member else {}


def problems_of(group: PodGroup) -> list[str]:
    """What the CRD's schema let through, but makes no sense."""
    spec = group.spec
    if problem := too_many_resources("spec.minResources", len(spec.min_resources)):
        return [problem]
    numbers = {
        "minMember": spec.min_member,
        "scheduleTimeoutSeconds": spec.schedule_timeout_seconds,
    }
    problems = []
    for resource, quantity in spec.min_resources.items():
        try:
            numbers[f"minResources.{resource}"] = nanos(quantity)
        except QuantityError as error:
            problems.append(f"spec.minResources.{resource}: {error}")
    negative = (field for field, number in numbers.items() if number < 0)
    return problems + [f"spec.{field} is negative; correct it" for field in negative]
