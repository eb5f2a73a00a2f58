"""Taints keep off the pods that do not tolerate them."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import msgspec
import numpy as np

from moorage.api.affinity import Toleration
from moorage.api.node import Node, Taint
from moorage.engine.cache.arrays import Ints, Mask, RowList
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.row_caches import ClusterCache
from moorage.engine.cache.shape import PodInfo
from moorage.engine.cache.tally import KeySets
from moorage.engine.framework.plugin import (
    MAX_SCORE,
    BatchablePlugin,
    Filter,
    NoArgs,
    NormalizeScore,
)
from moorage.engine.framework.status import NodeStatus
from moorage.plugins.normalize import share_of_best

Tolerations = tuple[Toleration, ...]

_HARD, _SOFT = ("NoSchedule", "NoExecute"), ("PreferNoSchedule",)


def _intolerance(tolerations: Tolerations) -> Callable[[Taint], bool]:
    """A test for untolerated taints. It tries only tolerations of the taint's key or of none."""
    by_key: dict[str, set[Toleration]] = {}
    for each in tolerations:
        lasting = msgspec.structs.replace(each, toleration_seconds=None)
        by_key.setdefault(each.key, set()).add(lasting)
    general = by_key.get("", set())
    return lambda taint: (
        not any(each.tolerates(taint) for each in (*general, *by_key.get(taint.key, ())))
    )


@lru_cache(maxsize=256)
def _count_untolerated(taints: frozenset[Taint], tolerations: Tolerations) -> int:
    """Cached, since a change to any node makes every waiting pod ask again."""
    return sum(map(_intolerance(tolerations), taints))


class Taints(Index):
    """By tolerations, `barring` masks the closed nodes and `discouraging` counts soft taints."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.hard: KeySets[Taint] = KeySets()
        self.soft: KeySets[Taint] = KeySets()
        self.barring = ClusterCache(cluster.node_log, self._barring)
        self.discouraging = ClusterCache(cluster.node_log, self._discouraging)

    def count_node(self, node: Node, row: int, sign: int) -> None:
        if taints := node.spec.taints:
            for kept, effects in ((self.hard, _HARD), (self.soft, _SOFT)):
                kept.add(frozenset(t for t in taints if t.effect in effects), row, sign)

    def _barring(self, tolerations: Tolerations) -> Mask:
        return self._untolerated(self.hard, tolerations) > 0

    def _discouraging(self, tolerations: Tolerations) -> Ints:
        return self._untolerated(self.soft, tolerations)

    def _untolerated(self, taints: KeySets[Taint], tolerations: Tolerations) -> Ints:
        counts = np.zeros(self.cluster.size, np.int64)
        time_limit, is_untolerated = self.cluster.time_limit, _intolerance(tolerations)
        for taint, nodes in time_limit.each(taints.singly.items()):
            if is_untolerated(taint):
                counts[nodes.rows] += nodes.counts
        for many, nodes in time_limit.each(taints.whole.items(), per_check=1):
            counts[nodes.rows] += _count_untolerated(many, tolerations)
        return counts


class TaintToleration(BatchablePlugin, Filter, NormalizeScore):
    def __init__(self, args: NoArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._taints = cluster.index(Taints)

    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[NodeStatus]:
        if not self._taints.hard:
            return ()
        nodes = self._taints.barring[pod.shape.spec.tolerations]
        return [NodeStatus(nodes, "node(s) had untolerated taint(s)", unresolvable=True)]

    def score(self, pod: PodInfo, rows: RowList) -> Ints | int:
        if not self._taints.soft:
            return MAX_SCORE
        return self._taints.discouraging[pod.shape.spec.tolerations].take(rows)

    def normalize(self, raw: Ints) -> Ints:
        return MAX_SCORE - share_of_best(raw)
