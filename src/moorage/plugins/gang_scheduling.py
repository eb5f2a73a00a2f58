"""Kubernetes' own gangs: a pod names a PodGroup in its spec, or in 1.35 a part of a Workload."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from moorage.api.access import Kinds, scheduler_lacks
from moorage.api.pod import Pod
from moorage.api.scheduling import (
    ALPHA_NATIVE_GROUP,
    COMPOSITE_GROUP,
    MOST_LEVELS,
    NATIVE_GROUP,
    WORKLOAD,
    DisruptionMode,
    Member,
    NativeGroup,
    SchedulingPolicy,
    Workload,
    native_kinds,
)
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.events import ClusterEvents
from moorage.engine.cache.shape import GangKey, Membership, PodInfo
from moorage.engine.framework.plugin import Admit, GangRules, GangSource
from moorage.engine.framework.status import WAITING_FOR_GANG, PodError, Status
from moorage.engine.gangs.index import Gangs
from moorage.engine.gangs.model import Gang
from moorage.engine.gangs.spec import Disruption, GangSpec
from moorage.plugins.coscheduling import rules_from, with_topology
from moorage.plugins.coscheduling_args import CoschedulingArgs

_DISRUPTIONS: dict[object, Disruption] = {
    "Pod": Disruption.SINGLE,
    "PodGroup": Disruption.ALL,
    DisruptionMode(single=Member()): Disruption.SINGLE,
    DisruptionMode(all=Member()): Disruption.ALL,
}
_MUST_AGREE = "all pods in a single pod group should have the same"


class GangScheduling(GangSource, Admit):
    """A gang of 1.35 is named `namespace/workload/group`, and then by its replica key, if any."""

    Args = CoschedulingArgs

    def __init__(self, args: CoschedulingArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._rules = rules_from(args)
        self._gangs = cluster.index(Gangs)
        self.reads = served = native_kinds(cluster.features)
        # A pod that names a kind which is not watched is still a member, so that it waits.
        self._group_kind = ALPHA_NATIVE_GROUP if ALPHA_NATIVE_GROUP in served else NATIVE_GROUP
        self.group_kinds = (self._group_kind, WORKLOAD, COMPOSITE_GROUP)

    def membership(self, pod: Pod, *, is_own: bool) -> Membership | None:
        if (group := pod.spec.scheduling_group) is not None:
            name = f"{pod.metadata.namespace}/{group.pod_group_name}"
            return Membership((self._group_kind, name))
        if (ref := pod.spec.workload_ref) is not None:
            namespace = pod.metadata.namespace
            replica = f"/{ref.pod_group_replica_key}" if ref.pod_group_replica_key else ""
            return Membership((WORKLOAD, f"{namespace}/{ref.name}/{ref.pod_group}{replica}"))
        return None

    def group_name(self, key: GangKey) -> str:
        return "/".join(key[1].split("/")[:2])

    def spec_of(self, key: GangKey, group: NativeGroup | Workload) -> GangSpec:
        if isinstance(group, Workload):
            return with_topology(_spec_in_workload(key[1], group), group)
        spec = _spec_of_policy(key[1], group.spec.scheduling_policy)
        mode = group.spec.disruption_mode
        if mode is None and key[0] is not ALPHA_NATIVE_GROUP:  # there it means that its gate is off
            mode = DisruptionMode(single=Member())
        spec = replace(
            spec,
            disruption=spec.disruption if mode is None else _DISRUPTIONS.get(mode, Disruption.ALL),
            priority=group.spec.priority,
            may_preempt=group.spec.preemption_policy != "Never",
            has_run=group.was_scheduled,
        )
        required = [each.key for each in group.spec.scheduling_constraints.topology]
        spec = with_topology(spec, group, required)
        has_parent = bool(group.spec.parent_composite_pod_group_name)
        if key[0] is COMPOSITE_GROUP:
            wanted = group.spec.scheduling_policy.gang
            count = wanted.min_group_count if wanted else int(has_parent)
            return replace(spec, min_subgroups={"": count} if count else {})
        if has_parent or spec.topology:  # a basic group then counts, and has a domain, by one pod
            spec = replace(spec, min_count=max(spec.min_count, 1))
        return self._with_ancestors(spec, group) if has_parent else spec

    def why_absent(self, key: GangKey) -> str:
        kind, cluster = key[0], self.cluster
        group = f"{kind.name} {self.group_name(key)}"
        if not self.reads:
            return (
                f"the scheduler does not read the {group}; "
                "turn on its feature gate GenericWorkload, which needs Kubernetes 1.35 or later"
            )
        if kind is COMPOSITE_GROUP and kind not in self.reads:
            return (
                f"the scheduler does not read the {group}; "
                "turn on its feature gate CompositePodGroup, which needs Kubernetes 1.37 or later"
            )
        if kind not in self.reads:
            own, other = "spec.schedulingGroup", "spec.workloadRef"
            own, other = (other, own) if kind is WORKLOAD else (own, other)
            return f"Kubernetes {cluster.features.version} has no {own}; use {other}"
        if kind in cluster.forbidden:
            return f"{scheduler_lacks([kind])}, and so cannot read the {group}"
        if kind in cluster.unserved:
            return (
                f"the cluster does not serve {kind.api_version}, which the {group} would be in; "
                "add it to the API server's --runtime-config"
            )
        return f"there is no {group} in {kind.group}; create it"

    def gang_rules(self, key: GangKey) -> GangRules:
        return self._rules

    def admit(self, pods: Sequence[PodInfo], *, without_terminating: bool) -> Status | None:
        key = self._key_of(pods[0])
        if key is None or pods[0].pod.spec.node_name:  # a bound pod is asked about for a resize
            return None
        gang = self._gangs[key]
        if not _is_first(key, pods[0]) and (problem := gang.problem or _as_second_gang(gang)):
            return Status(WAITING_FOR_GANG, problem, unresolvable=True)
        if gang.parent is None:
            # A pod that is placed on its own answers only for its own priority.
            _check_members(gang, gang.run.pods.values() if len(pods) > 1 else [pods[0].pod])
            return None
        by_gang: dict[GangKey, list[Pod]] = {}
        for pod in pods:
            for each in pod.shape.gang_path:
                by_gang.setdefault(each, []).append(pod.pod)
        for each, members in by_gang.items():
            _check_members(self._gangs[each], members)
        return None

    def rests_on(self, pod: PodInfo) -> Kinds:
        return self.reads[:1] if self._key_of(pod) else ()  # a parent's absence is its `problem`

    def queueing_hint(self, pod: PodInfo, events: ClusterEvents) -> bool:
        # The engine itself follows changes to the gang that a pod is placed with.
        key = self._key_of(pod)
        return key is not None and not _is_first(key, pod) and key[0] in events.kinds

    def _key_of(self, pod: PodInfo) -> GangKey | None:
        for membership in pod.shape.memberships:
            if membership.gang[0] in self.group_kinds:
                return membership.gang
        return None

    def _with_ancestors(self, spec: GangSpec, group: NativeGroup) -> GangSpec:
        """The API server does not check that parents exist, or that they end in a root."""
        composites, chain, problem = self.cluster.objects(COMPOSITE_GROUP), list[GangKey](), ""
        child = group
        while not problem and (name := child.spec.parent_composite_pod_group_name):
            key = (COMPOSITE_GROUP, f"{group.metadata.namespace}/{name}")
            names = " > ".join(each[1] for each in (key, *chain))
            if key in chain:
                problem = f"its parents form a loop, {names}; create one of them without a parent"
            elif len(chain) + 1 == MOST_LEVELS:
                problem = f"its parents {names} make more than {MOST_LEVELS} levels; remove one"
            elif key[1] in composites:
                chain.insert(0, key)
                child = composites[key[1]]
            else:
                chain.insert(0, key)
                problem = self.why_absent(key)
        if problem:
            return replace(spec, rests_on=tuple(chain), problem=f"gang {group.key}: {problem}")
        return replace(spec, rests_on=tuple(chain), ancestors=tuple(chain))


def _is_first(key: GangKey, pod: PodInfo) -> bool:
    """Whether the pod is placed with this gang."""
    return key == pod.shape.memberships[0].gang


def _spec_of_policy(name: str, policy: SchedulingPolicy) -> GangSpec:
    if policy.gang is not None:
        return GangSpec(policy.gang.min_count)
    if policy.basic is not None:
        return GangSpec(0, disruption=Disruption.SINGLE)
    return GangSpec(0, problem=f"the policy of {name} is not one that moorage knows; use gang")


def _spec_in_workload(gang_name: str, workload: Workload) -> GangSpec:
    name = "".join(gang_name.split("/")[2:3])  # none if the Workload itself is asked about
    for group in workload.spec.pod_groups:
        if name in (group.name, ""):
            return _spec_of_policy(gang_name, group.policy)
    fix = "correct the pod's spec.workloadRef.podGroup"
    return GangSpec(0, problem=f'the Workload {workload.key} has no pod group "{name}"; {fix}')


def _as_second_gang(gang: Gang) -> str:
    """A pod is evicted with its first gang, which knows nothing of this one's mode."""
    if gang.spec and gang.spec.disruption is Disruption.ALL:
        return (
            f"the pod is in two gangs, and the PodGroup {gang.name} in {gang.key[0].group} must be "
            "evicted whole; take it out of one"
        )
    return ""


def _check_members(gang: Gang, members: Iterable[Pod]) -> None:
    if len(gang.run.scheduler_names) > 1:
        names = " and ".join(f'"{name}"' for name in sorted(gang.run.scheduler_names)[:2])
        raise PodError(f"{_MUST_AGREE} .spec.schedulerName, but {gang.name} has {names}")
    priority = gang.spec.priority if gang.spec else None
    for pod in members if priority is not None else ():
        if pod.spec.priority != priority and not (pod.finished or pod.metadata.deletion_timestamp):
            raise PodError(
                f"{_MUST_AGREE} priority as the pod group, but {gang.name} has {priority} and "
                f"{pod.key} has {pod.spec.priority}; give them one priorityClassName"
            )
