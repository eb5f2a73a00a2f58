"""Keep a Service's pods together under some node labels, and apart under others."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta

from moorage.api.access import Kinds
from moorage.api.selectors import from_labels
from moorage.api.workloads import SERVICE
from moorage.engine.arrays import Ints, Mask, RowList
from moorage.engine.cluster import Cluster
from moorage.engine.labels import MISSING
from moorage.engine.node_selection import NodeSelection
from moorage.engine.plugin import MAX_SCORE, Plugin, Refusal
from moorage.engine.pod_counts import PodCounts
from moorage.engine.pod_query import PodQuery
from moorage.engine.shape import PodInfo, Shape
from moorage.engine.tally import Tally
from moorage.plugins.legacy.label_keys import LabelKeyLists
from moorage.plugins.siblings import Siblings


class ServiceAffinityArgs(LabelKeyLists, frozen=True):
    affinity_labels: Annotated[
        tuple[str, ...], Meta(description="Node labels that a Service's like pods must agree on.")
    ] = ()
    anti_affinity_labels_preference: Annotated[
        tuple[str, ...], Meta(description="Node labels over which to spread a Service's pods.")
    ] = ()


class ServiceAffinity(Plugin):
    Args = ServiceAffinityArgs
    reads = (SERVICE,)

    def __init__(self, args: ServiceAffinityArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._together = args.affinity_labels
        self._apart = args.anti_affinity_labels_preference
        self._siblings = cluster.index(Siblings)
        self._counts = cluster.index(PodCounts)
        self._selection = cluster.index(NodeSelection)

    def rests_on(self, pod: PodInfo) -> Kinds:
        return self.reads if self._is_undecided(pod) else ()

    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[Refusal]:
        values = self._labels_near_peers(pod) | pod.shape.spec.node_selector
        wanted = from_labels({key: values[key] for key in self._together if key in values})
        if not wanted:
            return ()
        nodes = ~self._selection.with_labels(wanted)
        return [Refusal(nodes, "node(s) didn't match service affinity")]

    def minds_neighbours(self, pod: PodInfo) -> bool:
        return self._is_undecided(pod) and bool(self._siblings.service_selectors(pod.shape))

    may_need_neighbours = minds_neighbours

    def sees(self, pod: PodInfo, other: Shape) -> bool:
        return self.minds_neighbours(pod) and pod.shape.derived(_peers).matches(other, self.cluster)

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
        """Peers agree unless something else placed them, so any one of their nodes will do."""
        if not self.minds_neighbours(pod):
            return {}
        rows = np.sort(self._counts.matching(pod.shape.derived(_peers)).rows)
        node = next(filter(None, (self.cluster.nodes[row] for row in rows)), None)
        return node.metadata.labels if node else {}

    def _members(self, pod: Shape) -> Tally:
        services = self._siblings.service_selectors(pod)
        if not services:
            return Tally()
        query = PodQuery(services[0], frozenset([pod.namespace]), skips_terminating=True)
        return self._counts.matching(query)


def _peers(shape: Shape) -> PodQuery:
    return PodQuery(from_labels(shape.labels), frozenset([shape.namespace]))
