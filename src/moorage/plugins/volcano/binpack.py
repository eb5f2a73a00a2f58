"""Prefers the nodes that the pod would leave fullest."""

from collections.abc import Sequence

from moorage.api.requests import CPU, MEMORY
from moorage.engine.arrays import Floats, RowList
from moorage.engine.cluster import Cluster
from moorage.engine.jobs.arguments import Arguments
from moorage.engine.jobs.plugin import JobPlugin
from moorage.engine.plugin import Plugin
from moorage.engine.shape import PodInfo
from moorage.plugins.volcano.fullness import fullness


class Binpack(JobPlugin):
    def __init__(self, args: Arguments, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._weight = args.integer("binpack.weight", 1)
        keys = {name: f"binpack.resources.{name}" for name in args.names("binpack.resources")}
        keys |= {CPU: "binpack.cpu", MEMORY: "binpack.memory"}
        self._weights = {name: args.weight(key, 1) for name, key in keys.items()}

    def scorers(self) -> Sequence[tuple[Plugin, int]]:
        return ((self, self._weight),) if self._weight else ()

    def score(self, pod: PodInfo, rows: RowList) -> Floats | None:
        return fullness(self.cluster, pod.shape.requests, rows, self._weights)
