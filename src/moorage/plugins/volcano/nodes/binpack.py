"""Prefers the nodes that the pod would leave fullest."""

from collections.abc import Sequence

from moorage.engine.cache.arrays import Floats, RowList
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import Plugin, Score
from moorage.plugins.volcano.framework.arguments import Arguments
from moorage.plugins.volcano.framework.hooks import JobPlugin
from moorage.plugins.volcano.nodes.fullness import fullness, of_nodes, packing_weights


class Binpack(JobPlugin, Score):
    def __init__(self, args: Arguments, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._weight = args.integer("binpack.weight", 1)
        self._weights = packing_weights(args, "binpack")

    def scorers(self) -> Sequence[tuple[Plugin, int]]:
        return ((self, self._weight),) if self._weight else ()

    def score(self, pod: PodInfo, rows: RowList) -> Floats | None:
        return fullness(pod.shape.requests, of_nodes(self.cluster, rows), self._weights)
