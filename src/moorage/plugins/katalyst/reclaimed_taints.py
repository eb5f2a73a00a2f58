"""A taint on a node's CNR keeps `reclaimed_cores` pods off the node."""

from collections.abc import Sequence
from typing import Any

from moorage.api.access import Kinds
from moorage.api.katalyst.nodes import CNR
from moorage.api.katalyst.qos import QOS_LEVEL, QosSettings, qos_level
from moorage.api.meta import Kind, Settings
from moorage.api.node import Node
from moorage.engine.cache.arrays import Mask, mask_of
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.shape import PodInfo
from moorage.engine.cache.tally import Tally
from moorage.engine.framework.plugin import Filter
from moorage.engine.framework.status import NodeStatus


class ReclaimedTaintsArgs(Settings, frozen=True):
    qos: QosSettings = QosSettings()


class _Tainted(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.nodes = Tally()
        self._names: set[str] = set()  # of tainted CNRs
        self._rows: dict[str, int] = {}  # of the nodes that have been counted

    def count_node(self, node: Node, row: int, sign: int) -> None:
        if sign > 0:
            self._rows[node.key] = row
        else:
            del self._rows[node.key]
        if node.key in self._names:
            self.nodes.add(row, sign)

    def count_object(self, kind: Kind[Any], item: Any, sign: int) -> None:
        if kind is CNR and any(taint.repels_reclaimed for taint in item.spec.taints):
            self._names ^= {item.key}
            if item.key in self._rows:
                self.nodes.add(self._rows[item.key], sign)


class ReclaimedTaints(Filter):
    Args = ReclaimedTaintsArgs
    reads = (CNR,)

    def __init__(self, args: ReclaimedTaintsArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._qos = args.qos
        self._tainted = cluster.index(_Tainted).nodes
        cluster.shaping_annotations.update([QOS_LEVEL], *args.qos.aliases.values())

    def rests_on(self, pod: PodInfo) -> Kinds:
        return self.reads if self._is_reclaimed(pod) else ()

    def _is_reclaimed(self, pod: PodInfo) -> bool:
        return qos_level(pod.pod.metadata.annotations, self._qos) == "reclaimed_cores"

    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[NodeStatus]:
        if not self._tainted or not self._is_reclaimed(pod):
            return ()
        nodes = mask_of(self._tainted.rows, self.cluster.size)
        return [
            NodeStatus(
                nodes, "node(s) were tainted against reclaimed_cores pods", unresolvable=True
            )
        ]
