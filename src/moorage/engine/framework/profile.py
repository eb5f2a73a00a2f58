"""The plugins that serve one scheduler name, stage by stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from moorage.engine.cache.arrays import Mask
from moorage.engine.cache.leaving import fits_in_sum
from moorage.engine.cache.shape import GangKey, PodInfo, requests_of
from moorage.engine.framework.filtering import Filtering
from moorage.engine.framework.plugin import (
    GangRules,
    GangSource,
    Plugin,
    PreEnqueue,
    QueueSort,
    Reserve,
    Topology,
)
from moorage.engine.framework.post_filter import PostFilter, Preemption
from moorage.engine.framework.scoring import Scoring


@dataclass(eq=False, kw_only=True)
class Profile(Filtering, Scoring):
    name: str
    queue_sort: QueueSort
    gates: Sequence[PreEnqueue] = ()
    gang_sources: Sequence[GangSource] = ()  # a pod that is in several gangs goes by the first
    topology: Topology | None = None
    post_filters: Sequence[PostFilter] = ()
    reserves: Sequence[Reserve] = ()
    enabled: Sequence[Plugin] = ()  # all that the configuration names, whatever their stages
    moves_pods: bool = False  # to make room for its waiting pods, before it tries preemption
    pod_rules: GangRules | None = (
        None  # for pods that are placed alone; None keeps no line for them
    )

    def __post_init__(self) -> None:
        Filtering.__post_init__(self)
        Scoring.__post_init__(self)

    @property
    def plugins(self) -> list[Plugin]:
        """Those that run at some stage."""
        scores = (plugin for plugin, _ in self.scores)
        return list(dict.fromkeys(chain(self.refusing, scores)))

    @property
    def refusing(self) -> list[Plugin]:
        """Those that could keep a pod waiting."""
        stages = (self.gates, self.pre_filters, self.filters, self.post_filters, self.reserves)
        return list(chain(*stages, self.admits, self.gang_sources))

    @cached_property
    def preemptions(self) -> list[Preemption]:
        return [plugin for plugin in self.post_filters if isinstance(plugin, Preemption)]

    @cached_property
    def tells_jobs_apart(self) -> bool:
        return any(plugin.tells_jobs_apart for plugin in (*self.plugins, *self.enabled))

    def share_for(self, pods: Sequence[PodInfo]) -> Mask | None:
        """The nodes on which all its quotas let others be moved for these pods. None for none."""
        nodes = self.cluster.usable
        for source in self.quota_sources:
            if (own := source.share_for(pods)) is None:
                return None
            nodes = nodes & own
        return nodes

    def might_move_for(self, pods: Sequence[PodInfo]) -> bool:
        """False if no move could help a job that needs these pods. This is quick."""
        if not self.moves_pods:
            return False
        needs, wanted = self.needs(pods[0]), requests_of(pods)
        alike = sum(pod.shape.requests == pods[0].shape.requests for pod in pods)
        has_any = any(each.might_move(needs, alike) for each in self.preemptions)
        if not (has_any or any(each.might_reclaim(pods) for each in self.quota_sources)):
            return False
        in_sum = [(name, wanted.get(name, need)) for name, need in needs]
        return fits_in_sum(self.cluster, in_sum) and self.share_for(pods) is not None

    def gang_source(self, key: GangKey) -> GangSource | None:
        return next((source for source in self.gang_sources if key[0] in source.group_kinds), None)

    def gate(self, pod: PodInfo) -> str | None:
        cluster = self.cluster
        for plugin in self.gates:
            if cluster.forbidden and cluster.forbidden_among(plugin.rests_on(pod)):
                continue  # only an attempt can tell the pod which right is missing
            if reason := plugin.gate(pod):
                return reason
        return None

    def unbatchable(self, pod: PodInfo) -> list[Plugin]:
        """Those for which placing the pod changes more than the room and load of its node."""
        judges = chain(self.filters, self.pre_filters, (plugin for plugin, _ in self.scores))
        return [plugin for plugin in dict.fromkeys(judges) if not plugin.is_batchable(pod)]
