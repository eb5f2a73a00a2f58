"""The fragmentation score for whole cards, in a tier."""

from collections.abc import Sequence

from moorage.engine.cache.cluster import Cluster
from moorage.engine.framework.plugin import Plugin
from moorage.plugins.gpu_fragmentation.plugin import GpuFragmentation, GpuFragmentationArgs
from moorage.plugins.volcano.framework.arguments import TierArgs, Weight, argument
from moorage.plugins.volcano.framework.hooks import JobPlugin
from moorage.plugins.volcano.framework.switches import Switches

_NAME = "gpu-fragmentation"


class GpuFragmentationTierArgs(TierArgs, frozen=True):
    weight: Weight = argument(f"{_NAME}.weight", 1)
    resource: str = argument(f"{_NAME}.resource", GpuFragmentationArgs().resource)


class GpuFragmentationInTier(JobPlugin):
    Args = GpuFragmentationTierArgs

    def __init__(
        self, args: GpuFragmentationTierArgs, switches: Switches, cluster: Cluster
    ) -> None:
        super().__init__(args, switches, cluster)
        self._weight = args.weight
        self._score = GpuFragmentation(GpuFragmentationArgs(args.resource), cluster)
        self._score.name = _NAME

    def scorers(self) -> Sequence[tuple[Plugin, int]]:
        return ((self._score, self._weight),) if self._weight else ()
