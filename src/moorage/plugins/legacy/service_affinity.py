"""Keep a Service's pods together under some node labels, and apart under others."""

from collections.abc import Hashable, Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta

from moorage.api.access import Kinds
from moorage.api.selectors import from_labels
from moorage.api.workloads import SERVICE
from moorage.engine.cache.arrays import Ints, Mask, RowList
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.labels import MISSING
from moorage.engine.cache.node_selection import NodeSelection
from moorage.engine.cache.pod_counts import PodCounts
from moorage.engine.cache.pod_query import PodQuery
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.cache.tally import Counts, Tally
from moorage.engine.framework.plugin import MAX_SCORE, Filter, Score
from moorage.engine.framework.status import NodeStatus
from moorage.plugins.legacy.label_keys import LabelKeyLists
from moorage.plugins.siblings import Siblings


class ServiceAffinityArgs(LabelKeyLists, frozen=True):
    affinity_labels: Annotated[
        tuple[str, ...], Meta(description="Node labels that a Service's like pods must agree on.")
    ] = ()
    anti_affinity_labels_preference: Annotated[
        tuple[str, ...], Meta(description="Node labels over which to spread a Service's pods.")
    ] = ()


class ServiceAffinity(Filter, Score):
    Args = ServiceAffinityArgs
    reads = (SERVICE,)

    def __init__(self, args: ServiceAffinityArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._together = args.affinity_labels
        self._apart = args.anti_affinity_labels_preference
        self._siblings = cluster.index(Siblings)
        self._counts = cluster.index(PodCounts)
        self._selection = cluster.shared(NodeSelection)

    def rests_on(self, pod: PodInfo) -> Kinds:
        return self.reads if self._is_undecided(pod) else ()

    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[NodeStatus]:
        values = self._labels_near_peers(pod) | pod.shape.spec.node_selector
        wanted = from_labels({key: values[key] for key in self._together if key in values})
        if not wanted:
            return ()
        nodes = ~self._selection.with_labels(wanted)
        return [NodeStatus(nodes, "node(s) didn't match service affinity")]

    def signatures(self, pods: Sequence[PodInfo]) -> Sequence[Hashable]:
        return [pod.shape for pod in pods]

    def depends_on_pods(self, pod: PodInfo) -> bool:
        return self._is_undecided(pod) and bool(self._siblings.service_selectors(pod.shape))

    may_need_neighbours = depends_on_pods

    def depends_on_pod(self, pod: PodInfo, other: Shape) -> bool:
        return self.depends_on_pods(pod) and pod.shape.derived(_peers).matches(other, self.cluster)

    def score(self, pod: PodInfo, rows: RowList) -> Ints | None:
        """The share of the first Service's pods that are in other domains, as a mean over keys."""
        if not self._apart:
            return None
        members = self._members(pod.shape)
        total = int(members.counts.sum())
        scores = np.zeros(len(rows))
        for key in self._apart:
            column = self.cluster.labels[key]
            here = column.sums(members.rows, members.counts)
            by_domain = MAX_SCORE * (total - here) / total if total else here + MAX_SCORE
            by_domain[MISSING] = 0
            scores += by_domain.take(column.ids.take(rows))
        return (scores / len(self._apart)).astype(np.int64)

    def _is_undecided(self, pod: PodInfo) -> bool:
        return any(key not in pod.shape.spec.node_selector for key in self._together)

    def _labels_near_peers(self, pod: PodInfo) -> dict[str, str]:
        """The labels of one peer's node. Any will do, since this rule has made them agree."""
        if not self.depends_on_pods(pod):
            return {}
        rows = np.sort(self._counts.matching(pod.shape.derived(_peers)).rows)
        node = next(filter(None, (self.cluster.nodes[row] for row in rows)), None)
        return node.metadata.labels if node else {}

    def _members(self, pod: Shape) -> Counts:
        services = self._siblings.service_selectors(pod)
        if not services:
            return Tally()
        query = PodQuery(services[0], frozenset([pod.namespace]), skips_terminating=True)
        return self._counts.matching(query)


def _peers(shape: Shape) -> PodQuery:
    return PodQuery(from_labels(shape.labels), frozenset([shape.namespace]))
