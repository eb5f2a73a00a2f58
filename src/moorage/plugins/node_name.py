"""A pod that names its node fits no other."""

from collections.abc import Sequence

from moorage.engine.arrays import Mask, mask_of
from moorage.engine.plugin import Refusal, SteadyPlugin
from moorage.engine.shape import PodInfo


class NodeName(SteadyPlugin):
    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[Refusal]:
        name = pod.pod.spec.node_name
        if not name:
            return ()
        named = mask_of(self.cluster.rows.get(name, []), self.cluster.size)
        return [Refusal(~named, "node(s) didn't match the requested node name", hopeless=True)]
