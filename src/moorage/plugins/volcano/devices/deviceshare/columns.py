"""The card ledger as arrays, in which a card's room is one number: thousandths of the card."""

import numpy as np

from moorage.api.gpu_cards import Card
from moorage.engine.cache.arrays import Ints
from moorage.plugins.volcano.devices.deviceshare.cards import ALL_CORES, IDLE, Ask, CardWant, Load
from moorage.plugins.volcano.devices.deviceshare.ledger import CardLedger

WHOLE = 1000
NEVER = WHOLE + 1  # a need that no card can meet

# Room is rounded up and needs down, so three thirds fill a card. The ledger has the last word.


def room_on(card: Card, load: Load) -> int:
    """The scarcer of memory and cores."""
    if not card.healthy or load.users >= card.slots:
        return 0
    return max(WHOLE - _share(card, load.memory, load.cores), 0)


def need_on(card: Card, want: CardWant, ask: Ask) -> int:
    """The larger of memory and cores."""
    memory = ask.memory_of(card)
    if not want.accepts_sort_of(card) or memory > card.memory or ask.cores > ALL_CORES:
        return NEVER
    return max(_share(card, memory, ask.cores), 1)


def _share(card: Card, memory: int, cores: int) -> int:
    return max(WHOLE * memory // max(card.memory, 1), WHOLE * cores // ALL_CORES)


class CardColumns:
    """A row for each node and a column for each of its cards. Call `catch_up` before reading."""

    def __init__(self, ledger: CardLedger) -> None:
        self.rooms: Ints = np.zeros((0, 1), np.int64)
        self.sorts: Ints = np.zeros((0, 1), np.int64)  # places in `examples`
        self.examples = [Card("", 0, 0, healthy=False)]  # the first is for columns with no card
        self._ledger = ledger
        self._sorts: dict[tuple[int, str], int] = {}
        self._position = -1

    def sort_of(self, card: Card) -> int:
        """Cards of one size and model are of one sort."""
        key = card.memory, card.model
        if key not in self._sorts:
            self._sorts[key] = len(self.examples)
            self.examples.append(card._replace(healthy=True))
        return self._sorts[key]

    def catch_up(self) -> None:
        cluster = self._ledger.cluster
        changed = cluster.row_log.since(self._position)
        self._position = cluster.row_log.position
        if changed is None:
            self.rooms, self.sorts = np.zeros((2, cluster.size, 1), np.int64)
        for row in self._ledger.fittings if changed is None else set(changed):
            self._read(row)

    def _read(self, row: int) -> None:
        self.rooms[row] = self.sorts[row] = 0
        room = self._ledger.room(row) if row in self._ledger.fittings else None
        if room is None:
            return
        cards = room.cards
        if (more := len(cards) - self.rooms.shape[1]) > 0:
            self.rooms, self.sorts = np.pad([self.rooms, self.sorts], ((0, 0), (0, 0), (0, more)))
        self.rooms[row, : len(cards)] = [room_on(c, room.loads.get(c.id, IDLE)) for c in cards]
        self.sorts[row, : len(cards)] = [self.sort_of(card) for card in cards]
