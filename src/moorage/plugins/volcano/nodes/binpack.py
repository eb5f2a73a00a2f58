"""Prefers the nodes that the pod would leave fullest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from moorage.api.requests import CPU, MEMORY
from moorage.engine.cache.arrays import Floats, RowList, Rows, gathered
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.row_caches import StateCache
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import Plugin, Score
from moorage.plugins.volcano.framework.arguments import TierArgs, Weight, argument
from moorage.plugins.volcano.framework.hooks import JobPlugin
from moorage.plugins.volcano.framework.switches import Switches
from moorage.plugins.volcano.nodes.fullness import ResourceWeights, fullness, of_nodes

_Requests = tuple[tuple[str, int], ...]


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
        self._scores = StateCache(cluster.row_log, self._fullness, cluster.resources.state)

    def scorers(self) -> Sequence[tuple[Plugin, int]]:
        return ((self, self._weight),) if self._weight else ()

    def score(self, pod: PodInfo, rows: RowList) -> Floats | None:
        requests = self._counted(pod)
        return gathered(self._scores[requests], rows) if requests else None  # type: ignore[return-value]

    def score_one(self, pod: PodInfo, row: int) -> float:
        requests = self._counted(pod)
        return self._scores.one(requests, row) if requests else 0

    def _counted(self, pod: PodInfo) -> _Requests:
        return tuple([each for each in pod.shape.requests.items() if self._weights.get(each[0])])

    def _fullness(self, requests: _Requests, rows: Rows) -> Any:
        chosen = np.array([rows]) if isinstance(rows, int) else rows
        scores: Any = fullness(dict(requests), of_nodes(self.cluster, chosen), self._weights)
        return scores.item(0) if isinstance(rows, int) else scores
