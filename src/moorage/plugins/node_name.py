"""A pod that names its node fits no other."""

from collections.abc import Sequence

from moorage.engine.cache.arrays import Mask, mask_of
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import BatchablePlugin, Filter
from moorage.engine.framework.status import NodeStatus


class NodeName(BatchablePlugin, Filter):
    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[NodeStatus]:
        name = pod.pod.spec.node_name
        if not name:
            return ()
        named = mask_of(self.cluster.rows.get(name, []), self.cluster.size)
        return [
            NodeStatus(~named, "node(s) didn't match the requested node name", unresolvable=True)
        ]
