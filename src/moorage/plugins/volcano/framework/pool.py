"""The nodes that jobs may use, and their sums."""

from collections.abc import Sequence

import numpy as np

from moorage.api import selectors
from moorage.api.amounts import add_to, add_under, beyond, sum_of
from moorage.api.node import Node
from moorage.api.pod_group import GROUP_ANNOTATION
from moorage.api.requests import Amounts
from moorage.engine.cache.arrays import Mask, grown
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.shape import PodInfo
from moorage.engine.cache.tally import add_count
from moorage.plugins.devices.claimed import ClaimedDevices
from moorage.plugins.devices.counts import DeviceCounts
from moorage.plugins.devices.extended import ServedResources
from moorage.plugins.taint_toleration import Taints, Tolerations
from moorage.plugins.volcano.framework.job import job_key


class Pool(Index):
    """Ready nodes that match any of the selectors.

    One is open unless it is cordoned, or has a taint that no waiting or placed task tolerates.
    """

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.any_of: Sequence[selectors.Selector] = ()  # set it before any node comes
        self.scheduler_names: Sequence[str] = ()  # likewise
        self.device_amounts: frozenset[str] = frozenset()  # those of which queues have shares
        self.unready = 0
        self._offers: dict[int, Amounts] = {}  # by row, of nodes that match, even if not ready
        self._offered: Amounts = {}  # by the ready ones
        self._nominal: Amounts = {}  # by all
        self._available: Amounts = {}  # by the open ones, beside the pods that are in no queue
        self._available_on: dict[int, Amounts] = {}  # the same by row
        self._changed: set[int] = set()  # rows for which those two are out of date
        self._foreign_on: dict[int, Amounts] = {}  # by row: what pods in no queue request
        self._nodes: Mask = np.zeros(0, np.bool_)
        self._open_nodes: Mask = np.zeros(0, np.bool_)  # whatever their taints
        self._barred: Mask = np.zeros(0, np.bool_)  # by taints, as of `follow_taints`
        self._barred_at = -1  # a position in `cluster.node_log`
        self._tolerations: dict[Tolerations, int] = {}  # how many tasks have each
        self._taints = cluster.index(Taints)
        self._served = cluster.index(ServedResources)
        self._used: tuple[int, Amounts] = (-1, {})

    @property
    def nodes(self) -> Mask:
        if len(self._nodes) < self.cluster.size:
            self._nodes = grown(self._nodes, self.cluster.size)
            self._open_nodes = grown(self._open_nodes, self.cluster.size)
            self._barred = grown(self._barred, self.cluster.size)
        return self._nodes

    @property
    def total(self) -> Amounts:
        if not self._has_devices:
            return self._offered
        return sum_of([self._offered, self._devices(self.nodes)])

    @property
    def available(self) -> Amounts:
        """What queues can really have: the open nodes, less the pods that are in no queue."""
        while self._changed:
            row = self._changed.pop()
            add_to(self._available, self._available_on.pop(row, {}), -1)
            if self.is_open(row):
                self._available_on[row] = beyond(self._offers[row], self._foreign_on.get(row, {}))
                add_to(self._available, self._available_on[row])
        if not self._has_devices:
            return self._available
        open_nodes = self.nodes & self._open_nodes & ~self._barred
        return sum_of([self._available, self._devices(open_nodes)])

    @property
    def nominal(self) -> Amounts:
        """The total if every node were ready."""
        if not self._has_devices:
            return self._nominal
        return sum_of([self._nominal, self._devices(self.nodes)])

    @property
    def _has_devices(self) -> bool:
        return bool(self.device_amounts or self._served.classes)

    def _devices(self, nodes: Mask) -> Amounts:
        """What devices add to these nodes' resources."""
        served = self.cluster.shared(DeviceCounts).totals(nodes)
        return served | self.cluster.index(ClaimedDevices).totals(self.device_amounts, nodes)

    def is_open(self, row: int) -> bool:
        return row in self._offers and self._open_nodes.item(row) and not self._barred.item(row)

    def count_tolerations(self, tolerations: Tolerations, sign: int) -> None:
        before = len(self._tolerations)
        add_count(self._tolerations, tolerations, sign)
        if len(self._tolerations) != before:
            self._barred_at = -1

    def follow_taints(self) -> list[int]:
        """Gives the rows that taints, or tasks' tolerations, have opened or closed since."""
        if self._barred_at == self.cluster.node_log.position:
            return []
        barred = np.zeros_like(self.nodes)
        if self._taints.hard and self._tolerations:
            barred = np.logical_and.reduce([self._taints.barring[t] for t in self._tolerations])
        rows: list[int] = (barred != self._barred).nonzero()[0].tolist()
        self._barred, self._barred_at = barred, self.cluster.node_log.position
        self._changed.update(rows)
        return rows

    def used(self) -> Amounts:
        """What the pods of every scheduler take of these nodes. None gives more than it has."""
        cluster = self.cluster
        if self._used[0] != cluster.row_log.position:
            resources, nodes = cluster.resources, self.nodes
            used = {r: amount - resources.free_on(r, nodes) for r, amount in self._offered.items()}
            add_to(used, {r: resources[r].asked_of_devices(nodes) for r in self._devices(nodes)})
            self._used = (cluster.row_log.position, used)
        return self._used[1]

    def account_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        shape = pod.shape
        is_job = job_key(shape) is not None
        # A simulation takes other schedulers' pods for jobs too, but gives them no group.
        is_own = shape.spec.scheduler_name in self.scheduler_names
        if not (is_job and (is_own or GROUP_ANNOTATION in pod.pod.metadata.annotations)):
            add_under(self._foreign_on, row, shape.requests, sign)
            self._changed.add(row)

    def count_node(self, node: Node, row: int, sign: int) -> None:
        self.unready += sign * node.is_not_ready
        if row in self._offers:
            self._count_offer(row, -1)
            del self._offers[row]
        is_chosen = sign > 0 and self._takes(node, row)
        self.nodes[row] = is_chosen and not node.is_not_ready
        self._open_nodes[row] = self.nodes[row] and not node.spec.unschedulable
        if is_chosen:
            self._offers[row] = self.cluster.offer_of(node)
            self._count_offer(row, 1)

    def _count_offer(self, row: int, sign: int) -> None:
        add_to(self._nominal, self._offers[row], sign)
        if self._nodes[row]:
            add_to(self._offered, self._offers[row], sign)
        self._changed.add(row)

    def _takes(self, node: Node, row: int) -> bool:
        labels = node.metadata.labels
        chosen = not self.any_of or any(selectors.matches(each, labels) for each in self.any_of)
        return chosen and bool(self.cluster.usable[row])
