"""Caches whether each device matches a list of selectors."""

import numpy as np

from moorage.engine.cache.arrays import Mask
from moorage.engine.cache.cluster import Cluster, Shared
from moorage.plugins.devices.cel_runtime import CelError
from moorage.plugins.devices.inventory import Inventory
from moorage.plugins.devices.memo import UNKNOWN, Codes, Memo
from moorage.plugins.devices.pools import Offer
from moorage.plugins.devices.selector import Selector, compiled

YES, NO, ERROR = 1, 2, 3
_STEPS_PER_CHECK = 100_000


class Selections(Shared):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._inventory = cluster.index(Inventory)
        self._memo = Memo(self._inventory.slot_log, np.int8)
        self._unchecked = 0.0  # steps since the time was last checked

    def column(self, expressions: tuple[str, ...]) -> Codes:
        return self._memo.column(expressions, len(self._inventory.rows))

    def known_for(self, expressions: tuple[str, ...], slots: Mask) -> Codes:
        """The column, with an answer for each of these devices."""
        answers = self.column(expressions)
        if unknown := (slots & (answers == UNKNOWN)).nonzero()[0].tolist():
            self.evaluate(expressions, unknown, answers)
        return answers

    def evaluate(self, expressions: tuple[str, ...], slots: list[int], answers: Codes) -> None:
        """Fills in the column as it goes, so that an attempt cut short is not lost."""
        selectors = [compiled(expression) for expression in expressions]
        steps = sum([selector.steps for selector in selectors], 1.0)
        for slot in slots:
            answers[slot] = _answer(selectors, self._inventory.offers[slot])
            self._unchecked += steps
            if self._unchecked > _STEPS_PER_CHECK:
                self._unchecked = 0
                self.cluster.time_limit.check()


def _answer(selectors: list[Selector], offer: Offer) -> int:
    try:
        for selector in selectors:
            if not selector.matches(offer.id[0], offer.device):
                return NO
    except CelError:
        return ERROR
    return YES
