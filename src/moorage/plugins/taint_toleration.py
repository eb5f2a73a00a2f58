"""Taints keep off the pods that do not tolerate them."""

from collections.abc import Sequence

import numpy as np

from moorage.api.affinity import Toleration
from moorage.api.node import Node, Taint
from moorage.engine.arrays import Ints, Mask, RowList
from moorage.engine.caches import ClusterCache
from moorage.engine.cluster import Cluster, Index
from moorage.engine.plugin import MAX_SCORE, NoArgs, Refusal, SteadyPlugin
from moorage.engine.shape import PodInfo
from moorage.engine.tally import Tallies
from moorage.plugins.normalize import share_of_best

Tolerations = tuple[Toleration, ...]


class Taints(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.hard: Tallies[Taint] = Tallies()
        self.soft: Tallies[Taint] = Tallies()
        self.barring = ClusterCache(cluster.node_log, self._barring)
        self.discouraging = ClusterCache(cluster.node_log, self._discouraging)

    def count_node(self, node: Node, row: int, sign: int) -> None:
        for taint in node.spec.taints:
            if taint.effect == "PreferNoSchedule":
                self.soft.add(taint, row, sign)
            elif taint.effect in ("NoSchedule", "NoExecute"):
                self.hard.add(taint, row, sign)

    def _barring(self, tolerations: Tolerations) -> Mask:
        return self._untolerated(self.hard, tolerations) > 0

    def _discouraging(self, tolerations: Tolerations) -> Ints:
        return self._untolerated(self.soft, tolerations)

    def _untolerated(self, taints: Tallies[Taint], tolerations: Tolerations) -> Ints:
        counts = np.zeros(self.cluster.size, np.int64)
        for taint, nodes in taints.items():
            if not any(toleration.tolerates(taint) for toleration in tolerations):
                counts[nodes.rows] += nodes.counts
        return counts


class TaintToleration(SteadyPlugin):
    def __init__(self, args: NoArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._taints = cluster.index(Taints)

    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[Refusal]:
        if not self._taints.hard:
            return ()
        nodes = self._taints.barring[pod.shape.spec.tolerations]
        return [Refusal(nodes, "node(s) had untolerated taint(s)", hopeless=True)]

    def score(self, pod: PodInfo, rows: RowList) -> Ints | int:
        if not self._taints.soft:
            return MAX_SCORE
        return self._taints.discouraging[pod.shape.spec.tolerations].take(rows)

    def normalize(self, raw: Ints) -> Ints:
        return MAX_SCORE - share_of_best(raw)
