"""Parts of a node on which an agent there reports.

A report says what is taken but not by whom, and it lags. So what it shows is shared out among the
bound pods, and each pod that it does not show yet is counted on what is free.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from moorage.api.meta import Kind
from moorage.api.node import Node
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.plugins.volcano.devices.node_parts import Grant, PartLedger, R, Want


class ReportedLedger(PartLedger[Want, Grant, R], ABC):
    kinds: tuple[Kind[Any], ...]  # of the reports, which are named after nodes; the first counts

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.unsettled: set[int] = set()  # rows

    @abstractmethod
    def follow_report(self, row: int, report: Any) -> None:
        """Take in a node's report. It is None if there is none, and it may be unchanged."""

    @abstractmethod
    def share_out(self, row: int, wants: dict[PodInfo, Want]) -> None:
        """Work out the grants of these pods, which are bound or have been given parts."""

    def count_node(self, node: Node, row: int, sign: int) -> None:
        self._look_up_report(row)

    def count_object(self, kind: Kind[Any], item: Any, sign: int) -> None:
        if kind in self.kinds and (row := self.cluster.node_row(item.key)) is not None:
            self._look_up_report(row)

    def account_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        if row in self.fittings and self.want_of(pod.shape) is not None:
            if sign < 0:
                self.settle(row, leaving=[pod])  # or its parts would stay taken
            elif pod.pod.spec.node_name and self.grant_of(pod, row) is None:
                self.unsettled.add(row)
        super().account_pod(pod, row, sign)

    def settle(self, row: int, leaving: Iterable[PodInfo] = ()) -> None:
        """Call `share_out` if it is due. It is lazy, so many changes to a node cost one pass."""
        if row not in self.unsettled:
            return
        self.unsettled.remove(row)
        wants = {
            pod: want
            for pod in (*self.cluster.pods[row].values(), *leaving)
            if (want := self.want_of(pod.shape)) is not None
            if pod.pod.spec.node_name or self.grant_of(pod, row) is not None
        }
        self.share_out(row, wants)

    def _look_up_report(self, row: int) -> None:
        cluster = self.cluster
        reports = (cluster.objects(kind).get(cluster.names[row]) for kind in self.kinds)
        self.follow_report(row, next(filter(None, reports), None) if cluster.nodes[row] else None)
