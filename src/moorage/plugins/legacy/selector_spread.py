"""Spread the pods of a Service or controller over nodes, and twice as hard over zones."""

import numpy as np
from numpy.typing import NDArray

from moorage.api.node import ZONE_LABEL
from moorage.engine.cache.arrays import Ints, RowList
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.labels import MISSING
from moorage.engine.cache.pod_counts import PodCounts
from moorage.engine.cache.pod_query import PodQuery
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import MAX_SCORE, NoArgs, Score
from moorage.plugins.siblings import SIBLING_KINDS, Siblings

_ZONE_SHARE = 2 / 3


class SelectorSpread(Score):
    reads = SIBLING_KINDS

    def __init__(self, args: NoArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._siblings = cluster.index(Siblings)
        self._counts = cluster.index(PodCounts)

    def score(self, pod: PodInfo, rows: RowList) -> Ints | None:
        shape = pod.shape
        selector = () if shape.spec.topology_spread_constraints else self._siblings.selector(shape)
        if not selector:
            return None
        query = PodQuery(selector, frozenset([shape.namespace]), skips_terminating=True)
        on_node = self._counts.matching(query).dense(self.cluster.size).take(rows)
        zones = self.cluster.labels[ZONE_LABEL]
        zone_ids = zones.ids.take(rows)
        by_node = _emptiness(on_node)
        by_zone = _emptiness(zones.sums(rows, on_node)).take(zone_ids)
        blended = by_node * (1 - _ZONE_SHARE) + by_zone * _ZONE_SHARE
        return np.where(zone_ids == MISSING, by_node, blended).astype(np.int64)


def _emptiness(counts: Ints) -> NDArray[np.float64]:
    most = max(int(counts.max()), 1)
    return MAX_SCORE * ((most - counts) / most)
