"""The score for cards that are given whole, as a count of some extended resource."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from moorage.api.meta import Settings
from moorage.api.requests import is_extended
from moorage.engine.cache.arrays import Ints, Mask, RowList
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import Score
from moorage.plugins.gpu_fragmentation.stranding import Spare, Stranding

_MOST_CARDS = 10**9  # keeps costs inside int64, whatever a node claims


class GpuFragmentationArgs(Settings, frozen=True):
    resource: Annotated[str, Meta(description="The resource that counts cards.")] = "nvidia.com/gpu"

    def __post_init__(self) -> None:
        if not is_extended(self.resource):
            raise ValueError("resource must be a name with a domain, such as nvidia.com/gpu")


class WholeCards(Stranding):
    def __init__(self, cluster: Cluster, resource: str) -> None:
        super().__init__(
            cluster, resource, lambda shape: min(shape.requests.get(resource, 0), _MOST_CARDS)
        )
        self._resource = resource

    def cards_in(self, gpus: int) -> int:
        return gpus

    def has_spare(self, rows: RowList) -> Mask:
        column = self.cluster.resources[self._resource]
        return column.offered[rows] & (column.free[rows] > 0)

    def spare(self, rows: RowList, gpus: int | None) -> Spare:
        left = self.cluster.resources[self._resource].left_after(gpus or 0, rows)
        free = np.minimum(left, float(_MOST_CARDS))
        return Spare(free, free, free[:, None], free[:, None])


class GpuFragmentation(Score):
    Args = GpuFragmentationArgs

    def __init__(self, args: GpuFragmentationArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._cards = WholeCards(cluster, args.resource)

    def score(self, pod: PodInfo, rows: RowList) -> Ints | None:
        return self._cards.score(pod, rows)
