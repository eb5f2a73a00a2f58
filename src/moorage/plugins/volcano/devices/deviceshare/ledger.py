"""The cards of every node, and the pods that have them. Bound pods' annotations are the truth."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from moorage.api.gpu_cards import Card, Slices
from moorage.api.node import Node
from moorage.engine.cache.shape import PodInfo
from moorage.plugins.volcano.devices.deviceshare.cards import CardRoom, CardWant
from moorage.plugins.volcano.devices.node_parts import PartLedger


@dataclass(frozen=True)
class AssignCards:
    """Pre-bind work: tell the node's device plugin which cards a pod has."""

    node: str
    annotations: Callable[[int], Mapping[str, str]]  # given Unix time in nanoseconds
    lock: str  # the node's annotation to take first, if any
    if_taken_back: list[Callable[[], None]]  # called if the pod is not bound there after all


class CardLedger(PartLedger[CardWant, Slices, CardRoom], ABC):
    assigned_in: str  # the pod's annotation that lists its cards
    lock: str  # the node's annotation that the device plugin clears

    @abstractmethod
    def cards_of(self, node: Node) -> tuple[Card, ...]:
        """Raises `ValueError` with the annotation or field and the fix."""

    @abstractmethod
    def read(self, assigned: str, want: CardWant) -> Slices:
        """Raises `ValueError` with the fix."""

    @abstractmethod
    def annotations(self, node: str, grant: Slices, now_ns: int) -> dict[str, str]:
        """What tells the device plugin of this grant."""

    def count_node(self, node: Node, row: int, sign: int) -> None:
        if sign < 0 and self.cluster.nodes[row] is not None:
            return  # its new version follows
        try:
            cards = self.cards_of(node) if sign > 0 else ()
        except ValueError as error:
            self.handle.notice(f"node {node.key}: its cards are not used: {error}")
            cards = ()
        self.refit(row, CardRoom(cards, {}) if cards else None)

    def grant_of(self, pod: PodInfo, row: int) -> Slices | None:
        assigned = pod.pod.metadata.annotations.get(self.assigned_in)
        want = self.want_of(pod.shape)
        if assigned and want and pod.pod.spec.node_name:  # else a failed attempt may have left it
            try:
                if any(grant := self.read(assigned, want)):
                    return grant
            except ValueError as error:
                self.handle.notice(
                    f"pod {pod.key}: its cards are guessed: annotation {self.assigned_in}: {error}"
                )
        return super().grant_of(pod, row)
