"""Which of a node's cards a pod gets, and how good a choice that is."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import NamedTuple

from moorage.api.gpu_cards import Card, Slice, Slices

ALL_CORES = 100
BINPACK, SPREAD = "binpack", "spread"


class Ask(NamedTuple):
    """One container's request: a number of cards, and how much of each."""

    cards: int
    memory: int = 0
    percentage: int = 0  # of a card's memory; it counts only without `memory`
    cores: int = 0

    def memory_of(self, card: Card) -> int:
        if self.memory or not self.percentage:
            return self.memory
        return max(card.memory * self.percentage // 100, 1)


class CardWant(NamedTuple):
    asks: tuple[Ask, ...]
    models: tuple[str, ...] = ()  # parts of names in upper case, as is the next
    avoided_models: tuple[str, ...] = ()
    ids: frozenset[str] = frozenset()
    avoided_ids: frozenset[str] = frozenset()
    avoided_tags: frozenset[Hashable] = frozenset()  # it shares no card with a pod that has one
    policy: str = ""  # which cards are tried first

    def accepts(self, card: Card) -> bool:
        listed = not self.ids or card.id in self.ids
        return listed and card.id not in self.avoided_ids and self.accepts_sort_of(card)

    def accepts_sort_of(self, card: Card) -> bool:
        model = card.model.upper()
        wanted = not self.models or any(part in model for part in self.models)
        return card.healthy and wanted and not any(part in model for part in self.avoided_models)


class Load(NamedTuple):
    users: int = 0
    memory: int = 0
    cores: int = 0

    def plus(self, piece: Slice) -> "Load":
        return Load(self.users + 1, self.memory + piece.memory, self.cores + piece.cores)

    def admits(self, piece: Slice, card: Card) -> bool:
        if self.cores >= ALL_CORES or (piece.cores == ALL_CORES and self.users):
            return False
        after = self.plus(piece)
        fits = after.memory <= card.memory and after.cores <= ALL_CORES
        return fits and after.users <= card.slots


IDLE = Load()


@dataclass(frozen=True, slots=True)
class CardRoom:
    cards: tuple[Card, ...]  # in the order that they are tried
    loads: dict[str, Load]  # by card, for those in use
    tags: frozenset[tuple[str, Hashable]] = frozenset()  # each card with those of its pods

    def suits(self, want: CardWant) -> bool:
        return any(map(want.accepts, self.cards))

    def grant(self, want: CardWant) -> Slices | None:
        loads, containers = dict(self.loads), []
        accepted = list(filter(want.accepts, self.cards))
        for tag in want.avoided_tags:
            accepted = [card for card in accepted if (card.id, tag) not in self.tags]
        for ask in want.asks:
            pieces: list[Slice] = []
            for card in _in_order(accepted, loads, want.policy):
                piece, load = (
                    Slice(card.id, ask.memory_of(card), ask.cores),
                    loads.get(card.id, IDLE),
                )
                if load.admits(piece, card):
                    pieces.append(piece)
                    loads[card.id] = load.plus(piece)
                    if len(pieces) == ask.cards:
                        break
            else:
                return None
            containers.append(tuple(pieces))
        return tuple(containers)

    def less(self, grant: Slices, tags: Collection[Hashable] = ()) -> "CardRoom":
        loads = dict(self.loads)
        for container in grant:
            for piece in container:
                loads[piece.card] = loads.get(piece.card, IDLE).plus(piece)
        more = {(piece.card, tag) for tag in tags for container in grant for piece in container}
        return CardRoom(self.cards, loads, self.tags | more if more else self.tags)


def _in_order(cards: list[Card], loads: dict[str, Load], policy: str) -> list[Card]:
    """Virtual cards are listed from the last down, but a policy's ties go to the first."""
    if not policy:
        return cards

    def rank(card: Card) -> int:
        load = loads.get(card.id, IDLE)
        return load.memory if policy == BINPACK else -load.users

    return sorted(cards, key=rank)[::-1]


def no_rating(room: CardRoom, grant: Slices) -> int:
    return 0


def binpack_rating(room: CardRoom, grant: Slices) -> int:
    """For each slice, how full its card would then be, in percent."""
    sizes, total = {card.id: card.memory for card in room.cards}, 0.0
    for container in grant:
        room = room.less((container,))
        total += sum(room.loads[piece.card].memory / sizes[piece.card] for piece in container)
    return int(100 * total + 0.5)


def spread_rating(room: CardRoom, grant: Slices) -> int:
    """100 for each card that was idle."""
    return 100 * len({piece.card for container in grant for piece in container} - set(room.loads))
