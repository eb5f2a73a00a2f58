"""Fills the network's domains one by one, so that whole ones stay free for gangs."""

import numpy as np

from moorage.api.requests import CPU, MEMORY, Amounts
from moorage.engine.cache.arrays import ALL_ROWS, Floats
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.domains import Domains
from moorage.engine.cache.row_caches import ClusterCache
from moorage.engine.framework.plugin import MAX_SCORE
from moorage.plugins.volcano.framework.arguments import TierArgs, Weight, argument
from moorage.plugins.volcano.framework.switches import Switches
from moorage.plugins.volcano.nodes.fullness import ResourceWeights, fullness

_PREFIX = "hypernode.binpack"
_FADING = 0.8


class PackingArgs(TierArgs, frozen=True):
    cpu: Weight = argument(f"{_PREFIX}.cpu", 1)
    memory: Weight = argument(f"{_PREFIX}.memory", 1)
    resources: str = argument(f"{_PREFIX}.resources", "")
    weights: ResourceWeights = argument(f"{_PREFIX}.resources.*", {})
    packs_pods: bool = argument(f"{_PREFIX}.normal-pod.enable", True)
    fading: float = argument(f"{_PREFIX}.normal-pod.fading", _FADING)


class Packing:
    def __init__(self, args: PackingArgs, switches: Switches, cluster: Cluster) -> None:
        self._cluster = cluster
        self._weights = args.weights | {CPU: args.cpu, MEMORY: args.memory}
        self._packs_pods = args.packs_pods
        self._fading = _FADING if args.fading < 0 else args.fading
        self._has_weights = any(k.startswith(_PREFIX) and "normal-pod" not in k for k in args.given)
        self._ranks_domains = switches.hyper_node_order
        self._sizes = ClusterCache(cluster.node_log, self._size)

    def of_domains(self, fabric: Domains, requests: Amounts, room: Floats) -> list[Floats]:
        """Keys for `lexsort`. Fullness counts before the `room` only if the conf gives weights."""
        scores = self._fullness(fabric, requests) if self._ranks_domains else None
        if scores is None:
            return [room]
        return [room, -scores] if self._has_weights else [-scores, room]

    def of_nodes(self, fabric: Domains, requests: Amounts) -> Floats | None:
        """For a pod with no networkTopology. A node counts as full where it has no domain."""
        if not self._packs_pods or not fabric.levels:
            return None
        if (scores := self._fullness(fabric, requests)) is None:
            return None
        # The whole cluster is one more tier, the same for every node.
        tiers = np.array([*fabric.levels, max(fabric.levels) + 1])
        heaviest = tiers[0] if self._fading <= 1 else tiers[-1]  # so that no power overflows
        weights = self._fading ** (fabric.tiers - heaviest)
        weights /= (self._fading ** (tiers - heaviest)).sum()
        room = fabric.spread(weights * (MAX_SCORE - scores), self._cluster.size)
        return np.maximum(MAX_SCORE - room, 0)

    def _fullness(self, fabric: Domains, requests: Amounts) -> Floats | None:
        def measure(name: str) -> tuple[Floats, Floats]:
            column = self._cluster.resources[name]
            return self._sizes[fabric, name], fabric.sums(column.really_free(ALL_ROWS))

        return fullness(requests, measure, self._weights)

    def _size(self, of: tuple[Domains, str]) -> Floats:
        """By domain, what its nodes offer of a resource."""
        return of[0].sums(self._cluster.resources[of[1]].allocatable)
