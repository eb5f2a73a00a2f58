"""Cards of one size that are known by number: shared by memory, or given whole."""

import sys

from moorage.api import gpu_cards
from moorage.api.gpu_cards import GPU_MEMORY, GPU_NUMBER, UNHEALTHY_IDS, Card, Slice, Slices
from moorage.api.limits import GPU_CARDS
from moorage.api.node import Node
from moorage.api.quantity import value
from moorage.engine.cache.shape import Shape
from moorage.plugins.volcano.devices.deviceshare.cards import ALL_CORES, Ask, CardWant
from moorage.plugins.volcano.devices.deviceshare.ledger import CardLedger


def _want(shape: Shape) -> CardWant | None:
    if whole := shape.requests.get(GPU_NUMBER):
        return CardWant((Ask(whole, cores=ALL_CORES),))
    memory = shape.requests.get(GPU_MEMORY)
    return CardWant((Ask(1, memory),)) if memory else None


class NumberedCards(CardLedger):
    """One ledger serves both ways, so a change of conf from one to the other loses nothing."""

    assigned_in = gpu_cards.GPU_INDEX
    lock = gpu_cards.GPU_LOCK

    def want_of(self, shape: Shape) -> CardWant | None:
        return shape.derived(_want)

    def cards_of(self, node: Node) -> tuple[Card, ...]:
        count = value(node.status.capacity.get(GPU_NUMBER, 0))
        if count <= 0:
            return ()
        if count > GPU_CARDS:
            raise ValueError(f"status.capacity: {GPU_NUMBER} must be at most {GPU_CARDS}")
        try:
            listed = node.metadata.annotations.get(UNHEALTHY_IDS, "")
            unhealthy = set(gpu_cards.parse_indexes(listed))
        except ValueError as error:
            raise ValueError(f"annotation {UNHEALTHY_IDS}: {error}") from None
        size = max(value(node.status.capacity.get(GPU_MEMORY, 0)), 0) // count
        ids = map(str, range(count))
        return tuple(Card(each, sys.maxsize, size, healthy=each not in unhealthy) for each in ids)

    def read(self, assigned: str, want: CardWant) -> Slices:
        ask, cards = want.asks[0], gpu_cards.parse_indexes(assigned)
        if len(cards) < ask.cards:
            raise ValueError(f"list the {ask.cards} that the pod asks for")
        return (tuple(Slice(card, ask.memory, ask.cores) for card in cards),)

    def annotations(self, node: str, grant: Slices, now_ns: int) -> dict[str, str]:
        indexes = ",".join(piece.card for piece in grant[0])
        return {self.assigned_in: indexes, gpu_cards.PREDICATE_TIME: str(now_ns)}
