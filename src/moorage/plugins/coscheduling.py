"""The gangs of scheduler-plugins: pods name a PodGroup by a label."""

from collections.abc import Sequence
from dataclasses import replace

from moorage.api.gang_topology import closeness_by_labels
from moorage.api.meta import Object
from moorage.api.pod import Pod
from moorage.api.pod_group import GROUP_LABELS, PodGroup, group_of, no_such_group
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.events import ClusterEvents
from moorage.engine.cache.shape import GangKey, Membership, PodInfo
from moorage.engine.framework.plugin import GangRules, GangSource
from moorage.engine.gangs.index import Gangs
from moorage.engine.gangs.spec import GangSpec
from moorage.plugins.coscheduling_args import DEFAULT_TIMEOUT, CoschedulingArgs

_ENDED = ("Finished", "Failed", "Completed")


def rules_from(args: CoschedulingArgs) -> GangRules:
    return GangRules(
        timeout=args.permit_waiting_time_seconds or DEFAULT_TIMEOUT,
        release_half_bound=args.release_half_bound_gangs,
        starvation=args.starvation_seconds,
        longest_hold=args.max_hold_seconds,
        backoff=args.pod_group_backoff_seconds,
    )


def succeeded_by_status(group: PodGroup) -> int:
    """Once a run has ended, its successes count for no later one."""
    return 0 if group.status.phase in _ENDED else group.status.succeeded


def with_topology(spec: GangSpec, group: Object, required: Sequence[str] = ()) -> GangSpec:
    """As the group's annotations say. `required` are the node labels that its own fields name."""
    try:
        topology = closeness_by_labels(group.metadata.annotations, required)
    except ValueError as error:
        return replace(spec, problem=spec.problem or f"gang {group.key}: {error}")
    return replace(spec, topology=topology) if topology else spec


class Coscheduling(GangSource):
    Args = CoschedulingArgs
    reads = group_kinds = tuple(GROUP_LABELS)

    def __init__(self, args: CoschedulingArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._rules = rules_from(args)
        self._gangs = cluster.index(Gangs)

    def membership(self, pod: Pod, *, is_own: bool) -> Membership | None:
        key = group_of(pod.metadata)
        return Membership(key) if key else None

    def spec_of(self, key: GangKey, group: PodGroup) -> GangSpec:
        spec = GangSpec(
            group.spec.min_member,
            min_resources=group.spec.min_resources,
            timeout=max(group.spec.schedule_timeout_seconds, 0),
            has_run=group.status.phase == "Running",
            succeeded=succeeded_by_status(group),
        )
        return with_topology(spec, group)

    def why_absent(self, key: GangKey) -> str:
        return no_such_group(key, self.cluster.forbidden)

    def gang_rules(self, key: GangKey) -> GangRules:
        return self._rules

    def queueing_hint(self, pod: PodInfo, events: ClusterEvents) -> bool:
        # Room anywhere counts towards minResources. The engine itself follows changes to groups.
        gang = self._gangs.of(pod)
        return bool(events.freed and gang and gang.spec and gang.spec.min_resources)
