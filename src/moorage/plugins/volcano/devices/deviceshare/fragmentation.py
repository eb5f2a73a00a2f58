"""The policy `fragmentation`: chooses the node and the cards so as to strand the least."""

import numpy as np

from moorage.api.gpu_cards import Slices
from moorage.engine.cache.arrays import Floats, Ints, Mask, RowList
from moorage.plugins.gpu_fragmentation.mix import Sample
from moorage.plugins.gpu_fragmentation.stranding import TIE_BREAK, Spare, Stranding
from moorage.plugins.volcano.devices.deviceshare.cards import IDLE, Ask, CardRoom, CardWant
from moorage.plugins.volcano.devices.deviceshare.columns import (
    WHOLE,
    CardColumns,
    need_on,
    room_on,
)
from moorage.plugins.volcano.devices.deviceshare.ledger import CardLedger

# Room stays empty unless one of this many pods fits it. With no limit, one rare small size would
# make every sliver look useful.
_CHANCES = 10


def worth_by_room(needs: Ints, shares: Floats) -> Floats:
    """For each room from 0 to `WHOLE`, how much of it pods can be expected to fill.

    The pods have these needs, and come in these shares.
    """
    worth, step = np.zeros(WHOLE + 1), int(needs.min())
    for start in range(step, WHOLE + 1, step):  # no room depends on one less than a step below
        rooms = np.arange(start, min(start + step, WHOLE + 1))
        left = rooms[:, None] - needs
        fitting = (left >= 0) * shares
        chance = fitting.sum(axis=1)
        filled = (fitting * (needs + worth[np.maximum(left, 0)])).sum(axis=1) / chance
        worth[rooms] = filled * (1 - (1 - chance) ** _CHANCES)
    return worth


def _main_ask(want: CardWant) -> Ask:
    """In the mix, a pod's largest container stands for it."""
    return max(want.asks)


class SharedCards(Stranding):
    def __init__(self, ledger: CardLedger) -> None:
        super().__init__(ledger.cluster, ledger, ledger.want_of)
        self._columns = CardColumns(ledger)
        # By sort of card: the need of each size in the mix, and the worth of each room.
        self._size_needs: Ints = np.zeros((0, 0), np.int64)
        self._worth: Floats = np.zeros((0, 0))

    def catch_up(self) -> None:
        self._columns.catch_up()
        super().catch_up()
        if self.sample and len(self._worth) < len(self._columns.examples):
            self.adopt(self.sample)

    def adopt(self, sample: Sample) -> None:
        super().adopt(sample)
        asks = [(size.gpus, _main_ask(size.gpus)) for size in sample]
        needs = [[need_on(card, *ask) for ask in asks] for card in self._columns.examples]
        self._size_needs = np.array(needs)
        tables = {
            each: worth_by_room(np.array(each), self.shares) for each in set(map(tuple, needs))
        }
        self._worth = np.array([tables[tuple(each)] for each in needs])

    def cards_in(self, gpus: CardWant) -> int:
        return _main_ask(gpus).cards

    def has_spare(self, rows: RowList) -> Mask:
        return np.asarray(self._columns.rooms[rows].any(axis=1))

    def spare(self, rows: RowList, gpus: CardWant | None) -> Spare:
        rooms, sorts = self._columns.rooms[rows], self._columns.sorts[rows]
        if gpus:
            nodes = np.arange(len(rows))[:, None]
            for ask in gpus.asks:
                needs = self._needs_by_sort(gpus, ask)[sorts]
                taken = nodes, self._best_first(sorts, rooms, needs)[:, : ask.cards]
                rooms[taken] = np.maximum(rooms[taken] - needs[taken], 0)
        cards, pieces = self._room_by_size(sorts, rooms)
        worth = self._worth[sorts, rooms].sum(axis=1)
        return Spare(rooms.sum(axis=1) / WHOLE, worth / WHOLE, cards, pieces)

    def grant(self, room: CardRoom, want: CardWant) -> Slices | None:
        """Each container gets the cards that lose the least worth by it."""
        sorts = np.array([self._columns.sort_of(card) for card in room.cards])
        self.catch_up()
        if not self.sample:
            return room.grant(want)
        left = room
        slices: Slices = ()
        for ask in want.asks:
            rooms = np.array([room_on(card, left.loads.get(card.id, IDLE)) for card in room.cards])
            order = self._best_first(sorts, rooms, self._needs_by_sort(want, ask)[sorts])
            cards = tuple(room.cards[place] for place in order.tolist())
            grant = CardRoom(cards, left.loads, left.tags).grant(want._replace(asks=(ask,)))
            if grant is None:
                return room.grant(want)  # an earlier container took the only card for this one
            left = left.less(grant)
            slices += grant
        return slices

    def _needs_by_sort(self, want: CardWant, ask: Ask) -> Ints:
        return np.array([need_on(card, want, ask) for card in self._columns.examples])

    def _best_first(self, sorts: Ints, rooms: Ints, needs: Ints) -> RowList:
        left = rooms - needs
        loss = self._worth[sorts, rooms] - self._worth[sorts, np.maximum(left, 0)]
        costs = np.where(left >= 0, loss + TIE_BREAK * left, 2 * WHOLE - left)
        return costs.argsort(axis=-1, kind="stable")

    def _room_by_size(self, sorts: Ints, rooms: Ints) -> tuple[Floats, Floats]:
        """`Spare.cards` and `Spare.pieces`. Many cards are alike, and are judged once."""
        states, places = np.unique(sorts * (WHOLE + 1) + rooms, return_inverse=True)
        sort, room = np.divmod(states, WHOLE + 1)
        pieces = room[:, None] / self._size_needs[sort]
        fits = pieces >= 1
        by_state = np.hstack([fits, pieces * fits])
        places = places.reshape(rooms.shape)
        totals = by_state[places[:, 0]]
        for column in places.T[1:]:
            totals += by_state[column]
        return totals[:, : len(self.sample)], totals[:, len(self.sample) :]
