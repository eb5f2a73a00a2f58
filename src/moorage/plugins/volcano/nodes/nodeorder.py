"""Kubernetes' own scores, with Volcano's weights."""

from collections.abc import Callable, Sequence
from functools import partial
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
from moorage.plugins.volcano.framework.arguments import TierArgs, argument
from moorage.plugins.volcano.framework.hooks import JobPlugin
from moorage.plugins.volcano.framework.switches import Switches

_BALANCED = BalancedAllocationArgs((*CPU_AND_MEMORY, WeightedResource("nvidia.com/gpu")))


def _balance(cluster: Cluster) -> Plugin:
    """Volcano's weights were chosen for the formula that it was built with."""
    return NodeResourcesBalancedAllocation(_BALANCED, cluster, follows_version=False)


def _fit(strategy: Literal["LeastAllocated", "MostAllocated"]) -> Callable[[Cluster], Plugin]:
    return lambda c: NodeResourcesFit(NodeResourcesFitArgs(ScoringStrategy(strategy)), c)


class NodeOrderArgs(TierArgs, frozen=True):
    least: int = argument("leastrequested.weight", 1)
    most: int = argument("mostrequested.weight", 0)
    balanced: int = argument("balancedresource.weight", 1)
    nodes: int = argument("nodeaffinity.weight", 2)
    pods: int = argument("podaffinity.weight", 2)
    taints: int = argument("tainttoleration.weight", 3)
    images: int = argument("imagelocality.weight", 1)
    spread: int = argument("podtopologyspread.weight", 2)


def _scores(args: NodeOrderArgs) -> dict[str, tuple[int, Callable[[Cluster], Plugin]]]:
    """By the name that users see: the weight, and how to make the plugin."""
    return {
        "leastrequested": (args.least, _fit("LeastAllocated")),
        "mostrequested": (args.most, _fit("MostAllocated")),
        "balancedresource": (args.balanced, _balance),
        "nodeaffinity": (args.nodes, partial(NodeAffinity, NodeAffinityArgs())),
        "podaffinity": (args.pods, partial(InterPodAffinity, InterPodAffinityArgs(0))),
        "tainttoleration": (args.taints, partial(TaintToleration, NoArgs())),
        "imagelocality": (args.images, partial(ImageLocality, NoArgs())),
        "podtopologyspread": (args.spread, partial(PodTopologySpread, PodTopologySpread.Args())),
    }


class NodeOrder(JobPlugin):
    Args = NodeOrderArgs
    reads = (*InterPodAffinity.reads, *PodTopologySpread.reads)

    def __init__(self, args: NodeOrderArgs, switches: Switches, cluster: Cluster) -> None:
        super().__init__(args, switches, cluster)
        self._scorers = []
        for name, (weight, make) in _scores(args).items():
            if weight:
                self._scorers.append((make(cluster), weight))
                self._scorers[-1][0].name = name

    def scorers(self) -> Sequence[tuple[Plugin, int]]:
        return self._scorers
