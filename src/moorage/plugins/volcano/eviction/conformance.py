"""The system's own pods are never evicted."""

from collections.abc import Iterable, Sequence

from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.plugins.preemption.movable_index import is_critical
from moorage.plugins.volcano.framework.arguments import TierArgs
from moorage.plugins.volcano.framework.hooks import Preemptable, Reclaimable, ShuffleGuard
from moorage.plugins.volcano.framework.job import QuotaRequest, Victim
from moorage.plugins.volcano.framework.switches import Switches


class Conformance(Preemptable, Reclaimable, ShuffleGuard):
    guards_gang_preempt = guards_gang_reclaim = True

    def __init__(self, args: TierArgs, switches: Switches, cluster: Cluster) -> None:
        super().__init__(args, switches, cluster)
        self.guards_preempt, self.guards_reclaim = switches.preemptable, switches.reclaimable

    def preemptable(self, request: QuotaRequest, candidates: Sequence[Victim]) -> Iterable[Victim]:
        return [victim for victim in candidates if not any(map(is_critical, victim.pods))]

    reclaimable = preemptable

    def may_shuffle(self, pods: Sequence[PodInfo]) -> Iterable[PodInfo]:
        return [pod for pod in pods if not is_critical(pod)]
