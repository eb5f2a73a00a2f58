"""Turns on gangs: the pods of a PodGroup start together or not at all."""

from moorage.api.pod_group import GROUP_LABELS, GroupKey
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.events import ClusterEvents
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import Plugin
from moorage.engine.gangs.index import GangRules, Gangs
from moorage.plugins.coscheduling_args import DEFAULT_TIMEOUT, CoschedulingArgs


def rules_from(args: CoschedulingArgs) -> GangRules:
    return GangRules(
        timeout=args.permit_waiting_time_seconds or DEFAULT_TIMEOUT,
        release_half_bound=args.release_half_bound_gangs,
        starvation=args.starvation_seconds,
        longest_hold=args.max_hold_seconds,
        backoff=args.pod_group_backoff_seconds,
    )


class Coscheduling(Plugin):
    Args = CoschedulingArgs
    reads = tuple(GROUP_LABELS)

    def __init__(self, args: CoschedulingArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._rules = rules_from(args)
        self._gangs = cluster.index(Gangs)

    def gang_rules(self, key: GroupKey) -> GangRules:
        return self._rules

    def queueing_hint(self, pod: PodInfo, events: ClusterEvents) -> bool:
        # Room anywhere counts towards minResources. The engine itself follows changes to groups.
        group = self._gangs.group(pod.shape.gang) if pod.shape.gang else None
        return bool(events.freed and group and group.spec.min_resources)
