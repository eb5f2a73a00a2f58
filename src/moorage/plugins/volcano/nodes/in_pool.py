"""Jobs use only ready nodes of their scheduler's pool."""

from collections.abc import Sequence
from contextlib import suppress

from moorage.api.node import Node
from moorage.api.quantity import VAST
from moorage.api.requests import CPU, MEMORY, Amounts
from moorage.engine.cache.arrays import Mask
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import BatchablePlugin, Filter, NoArgs
from moorage.engine.framework.status import NodeStatus
from moorage.plugins.volcano.framework.pool import Pool


class InPool(BatchablePlugin, Filter):
    """Part of every profile that has tiers."""

    def __init__(self, args: NoArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._pool = cluster.index(Pool)

    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[NodeStatus]:
        pool = self._pool
        if not pool.unready and not pool.any_of:
            return ()
        why = "were not ready, or not selected" if pool.any_of else "were not ready"
        return [NodeStatus(~pool.nodes, f"node(s) {why}", unresolvable=True)]


def oversubscribed(node: Node, offer: Amounts) -> Amounts:
    """Add what a node's annotations offer beyond its allocatable, in millicores and bytes."""
    for resource in (CPU, MEMORY):
        if text := node.metadata.annotations.get(f"volcano.sh/oversubscription-{resource}"):
            with suppress(ValueError, OverflowError):
                extra = min(max(int(float(text)), 0), VAST)
                offer = offer | {resource: offer.get(resource, 0) + extra}
    return offer
