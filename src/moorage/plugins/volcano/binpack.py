"""Prefers the nodes that the pod would leave fullest."""

from collections.abc import Sequence

from moorage.engine.arrays import Floats, RowList
from moorage.engine.cluster import Cluster
from moorage.engine.jobs.arguments import Arguments
from moorage.engine.jobs.plugin import JobPlugin
from moorage.engine.plugin import Plugin
from moorage.engine.shape import PodInfo
from moorage.plugins.volcano.fullness import fullness, of_nodes, packing_weights


class Binpack(JobPlugin):
    def __init__(self, args: Arguments, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._weight = args.integer("binpack.weight", 1)
        self._weights = packing_weights(args, "binpack")

    def scorers(self) -> Sequence[tuple[Plugin, int]]:
        return ((self, self._weight),) if self._weight else ()

    def score(self, pod: PodInfo, rows: RowList) -> Floats | None:
        return fullness(pod.shape.requests, of_nodes(self.cluster, rows), self._weights)
