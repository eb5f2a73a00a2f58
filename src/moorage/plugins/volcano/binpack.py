"""Prefers the nodes that the pod would leave fullest."""

from collections.abc import Sequence

import numpy as np

from moorage.api.quantity import INT64_MAX
from moorage.api.requests import CPU, MEMORY
from moorage.engine.arrays import Floats, RowList
from moorage.engine.cluster import Cluster
from moorage.engine.jobs.arguments import Arguments
from moorage.engine.jobs.plugin import JobPlugin
from moorage.engine.plugin import MAX_SCORE, Plugin
from moorage.engine.shape import PodInfo


class Binpack(JobPlugin):
    def __init__(self, args: Arguments, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._weight = args.integer("binpack.weight", 1)
        keys = {name: f"binpack.resources.{name}" for name in args.names("binpack.resources")}
        keys |= {CPU: "binpack.cpu", MEMORY: "binpack.memory"}
        self._weights = {name: w for name, key in keys.items() if (w := args.weight(key, 1))}

    def scorers(self) -> Sequence[tuple[Plugin, int]]:
        return ((self, self._weight),) if self._weight else ()

    def score(self, pod: PodInfo, rows: RowList) -> Floats | None:
        requests = pod.shape.requests
        weights = {name: weight for name, weight in self._weights.items() if name in requests}
        if not weights:
            return None
        whole = sum(weights.values())
        scores, fits = np.full(len(rows), float(MAX_SCORE)), np.ones(len(rows), np.bool_)
        for name, weight in weights.items():
            column = self.cluster.resources[name]
            left = column.really_free(rows) - float(min(requests[name], INT64_MAX))
            fits &= left >= 0
            scores -= left / column.divisor.take(rows) * (MAX_SCORE * weight / whole)
        scores *= fits
        return scores
