"""The nodes that jobs may use, and their sums."""

from collections.abc import Callable, Sequence

import numpy as np

from moorage.api import selectors
from moorage.api.amounts import add_to, sum_of
from moorage.api.node import Node
from moorage.api.pod_group import GROUP_ANNOTATION
from moorage.api.requests import Amounts
from moorage.engine.cache.arrays import Mask, grown
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.shape import PodInfo
from moorage.plugins.volcano.framework.job import job_key


class Pool(Index):
    """Ready nodes that match any of the selectors. Cordoned and tainted ones count."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.any_of: Sequence[selectors.Selector] = ()  # set it before any node comes
        self.scheduler_names: Sequence[str] = ()  # likewise
        # What devices add to some nodes' resources.
        self.count_devices: Callable[[Mask], Amounts] = lambda _: {}
        self._offered: Amounts = {}
        self.unready = 0
        self.foreign: Amounts = {}  # what pods that are in no queue request of these nodes
        self._foreign_on: dict[int, Amounts] = {}
        self._offers: dict[int, Amounts] = {}
        self._nodes: Mask = np.zeros(0, np.bool_)
        self._used: tuple[int, Amounts] = (-1, {})

    @property
    def nodes(self) -> Mask:
        if len(self._nodes) < self.cluster.size:
            self._nodes = grown(self._nodes, self.cluster.size)
        return self._nodes

    @property
    def total(self) -> Amounts:
        devices = self.count_devices(self.nodes)
        return sum_of([self._offered, devices]) if devices else self._offered

    def used(self) -> Amounts:
        """What the pods of every scheduler take of these nodes. None gives more than it has."""
        cluster = self.cluster
        if self._used[0] != cluster.row_log.position:
            resources, nodes = cluster.resources, self.nodes
            used = {r: amount - resources.free_on(r, nodes) for r, amount in self._offered.items()}
            add_to(
                used, {r: resources[r].asked_of_devices(nodes) for r in self.count_devices(nodes)}
            )
            self._used = (cluster.row_log.position, used)
        return self._used[1]

    def account_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        shape = pod.shape
        is_job = shape.derived(job_key) is not None
        # A simulation takes other schedulers' pods for jobs too, but gives them no group.
        is_own = shape.spec.scheduler_name in self.scheduler_names
        if not (is_job and (is_own or GROUP_ANNOTATION in pod.pod.metadata.annotations)):
            add_to(self._foreign_on.setdefault(row, {}), shape.requests, sign)
            if row in self._offers:
                add_to(self.foreign, shape.requests, sign)

    def count_node(self, node: Node, row: int, sign: int) -> None:
        self.unready += sign * node.is_not_ready
        if row in self._offers:
            add_to(self._offered, self._offers.pop(row), -1)
            add_to(self.foreign, self._foreign_on.get(row, {}), -1)
        self.nodes[row] = sign > 0 and self._takes(node, row)
        if self.nodes[row]:
            self._offers[row] = self.cluster.offer_of(node)
            add_to(self._offered, self._offers[row])
            add_to(self.foreign, self._foreign_on.get(row, {}))

    def _takes(self, node: Node, row: int) -> bool:
        labels = node.metadata.labels
        chosen = not self.any_of or any(selectors.matches(each, labels) for each in self.any_of)
        return chosen and bool(self.cluster.usable[row]) and not node.is_not_ready
