"""No eviction overspends a PodDisruptionBudget."""

from collections.abc import Iterable, Sequence

from moorage.api.disruption import DISRUPTION_BUDGET
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.plugins.preemption.budgets import Budgets
from moorage.plugins.volcano.framework.arguments import TierArgs
from moorage.plugins.volcano.framework.hooks import Preemptable, Reclaimable, ShuffleGuard
from moorage.plugins.volcano.framework.job import QuotaRequest, Victim
from moorage.plugins.volcano.framework.switches import Switches


class Pdb(Preemptable, Reclaimable, ShuffleGuard):
    reads = (DISRUPTION_BUDGET,)

    def __init__(self, args: TierArgs, switches: Switches, cluster: Cluster) -> None:
        super().__init__(args, switches, cluster)
        self.guards_preempt, self.guards_reclaim = switches.preemptable, switches.reclaimable
        self._budgets = cluster.index(Budgets)

    def preemptable(self, request: QuotaRequest, candidates: Sequence[Victim]) -> Iterable[Victim]:
        going: list[PodInfo] = []
        for victim in candidates:
            if not self._budgets.violating([*going, *victim.pods]):
                going += victim.pods
                yield victim

    reclaimable = preemptable

    def may_shuffle(self, pods: Sequence[PodInfo]) -> Iterable[PodInfo]:
        if DISRUPTION_BUDGET in self.cluster.forbidden:
            return ()
        over = self._budgets.violating(pods)
        return [pod for pod in pods if pod.uid not in over]

    def shuffled(self, pods: Sequence[PodInfo]) -> None:
        self._budgets.spend(pods)
