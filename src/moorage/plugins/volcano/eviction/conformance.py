"""The system's own pods are never evicted."""

from collections.abc import Iterable, Sequence

from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.plugins.volcano.framework.arguments import Arguments
from moorage.plugins.volcano.framework.hooks import JobPlugin
from moorage.plugins.volcano.framework.job import QuotaRequest, Victim
from moorage.plugins.volcano.framework.tiers import switched_on

_CRITICAL_CLASSES = ("system-cluster-critical", "system-node-critical")


def _is_critical(pod: PodInfo) -> bool:
    shape = pod.shape
    return shape.namespace == "kube-system" or shape.spec.priority_class_name in _CRITICAL_CLASSES


class Conformance(JobPlugin):
    guards_from_gangs = True

    def __init__(self, args: Arguments, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self.guards = switched_on(args, "preemptable", "reclaimable")

    def preemptable(self, request: QuotaRequest, candidates: Sequence[Victim]) -> Iterable[Victim]:
        return [victim for victim in candidates if not any(map(_is_critical, victim.pods))]

    reclaimable = preemptable

    def may_shuffle(self, pods: Sequence[PodInfo]) -> Iterable[PodInfo]:
        return [pod for pod in pods if not _is_critical(pod)]
