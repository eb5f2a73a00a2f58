"""The system's own pods are never evicted."""

from collections.abc import Iterable, Sequence

from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.plugins.volcano.framework.arguments import TierArgs
from moorage.plugins.volcano.framework.hooks import Preemptable, Reclaimable, ShuffleGuard
from moorage.plugins.volcano.framework.job import QuotaRequest, Victim
from moorage.plugins.volcano.framework.switches import Switches

_CRITICAL_CLASSES = ("system-cluster-critical", "system-node-critical")


def _is_critical(pod: PodInfo) -> bool:
    shape = pod.shape
    return shape.namespace == "kube-system" or shape.spec.priority_class_name in _CRITICAL_CLASSES


class Conformance(Preemptable, Reclaimable, ShuffleGuard):
    guards_gang_preempt = guards_gang_reclaim = True

    def __init__(self, args: TierArgs, switches: Switches, cluster: Cluster) -> None:
        super().__init__(args, switches, cluster)
        self.guards_preempt, self.guards_reclaim = switches.preemptable, switches.reclaimable

    def preemptable(self, request: QuotaRequest, candidates: Sequence[Victim]) -> Iterable[Victim]:
        return [victim for victim in candidates if not any(map(_is_critical, victim.pods))]

    reclaimable = preemptable

    def may_shuffle(self, pods: Sequence[PodInfo]) -> Iterable[PodInfo]:
        return [pod for pod in pods if not _is_critical(pod)]
