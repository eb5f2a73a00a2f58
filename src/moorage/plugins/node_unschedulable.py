"""Cordoned nodes take no new pods."""

from collections.abc import Sequence

from moorage.api.node import Node, Taint
from moorage.engine.arrays import Mask, mask_of
from moorage.engine.cluster import Cluster, Index
from moorage.engine.plugin import NoArgs, Refusal, SteadyPlugin
from moorage.engine.shape import PodInfo
from moorage.engine.tally import Tally

CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


class _Cordons(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.nodes = Tally()

    def count_node(self, node: Node, row: int, sign: int) -> None:
        if node.spec.unschedulable:
            self.nodes.add(row, sign)


class NodeUnschedulable(SteadyPlugin):
    def __init__(self, args: NoArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._cordoned = cluster.index(_Cordons).nodes

    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[Refusal]:
        if not self._cordoned or any(t.tolerates(CORDON) for t in pod.shape.spec.tolerations):
            return ()
        nodes = mask_of(self._cordoned.rows, self.cluster.size)
        return [Refusal(nodes, "node(s) were unschedulable", hopeless=True)]
