"""The paper's baseline: the node with the least CPU and GPU left, and the fullest card there."""

import numpy as np

from moorage.api.gpu_cards import Slices
from moorage.api.requests import CPU
from moorage.engine.cache.arrays import Ints, RowList
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import MAX_SCORE
from moorage.plugins.volcano.devices.deviceshare.cards import IDLE, CardRoom, CardWant
from moorage.plugins.volcano.devices.deviceshare.columns import WHOLE, CardColumns, room_on
from moorage.plugins.volcano.devices.deviceshare.ledger import CardLedger


class BestFit:
    def __init__(self, ledger: CardLedger) -> None:
        self._ledger = ledger
        self._cluster = ledger.cluster
        self._columns = CardColumns(ledger)

    def score(self, pod: PodInfo, rows: RowList) -> Ints:
        """Whole points, with CPU and GPUs each as a share of the largest node's."""
        self._columns.catch_up()
        cpu, rooms = self._cluster.resources[CPU], self._columns.rooms
        cpu_left = cpu.left_after(pod.shape.requests.get(CPU, 0), rows) / cpu.divisor.max()
        want = self._ledger.want_of(pod.shape)
        asked = sum(ask.cards * ask.memory for ask in want.asks) if want else 0
        gpu_left = (rooms[rows].sum(axis=1) - asked) / (WHOLE * rooms.shape[1])
        scores: Ints = (MAX_SCORE * (1 - (cpu_left + gpu_left) / 2)).astype(np.int64)
        return scores

    def grant(self, room: CardRoom, want: CardWant) -> Slices | None:
        cards = sorted(room.cards, key=lambda card: room_on(card, room.loads.get(card.id, IDLE)))
        return CardRoom(tuple(cards), room.loads).grant(want)
