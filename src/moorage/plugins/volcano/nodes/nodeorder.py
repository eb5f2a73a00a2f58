"""Kubernetes' own scores, with Volcano's weights."""

from collections.abc import Callable, Sequence
from typing import Literal

from moorage.engine.cache.cluster import Cluster
from moorage.engine.framework.plugin import NoArgs, Plugin
from moorage.plugins.balanced_allocation import (
    BalancedAllocationArgs,
    NodeResourcesBalancedAllocation,
)
from moorage.plugins.image_locality import ImageLocality
from moorage.plugins.inter_pod_affinity import InterPodAffinity, InterPodAffinityArgs
from moorage.plugins.node_affinity import NodeAffinity, NodeAffinityArgs
from moorage.plugins.node_resources_fit import (
    NodeResourcesFit,
    NodeResourcesFitArgs,
    ScoringStrategy,
)
from moorage.plugins.resource_scoring import CPU_AND_MEMORY, WeightedResource
from moorage.plugins.taint_toleration import TaintToleration
from moorage.plugins.topology_spread import PodTopologySpread
from moorage.plugins.volcano.framework.arguments import Arguments
from moorage.plugins.volcano.framework.hooks import JobPlugin

_BALANCED = BalancedAllocationArgs((*CPU_AND_MEMORY, WeightedResource("nvidia.com/gpu")))


def _balance(cluster: Cluster) -> Plugin:
    """Volcano's weights were chosen for the formula that it was built with."""
    return NodeResourcesBalancedAllocation(_BALANCED, cluster, follows_version=False)


def _fit(strategy: Literal["LeastAllocated", "MostAllocated"]) -> Callable[[Cluster], Plugin]:
    return lambda c: NodeResourcesFit(NodeResourcesFitArgs(ScoringStrategy(strategy)), c)


# By the first part of its argument's name: the default weight, and how to make it.
_SCORES: dict[str, tuple[int, Callable[[Cluster], Plugin]]] = {
    "leastrequested": (1, _fit("LeastAllocated")),
    "mostrequested": (0, _fit("MostAllocated")),
    "balancedresource": (1, _balance),
    "nodeaffinity": (2, lambda c: NodeAffinity(NodeAffinityArgs(), c)),
    "podaffinity": (2, lambda c: InterPodAffinity(InterPodAffinityArgs(0), c)),
    "tainttoleration": (3, lambda c: TaintToleration(NoArgs(), c)),
    "imagelocality": (1, lambda c: ImageLocality(NoArgs(), c)),
    "podtopologyspread": (2, lambda c: PodTopologySpread(PodTopologySpread.Args(), c)),
}


class NodeOrder(JobPlugin):
    reads = (*InterPodAffinity.reads, *PodTopologySpread.reads)

    def __init__(self, args: Arguments, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._scorers = []
        for name, (default, make) in _SCORES.items():
            if weight := args.integer(f"{name}.weight", default):
                self._scorers.append((make(cluster), weight))
                self._scorers[-1][0].name = name

    def scorers(self) -> Sequence[tuple[Plugin, int]]:
        return self._scorers
