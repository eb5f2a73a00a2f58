"""Cards that a node registers one by one, and whose memory and cores containers share."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial

from moorage.api import gpu_cards
from moorage.api.gpu_cards import REGISTER, Card, Slices
from moorage.api.limits import GPU_MODELS
from moorage.api.node import Node
from moorage.api.pod import AVOID_TYPES, USE_TYPES, Container
from moorage.api.quantity import value
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.plugins.volcano.devices.deviceshare.cards import SPREAD, Ask, CardRoom, CardWant
from moorage.plugins.volcano.devices.deviceshare.ledger import CardLedger

# Nodes need not offer these, since only cards can be checked for them.
PER_CARD = (gpu_cards.VGPU_MEMORY, gpu_cards.VGPU_PERCENTAGE, gpu_cards.VGPU_CORES)

Labels = frozenset[tuple[str, str]]


def _ask(container: Container) -> Ask | None:
    if container.resources is None:
        return None
    asked = container.resources.requests | (container.resources.limits or {})
    memory, percentage, cores = (max(value(asked.get(name, 0)), 0) for name in PER_CARD)
    cards = value(asked.get(gpu_cards.VGPU_NUMBER, 1 if memory else 0))
    return Ask(cards, memory, percentage or 100, cores) if cards > 0 else None


def _models(shape: Shape, annotation: str) -> tuple[str, ...]:
    """Only a pod that is already bound can be past the limit, and its cards are then a guess."""
    parts = shape.annotations.get(annotation, "").upper().split(",")[:GPU_MODELS]
    return tuple(model for part in parts if (model := part.strip()))


def _ids(shape: Shape, annotation: str) -> frozenset[str]:
    return frozenset(filter(None, map(str.strip, shape.annotations.get(annotation, "").split(","))))


@dataclass(frozen=True)
class Sharing:
    """What the conf says of all pods' cards."""

    policy: str = ""
    exclusive: tuple[Labels, ...] = ()  # two pods that have all of one of these share no card

    def rules_of(self, shape: Shape) -> list[Labels]:
        return [rule for rule in self.exclusive if rule <= shape.labels.items()]


def _want(sharing: Sharing, shape: Shape) -> CardWant | None:
    asks = tuple(filter(None, map(_ask, shape.spec.containers)))
    if not asks:
        return None
    avoided: list[Hashable] = [*sharing.rules_of(shape)]
    if shape.gang and shape.annotations.get(gpu_cards.GROUP_POLICY) == SPREAD:
        avoided.append(shape.gang)
    return CardWant(
        asks,
        _models(shape, USE_TYPES),
        _models(shape, AVOID_TYPES),
        _ids(shape, gpu_cards.USE_IDS),
        _ids(shape, gpu_cards.AVOID_IDS),
        frozenset(avoided),
        sharing.policy,
    )


class VirtualCards(CardLedger):
    assigned_in = gpu_cards.VGPU_IDS
    lock = gpu_cards.VGPU_LOCK

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.mig_rows: set[int] = set()
        self._sharing = Sharing()
        self._want = partial(_want, self._sharing)

    def follow(self, sharing: Sharing) -> None:
        """Adopt a conf's rules. The ledger outlasts a reload, so they can change."""
        if sharing is not self._sharing and sharing != self._sharing:
            self._sharing, self._want = sharing, partial(_want, sharing)
            for row in self.fittings:
                self.touch(row)

    def want_of(self, shape: Shape) -> CardWant | None:
        return shape.derived(self._want)

    def occupied(self, room: CardRoom, grant: Slices, pod: PodInfo) -> CardRoom:
        shape = pod.shape
        return room.less(grant, [*self._sharing.rules_of(shape), *filter(None, [shape.gang])])

    def cards_of(self, node: Node) -> tuple[Card, ...]:
        if not gpu_cards.has_live_plugin(node):
            return ()
        try:
            cards = gpu_cards.parse_register(node.metadata.annotations[REGISTER])
        except ValueError as error:
            raise ValueError(f"annotation {REGISTER}: {error}") from None
        ours = (card for card in reversed(cards) if gpu_cards.VENDOR in card.model)
        # A slice of a MIG card must be one of its fixed instances, which are not worked out here.
        return tuple(card._replace(healthy=False) if card.is_mig else card for card in ours)

    def count_node(self, node: Node, row: int, sign: int) -> None:
        had_cards = row in self.fittings
        super().count_node(node, row, sign)
        self.mig_rows.discard(row)
        if row in self.fittings and any(card.is_mig for card in self.fittings[row].cards):
            self.mig_rows.add(row)
        # The handshake changes twice a minute, which is too often to retry every waiting pod.
        if row in self.fittings and not had_cards:
            self.handle.wake()

    def read(self, assigned: str, want: CardWant) -> Slices:
        return gpu_cards.parse_slices(assigned)

    def annotations(self, node: str, grant: Slices, now_ns: int) -> dict[str, str]:
        slices, now = gpu_cards.format_slices(grant), str(now_ns // 10**9)
        return {
            self.assigned_in: slices,
            gpu_cards.TO_ALLOCATE: slices,
            gpu_cards.VGPU_NODE: node,
            gpu_cards.VGPU_TIME: now,
            gpu_cards.BIND_TIME: now,
            gpu_cards.BIND_PHASE: "allocating",
        }
