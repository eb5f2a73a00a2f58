"""The pods that a change of side evicts, from its taint until the cluster has adjusted."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from moorage.api.meta import Kind
from moorage.api.node import NODE, Node, Taint
from moorage.api.pod import POD, Pod
from moorage.controllers.katalyst.tide.marks import last_move
from moorage.engine import Cluster, PodInfo
from moorage.plugins.preemption.budgets import Budgets


class _Move(NamedTuple):
    at: float
    taint: Taint | None  # None once someone has removed it


class _Departure(NamedTuple):
    at: float
    pod: PodInfo
    refund: Callable[[], None]


class Evictions:
    drain_seconds = 300.0  # pods that are still on a moved node after this are taken to be stuck
    settle_seconds = 10.0  # for a departed pod to be replaced, and for its budget to show it

    def __init__(self, cluster: Cluster, clock: Callable[[], float]) -> None:
        self._cluster, self._clock = cluster, clock
        self._moves: dict[str, _Move] = {}
        self._departures: deque[_Departure] = deque()
        self.budgets = cluster.index(Budgets)

    def observe(self, kind: Kind[Any], old: Any, new: Any) -> None:
        """Call this before the cluster hears of the change."""
        if kind is NODE:
            self._node_changed((new or old).metadata.name, new)
        elif kind is POD and old is not None:
            self._pod_changed(old, new)

    def moved_at(self, node: str) -> float:
        move = self._moves.get(node)
        return move.at if move else float("-inf")

    def victims(self, taint: Taint, node: str) -> list[PodInfo]:
        pods = self._cluster.pods[self._cluster.rows[node]].values()
        return [pod for pod in pods if not _outlasts(pod, taint)]

    def draining(self) -> list[PodInfo]:
        """The pods that have yet to leave a node that changed side a short while ago."""
        since = self._clock() - self.drain_seconds
        return [
            pod
            for node, move in self._moves.items()
            if move.at > since and move.taint
            for pod in self.victims(move.taint, node)
        ]

    def just_left(self) -> list[PodInfo]:
        self._expire()
        return [departure.pod for departure in self._departures]

    def deadlines(self, draining: Iterable[PodInfo]) -> set[float]:
        """When the mere passing of time shortens `draining` or `just_left`."""
        self._expire()
        times = {self.moved_at(pod.pod.spec.node_name) + self.drain_seconds for pod in draining}
        return times | {departure.at + self.settle_seconds for departure in self._departures}

    def _node_changed(self, name: str, node: Node | None) -> None:
        if node and (move := last_move(node)):
            newest_first = reversed(node.spec.taints)  # another's may have the same key
            taint = next((each for each in newest_first if each.key == move.taint), None)
            self._moves[name] = _Move(move.at.timestamp(), taint)
        else:
            self._moves.pop(name, None)

    def _pod_changed(self, old: Pod, new: Pod | None) -> None:
        if new and new.metadata.deletion_timestamp == old.metadata.deletion_timestamp:
            return
        move, pod = self._moves.get(old.spec.node_name), self._cluster.placed(old.metadata.uid)
        if pod and move and move.taint and not _outlasts(pod, move.taint):
            self._expire()
            self._departures.append(_Departure(self._clock(), pod, self.budgets.spend([pod])))

    def _expire(self) -> None:
        while self._departures and self._departures[0].at + self.settle_seconds <= self._clock():
            self._departures.popleft().refund()


def _outlasts(pod: PodInfo, taint: Taint) -> bool:
    """As for Kubernetes' own evictions, the first toleration that matches decides."""
    found = next((each for each in pod.shape.spec.tolerations if each.tolerates(taint)), None)
    return found is not None and found.toleration_seconds is None
