"""The score that comes with queues. It packs GPUs, and leaves other pods to spread."""

import numpy as np

from moorage.api.node import Node
from moorage.api.requests import is_extended
from moorage.engine.cache.arrays import Ints, Mask, RowList
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.row_caches import ClusterCache
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.framework.plugin import MAX_SCORE, NoArgs, Score
from moorage.plugins.devices.counts import DeviceCounts
from moorage.plugins.queues.ledger import QueueLedger
from moorage.plugins.queues.shares import claims_of

WEIGHT = 10  # one GPU in eight then outweighs what spreading by CPU and memory can give

_ACCELERATORS = ("gpu", "tpu", "npu", "neuron", "gaudi", "mig-")


def is_accelerator(resource: str) -> bool:
    name = resource.rpartition("/")[2].lower()
    return is_extended(resource) and any(word in name for word in _ACCELERATORS)


def _accelerators(shape: Shape) -> list[tuple[str, int]]:
    return [(name, amount) for name, amount in shape.requests.items() if is_accelerator(name)]


class _Accelerated(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.rows: set[int] = set()

    def count_node(self, node: Node, row: int, sign: int) -> None:
        offers = self.cluster.offer_of(node).items()
        if sign > 0 and any(amount and is_accelerator(name) for name, amount in offers):
            self.rows.add(row)
        else:
            self.rows.discard(row)


class QueuePacking(Score):
    """A pod goes where it leaves the fewest GPUs free, in a pool where it is within its quota.

    One that needs no GPU prefers the nodes that have none, where it can strand none.
    """

    is_by_node = True

    def __init__(self, args: NoArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._ledger = cluster.index(QueueLedger)
        self._accelerated = cluster.index(_Accelerated)
        self._masks: ClusterCache[None, Mask] = ClusterCache(
            cluster.node_log, lambda _: cluster.mask(list(self._accelerated.rows))
        )

    def is_batchable(self, pod: PodInfo) -> bool:
        return not (pod.shape.derived(_accelerators) or self._has_pool_quota(pod))

    def score(self, pod: PodInfo, rows: RowList) -> Ints | None:
        scores = np.zeros(len(rows), np.int64)
        if wanted := pod.shape.derived(_accelerators):
            for name, amount in wanted:
                column = self.cluster.shared(DeviceCounts).columns([name])[name]
                free = (1 - column.share_taken(amount, rows)) * column.allocatable[rows]
                largest = max(column.allocatable.max(), 1)
                scores += (MAX_SCORE * (1 - free / largest) / len(wanted)).round().astype(np.int64)
        elif self._accelerated.rows and not pod.shape.spec.resource_claims:
            scores += ~self._masks[None].take(rows) * (MAX_SCORE // WEIGHT)
        if self._has_pool_quota(pod):
            for claim in claims_of(self._ledger, [pod]):
                scores += self._ledger.nodes_of(claim.pool).take(rows) * 2 * MAX_SCORE
        return scores

    def _has_pool_quota(self, pod: PodInfo) -> bool:
        tree = self._ledger.tree
        return tree.has_pools and not tree.governed.isdisjoint(pod.shape.requests)
