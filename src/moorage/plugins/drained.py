"""For simulations: the nodes of a drain take no pods. No configuration can name it."""

from collections.abc import Callable, Sequence

from moorage.api.node import Node
from moorage.api.pod import Pod
from moorage.engine.cache.arrays import Mask, mask_of
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import BatchablePlugin, Filter, NoArgs
from moorage.engine.framework.status import NodeStatus


class Drained(BatchablePlugin, Filter):
    """Keeps pods off the nodes, whatever they tolerate and whichever plugins are enabled."""

    def __init__(
        self, nodes: Sequence[Node], cluster: Cluster, exempts: Callable[[Pod], bool]
    ) -> None:
        super().__init__(NoArgs(), cluster)
        self._exempts = exempts
        self._rows = [cluster.rows[node.key] for node in nodes]  # a row lasts as long as its node

    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[NodeStatus]:
        if self._exempts(pod.pod):
            return ()
        nodes = mask_of(self._rows, self.cluster.size)
        return [NodeStatus(nodes, "node(s) were unschedulable", unresolvable=True)]
