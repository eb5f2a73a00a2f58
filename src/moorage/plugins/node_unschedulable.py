"""Cordoned nodes take no new pods."""

from collections.abc import Sequence

from moorage.api.node import Node, Taint
from moorage.engine.cache.arrays import Mask, mask_of
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.shape import PodInfo
from moorage.engine.cache.tally import Tally
from moorage.engine.framework.plugin import BatchablePlugin, Filter, NoArgs
from moorage.engine.framework.status import NodeStatus

CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


class Cordons(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.nodes = Tally()

    def count_node(self, node: Node, row: int, sign: int) -> None:
        if node.spec.unschedulable:
            self.nodes.add(row, sign)


class NodeUnschedulable(BatchablePlugin, Filter):
    def __init__(self, args: NoArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._cordoned = cluster.index(Cordons).nodes

    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[NodeStatus]:
        if not self._cordoned or any(t.tolerates(CORDON) for t in pod.shape.spec.tolerations):
            return ()
        nodes = mask_of(self._cordoned.rows, self.cluster.size)
        return [NodeStatus(nodes, "node(s) were unschedulable", unresolvable=True)]
