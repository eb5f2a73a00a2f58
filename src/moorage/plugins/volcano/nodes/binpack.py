"""Prefers the nodes that the pod would leave fullest."""

from collections.abc import Sequence

from moorage.api.requests import CPU, MEMORY
from moorage.engine.cache.arrays import Floats, RowList
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import Plugin, Score
from moorage.plugins.volcano.framework.arguments import TierArgs, Weight, argument
from moorage.plugins.volcano.framework.hooks import JobPlugin
from moorage.plugins.volcano.framework.switches import Switches
from moorage.plugins.volcano.nodes.fullness import ResourceWeights, fullness, of_nodes


class BinpackArgs(TierArgs, frozen=True):
    weight: int = argument("binpack.weight", 1)
    cpu: Weight = argument("binpack.cpu", 1)
    memory: Weight = argument("binpack.memory", 1)
    resources: str = argument("binpack.resources", "")
    weights: ResourceWeights = argument("binpack.resources.*", {})


class Binpack(JobPlugin, Score):
    Args = BinpackArgs
    is_by_node = True

    def __init__(self, args: BinpackArgs, switches: Switches, cluster: Cluster) -> None:
        super().__init__(args, switches, cluster)
        self._weight = args.weight
        self._weights = args.weights | {CPU: args.cpu, MEMORY: args.memory}

    def scorers(self) -> Sequence[tuple[Plugin, int]]:
        return ((self, self._weight),) if self._weight else ()

    def score(self, pod: PodInfo, rows: RowList) -> Floats | None:
        return fullness(pod.shape.requests, of_nodes(self.cluster, rows), self._weights)
