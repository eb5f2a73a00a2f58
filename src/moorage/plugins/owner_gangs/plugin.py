"""Finds each pod's owner, and answers for its gangs."""

from collections.abc import Sequence
from dataclasses import replace

from moorage.api.access import Kinds, scheduler_lacks
from moorage.api.gang_topology import REQUIRED_ANNOTATION
from moorage.api.meta import Object
from moorage.api.owner import Owner, gang_annotations
from moorage.api.owners.job_set import TRAIN_JOB
from moorage.api.owners.leader_worker_set import LEADER_WORKER_SET
from moorage.api.owners.members import OWNER_KINDS, owner_of
from moorage.api.pod import Pod
from moorage.api.pod_group import AUTOMATIC_PREFIX, GROUP_ANNOTATION, group_of
from moorage.api.requests import Amounts
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.events import ClusterEvents
from moorage.engine.cache.shape import GangKey, Membership, PodInfo
from moorage.engine.framework.plugin import Admit, GangRules, GangSource
from moorage.engine.framework.status import WAITING_FOR_GANG, Status
from moorage.engine.gangs.index import Gangs
from moorage.engine.gangs.model import Gang
from moorage.engine.gangs.spec import GangSpec
from moorage.plugins.coscheduling import rules_from
from moorage.plugins.coscheduling_args import CoschedulingArgs
from moorage.plugins.owner_gangs.layout import Layout, layout_of
from moorage.plugins.unsupported import requires_topology

_KEPT_LAYOUTS = 1024
_NO_GANG = Layout(GangSpec(0, nesting="no gang"))


class OwnerGangs(GangSource, Admit):
    """A gang is named `namespace/owner`, then by its replica, if any, and then by its stage."""

    Args = CoschedulingArgs
    reads = group_kinds = OWNER_KINDS

    def __init__(self, args: CoschedulingArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._rules = rules_from(args)
        self._gangs = cluster.index(Gangs)
        # By UID, each with the versions of the owner and of its TrainJob that it was made from.
        self._layouts: dict[str, tuple[Owner, Owner | None, Layout]] = {}

    def membership(self, pod: Pod, *, is_own: bool) -> Membership | None:
        if (found := owner_of(pod.metadata)) is None or _names_a_group(pod):
            return None
        owner: Owner | None = self.cluster.objects(found.kind).get(found.key)
        if owner is None:
            return Membership((found.kind, found.gang), is_automatic=True)
        if not owner.is_gang:
            return None
        layout = self._layout(owner)
        part = "" if layout.whole.problem else owner.part_of(pod.metadata.labels)
        stage = layout.stage_of.get(part)
        name = found.gang if stage is None else f"{found.gang}/{stage}"
        return Membership((found.kind, name), part, is_automatic=True)

    def group_name(self, key: GangKey) -> str:
        return "/".join(key[1].split("/")[:2])

    def spec_of(self, key: GangKey, group: Owner) -> GangSpec:
        layout, (whole, stage) = self._layout(group), _split(key)
        if stage is not None and stage in layout.stages:
            spec = replace(layout.stages[stage].spec, ancestors=(whole,))
        else:
            spec = layout.whole
        if train_job := _train_job_above(group):
            spec = replace(spec, rests_on=(train_job,))
            if train_job[1] not in self.cluster.objects(TRAIN_JOB):
                spec = replace(spec, problem=self.why_absent(train_job))
        return spec

    def why_absent(self, key: GangKey) -> str:
        kind = key[0]
        owner = f"the pod's owner, {kind.name} {self.group_name(key)}"
        if kind in self.cluster.forbidden:
            return f"{scheduler_lacks([kind])}, and so cannot read {owner}"
        if kind in self.cluster.unserved:
            return f"the cluster does not serve {kind.api_version}, so it cannot show {owner}"
        return f"{owner}, is not there to say which pods start together; create it"

    def gang_rules(self, key: GangKey) -> GangRules:
        stage = self._layout_for(key).stages.get(_split(key)[1] or "")
        if stage and stage.follows_running_pods and self._rules.starvation:
            return replace(self._rules, holds_at_once=True)
        return self._rules

    def room_to_leave(self, key: GangKey) -> Amounts:
        """Or the leaders of many replicas could take all the room that their workers need.

        One replica at a time may begin without it. Its workers then preempt, reserve room, or
        make an autoscaler add nodes.
        """
        layout, (whole, stage) = self._layout_for(key), _split(key)
        if not layout.made_late or stage != next(iter(layout.stages)):
            return {}
        gangs = self._gangs.of_group(key[0], self.group_name(key))
        others = (gang for gang in gangs if gang.parent is None and gang.key != whole)
        begun = sum(_has_only_begun(gang, len(layout.stages)) for gang in others)
        return {name: size * (begun + 1) for name, size in layout.made_late.items() if begun}

    def admit(self, pods: Sequence[PodInfo], *, without_terminating: bool) -> Status | None:
        """A PodGroup wins, but not so that a topology which the owner requires is dropped."""
        shape = pods[0].shape
        if not shape.memberships or shape.memberships[0].is_automatic:
            return None
        found = owner_of(pods[0].pod.metadata)
        owner = found and self.cluster.objects(found.kind).get(found.key)
        label = owner and self._annotations(owner).get(REQUIRED_ANNOTATION)
        if not (found and label) or requires_topology(self._gangs, shape, label):
            return None
        message = (
            f"the pod is in a PodGroup, so {REQUIRED_ANNOTATION} is not read on its owner, "
            f"{found.kind.name} {found.key}; annotate the PodGroup with that"
        )
        return Status(WAITING_FOR_GANG, message, unresolvable=True)

    def rests_on(self, pod: PodInfo) -> Kinds:
        return ()  # an owner's absence is its gang's `problem`

    def queueing_hint(self, pod: PodInfo, events: ClusterEvents) -> bool:
        # The engine itself follows changes to a gang's owner.
        shape = pod.shape
        if shape.gang is None:
            return False
        if shape.gang[0] not in self.group_kinds:
            return not events.kinds.isdisjoint(self.reads)
        if shape.gang[0] is not LEADER_WORKER_SET or len(shape.gang_path) < 2:
            return False
        # Another replica may have become whole: see `room_to_leave`.
        gangs = (each.gang for each in events.shapes or (shape,) * (events.shapes is None))
        return any(each and self.group_name(each) == self.group_name(shape.gang) for each in gangs)

    def _layout_for(self, key: GangKey) -> Layout:
        owner = self.cluster.objects(key[0]).get(self.group_name(key))
        return _NO_GANG if owner is None else self._layout(owner)

    def _layout(self, owner: Owner) -> Layout:
        train_job = self._train_job(owner)
        kept = self._layouts.pop(owner.metadata.uid, None)
        if kept is None or owner is not kept[0] or train_job is not kept[1]:
            try:
                layout = layout_of(owner, self._annotations(owner)) if owner.is_gang else _NO_GANG
            except ValueError as error:
                layout = Layout(GangSpec(0, problem=f"gang {owner.key}: {error}", nesting="unread"))
            kept = owner, train_job, layout
        self._layouts[owner.metadata.uid] = kept
        if len(self._layouts) > _KEPT_LAYOUTS:
            del self._layouts[next(iter(self._layouts))]
        return kept[2]

    def _annotations(self, owner: Owner) -> dict[str, str]:
        sources = filter(None, (owner, self._train_job(owner)))
        return {k: v for s in sources for k, v in gang_annotations(s.metadata.annotations).items()}

    def _train_job(self, owner: Owner) -> Owner | None:
        key = _train_job_above(owner)
        return self.cluster.objects(TRAIN_JOB).get(key[1]) if key else None


def _names_a_group(pod: Pod) -> bool:
    meta, spec = pod.metadata, pod.spec
    volcano = meta.annotations.get(GROUP_ANNOTATION)
    is_volcanos = volcano and not volcano.startswith(AUTOMATIC_PREFIX)
    return bool(is_volcanos or group_of(meta) or spec.scheduling_group or spec.workload_ref)


def _train_job_above(owner: Object) -> GangKey | None:
    above = owner.metadata.controller
    if above is None or (above.api_version, above.kind) != (TRAIN_JOB.api_version, TRAIN_JOB.name):
        return None
    return TRAIN_JOB, f"{owner.metadata.namespace}/{above.name}"


def _split(key: GangKey) -> tuple[GangKey, str | None]:
    """The outermost gang, and the stage if the key is of one."""
    depth = 3 if key[0] is LEADER_WORKER_SET else 2
    names = key[1].split("/", depth)
    return (key[0], "/".join(names[:depth])), names[depth] if len(names) > depth else None


def _has_only_begun(replica: Gang, stages: int) -> bool:
    whole = sum(each.missing == 0 for each in replica.subgroups.values())
    return bool(replica.size) and whole < stages
