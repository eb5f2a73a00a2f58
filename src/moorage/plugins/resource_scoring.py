"""What the two resource scores share: which resources count for a pod, and the caching."""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta

from moorage.api.meta import Settings
from moorage.api.requests import BASIC_RESOURCES, CPU, MEMORY, Amounts, is_counted
from moorage.engine.arrays import Ints, RowList, Rows, gathered
from moorage.engine.caches import RowCache
from moorage.engine.cluster import Cluster
from moorage.engine.plugin import SteadyPlugin
from moorage.engine.shape import PodInfo, Shape


class WeightedResource(Settings, frozen=True):
    name: str
    weight: Annotated[int, Meta(ge=0, le=100, description="0 means 1.")] = 1


CPU_AND_MEMORY = (WeightedResource(CPU), WeightedResource(MEMORY))

Weights = tuple[tuple[str, int], ...]  # by resource
# The resources that count, and the pod's request for each. Pods that agree share cached scores.
ScoredRequests = tuple[Weights, tuple[int, ...]]


class ResourceScore(SteadyPlugin):
    unscored: int | None = None  # what `score` says if no resource counts

    def __init__(self, args: Any, cluster: Cluster, resources: Sequence[WeightedResource]) -> None:
        super().__init__(args, cluster)
        self._weights = tuple(
            (each.name, each.weight or 1)
            for each in resources or CPU_AND_MEMORY
            if is_counted(each.name)
        )
        self._all_basic = all(name in BASIC_RESOURCES for name, _ in self._weights)
        self._scores = RowCache(cluster.row_log, self._score_rows)

    def score(self, pod: PodInfo, rows: RowList) -> Ints | int | None:
        column = self.score_all(pod)
        return self.unscored if column is None else gathered(column, rows)

    def score_all(self, pod: PodInfo) -> Ints | None:
        requests = pod.shape.derived(self._scored)
        return self._scores[requests] if requests else None

    def score_one(self, pod: PodInfo, row: int) -> int:
        requests = pod.shape.derived(self._scored)
        return self._score_rows(requests, row) if requests else 0

    def _counted(self, requests: Amounts) -> ScoredRequests | None:
        """A pod that needs no GPU is neither drawn to nor kept from nodes by their GPUs."""
        weights = self._weights
        if not self._all_basic:
            weights = tuple(w for w in weights if w[0] in BASIC_RESOURCES or requests.get(w[0]))
        return (weights, tuple([requests.get(name, 0) for name, _ in weights])) if weights else None

    def _scored(self, shape: Shape) -> ScoredRequests | None:
        raise NotImplementedError

    def _score_rows(self, requests: ScoredRequests, rows: Rows) -> Any:
        raise NotImplementedError
