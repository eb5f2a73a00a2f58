"""The fragmentation score for whole cards, in a tier."""

from collections.abc import Sequence

from moorage.engine.cache.cluster import Cluster
from moorage.engine.framework.plugin import Plugin
from moorage.plugins.gpu_fragmentation.plugin import GpuFragmentation, GpuFragmentationArgs
from moorage.plugins.volcano.framework.arguments import Arguments
from moorage.plugins.volcano.framework.hooks import JobPlugin

_NAME = "gpu-fragmentation"


class GpuFragmentationInTier(JobPlugin):
    def __init__(self, args: Arguments, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._weight = args.weight(f"{_NAME}.weight", 1)
        resource = args.text(f"{_NAME}.resource", GpuFragmentationArgs().resource)
        self._score = GpuFragmentation(GpuFragmentationArgs(resource), cluster)
        self._score.name = _NAME

    def scorers(self) -> Sequence[tuple[Plugin, int]]:
        return ((self._score, self._weight),) if self._weight else ()
