"""Prefer nodes that already hold the pod's images."""

from itertools import islice

import numpy as np

from moorage.api.limits import IMAGE_NAMES
from moorage.api.node import Node
from moorage.engine.arrays import Ints, RowList
from moorage.engine.caches import ClusterCache
from moorage.engine.cluster import Cluster, Index
from moorage.engine.plugin import MAX_SCORE, NoArgs, SteadyPlugin
from moorage.engine.shape import PodInfo, Shape
from moorage.engine.tally import Tallies

_WORTH_NOTHING = 23 << 20
_WORTH_MOST_PER_CONTAINER = 1000 << 20


def _image_names(shape: Shape) -> tuple[str, ...]:
    images = (container.image for container in shape.spec.init_containers + shape.spec.containers)
    return tuple(name if ":" in name.rpartition("/")[2] else f"{name}:latest" for name in images)


class _Images(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.nodes: Tallies[str] = Tallies()
        self.sizes: dict[str, int] = {}  # as first reported

    def count_node(self, node: Node, row: int, sign: int) -> None:
        held = ((name, image.size_bytes) for image in node.status.images for name in image.names)
        for name, size in islice(held, IMAGE_NAMES):
            self.sizes.setdefault(name, size)
            self.nodes.add(name, row, sign)
            if name not in self.nodes:
                del self.sizes[name]


class ImageLocality(SteadyPlugin):
    def __init__(self, args: NoArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._images = cluster.index(_Images)
        self._scores = ClusterCache(cluster.node_log, self._score_nodes)

    def score(self, pod: PodInfo, rows: RowList) -> Ints | int:
        names = pod.shape.derived(_image_names) if self._images.nodes else ()
        if self._images.nodes.keys().isdisjoint(names):
            return 0
        return self._scores[names].take(rows)

    def _score_nodes(self, names: tuple[str, ...]) -> Ints:
        most = _WORTH_MOST_PER_CONTAINER * len(names)
        held = np.zeros(self.cluster.size, np.int64)
        for name in names:
            if nodes := self._images.nodes.get(name):
                # A rare image counts for less, or its few nodes would draw every pod.
                share = len(nodes) / self.cluster.node_count
                held[nodes.rows] += min(int(self._images.sizes[name] * share), most)
        above_floor: Ints = held.clip(_WORTH_NOTHING, most) - _WORTH_NOTHING
        return MAX_SCORE * above_floor // (most - _WORTH_NOTHING)
