"""A node's annotation can list controllers whose pods should go elsewhere."""

import msgspec
import numpy as np

from moorage.api.decode import decode
from moorage.api.meta import Model, OwnerReference
from moorage.api.node import Node
from moorage.engine.cache.arrays import Ints, RowList, mask_of
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.shape import PodInfo
from moorage.engine.cache.tally import Tallies
from moorage.engine.framework.plugin import MAX_SCORE, NoArgs, Score

ANNOTATION = "scheduler.alpha.kubernetes.io/preferAvoidPods"
_AVOIDABLE_KINDS = ("ReplicationController", "ReplicaSet")


class _Signature(Model, frozen=True):
    pod_controller: OwnerReference = OwnerReference()


class _Entry(Model, frozen=True):
    pod_signature: _Signature = _Signature()


class _Annotation(Model, frozen=True):
    prefer_avoid_pods: tuple[_Entry, ...] = ()


class _Avoided(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.nodes: Tallies[tuple[str, str]] = Tallies()  # by the controller's kind and UID

    def count_node(self, node: Node, row: int, sign: int) -> None:
        if not (text := node.metadata.annotations.get(ANNOTATION)):
            return
        try:
            entries = decode(text.encode(), _Annotation).prefer_avoid_pods
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            return  # an unreadable annotation avoids nothing
        for entry in entries:
            controller = entry.pod_signature.pod_controller
            if controller.kind in _AVOIDABLE_KINDS:
                self.nodes.add((controller.kind, controller.uid), row, sign)


class NodePreferAvoidPods(Score):
    def __init__(self, args: NoArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._avoided = cluster.index(_Avoided).nodes

    def score(self, pod: PodInfo, rows: RowList) -> Ints | int:
        controller = pod.shape.controller
        nodes = self._avoided.get((controller.kind, controller.uid)) if controller else None
        if not nodes:
            return MAX_SCORE
        return np.where(mask_of(nodes.rows, self.cluster.size).take(rows), 0, MAX_SCORE)
