"""The room that will be free once the pods that are leaving have gone."""

from collections.abc import Iterable

import numpy as np

from moorage.engine.cache.arrays import Ints
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.request_tallies import RequestTallies
from moorage.engine.cache.shape import PodInfo
from moorage.engine.cache.tally import Tally


class Leaving(Index):
    """What the pods request that are terminating, or about to be."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._requests = RequestTallies()

    def by_row(self, resource: str) -> Ints:
        return self._requests.sums.get(resource, Tally()).dense(self.cluster.size)

    def account_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        if pod.shape.terminating:
            self._requests.add(pod.shape, row, sign)

    def count_evicting(self, pod: PodInfo, row: int, sign: int) -> None:
        if not pod.shape.terminating:
            self._requests.add(pod.shape, row, sign)


def fits_in_sum(cluster: Cluster, needs: Iterable[tuple[str, int]]) -> bool:
    """Moves free nothing, so they help only a job that fits in all nodes' room together."""
    for name, amount in needs:
        free = cluster.resources[name].free.astype(np.float64)
        free += cluster.index(Leaving).by_row(name)
        if float(free.clip(0).sum(where=cluster.usable)) < amount:
            return False
    return True
