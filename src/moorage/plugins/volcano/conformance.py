"""The system's own pods are never evicted."""

from collections.abc import Iterable, Sequence

from moorage.engine.cluster import Cluster
from moorage.engine.jobs.arguments import Arguments
from moorage.engine.jobs.model import Claim, Victim
from moorage.engine.jobs.plugin import JobPlugin
from moorage.engine.jobs.tiers import switched_on
from moorage.engine.shape import PodInfo

_CRITICAL_CLASSES = ("system-cluster-critical", "system-node-critical")


def _is_critical(pod: PodInfo) -> bool:
    shape = pod.shape
    return shape.namespace == "kube-system" or shape.spec.priority_class_name in _CRITICAL_CLASSES


class Conformance(JobPlugin):
    guards_from_gangs = True

    def __init__(self, args: Arguments, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self.guards = switched_on(args, "preemptable", "reclaimable")

    def preemptable(self, claim: Claim, candidates: Sequence[Victim]) -> Iterable[Victim]:
        return [victim for victim in candidates if not any(map(_is_critical, victim.pods))]

    reclaimable = preemptable

    def may_shuffle(self, pods: Sequence[PodInfo]) -> Iterable[PodInfo]:
        return [pod for pod in pods if not _is_critical(pod)]
