"""Which nodes can serve a demand: counted by array work where that decides, else searched."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from moorage.api.devices import MAX_DEVICES
from moorage.engine.arrays import Mask
from moorage.engine.cluster import Cluster, Index
from moorage.plugins.devices.cel_runtime import CelError
from moorage.plugins.devices.demand import EVERY_MATCH, Demand, Option
from moorage.plugins.devices.inventory import Inventory, Offer, Stock
from moorage.plugins.devices.memo import UNKNOWN, Codes, Memo
from moorage.plugins.devices.search import Choice, OutOfSteps, Pick, Search
from moorage.plugins.devices.selector import Selector, compiled

CANNOT_ALLOCATE = "cannot allocate all claims"
TIMED_OUT = "timed out trying to allocate devices"
_POOL_UNSETTLED = f"{CANNOT_ALLOCATE}: all devices are asked for, but a pool is not complete"

_YES, _NO, _ERROR = 1, 2, 3  # a device's answer to selectors; the first two are also a node's
_FEW_ROWS = 8  # up to here, searching beats counting every device
# Every node gets these steps. Beyond them, the nodes of an attempt draw on one budget.
_FREE_STEPS = 256
_SELECTOR_STEPS_PER_CHECK = 100_000


class _Selections(Index):
    """Each device's answer to a list of selectors."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._inventory = cluster.index(Inventory)
        self._memo = Memo(self._inventory.slot_log)
        self._unchecked = 0.0  # steps since the time was last checked

    def column(self, option: Option) -> Codes:
        return self._memo.column(option.expressions, len(self._inventory.rows))

    def evaluate(self, option: Option, slots: list[int], answers: Codes) -> None:
        """Fills in the option's column as it goes, so that an attempt cut short is not lost."""
        selectors = [compiled(expression) for expression in option.expressions]
        steps = sum([selector.steps for selector in selectors], 1.0)
        for slot in slots:
            answers[slot] = _answer(selectors, self._inventory.offers[slot])
            self._unchecked += steps
            if self._unchecked > _SELECTOR_STEPS_PER_CHECK:
                self._unchecked = 0
                self.cluster.time_limit.check()


def _answer(selectors: list[Selector], offer: Offer) -> int:
    try:
        for selector in selectors:
            if not selector.matches(offer.spec.driver, offer.device):
                return _NO
    except CelError:
        return _ERROR
    return _YES


class Allocator:
    def __init__(self, cluster: Cluster, steps: float) -> None:
        self._cluster = cluster
        self._steps = steps
        self._inventory = cluster.index(Inventory)
        self._selections = cluster.index(_Selections)
        self._verdicts = Memo(self._inventory.log)
        self._codes = {"": _YES, CANNOT_ALLOCATE: _NO}  # by reason, of which there are few

    def refusals(self, demand: Demand, nodes: Mask) -> Iterator[tuple[Mask, str]]:
        """The nodes that cannot serve it, by reason. Raises `SelectorFailed`."""
        self._inventory.refresh()
        verdicts = self._verdicts.column(demand, self._cluster.size)
        open_rows = nodes & (verdicts == UNKNOWN)
        if np.count_nonzero(open_rows) > _FEW_ROWS:
            self._count(demand, open_rows, verdicts)
            open_rows &= verdicts == UNKNOWN
        if open_rows.any():
            self._search_rows(demand, open_rows.nonzero()[0].tolist(), verdicts)
            yield open_rows & (verdicts == UNKNOWN), TIMED_OUT
        for reason, code in self._codes.items():
            if reason:
                yield verdicts == code, reason

    def allocate(self, demand: Demand, row: int) -> list[tuple[int, list[Offer]]] | None:
        """The option and the devices for each request."""
        self._inventory.refresh()
        shelf = _Shelf(self._inventory, self._selections, demand)
        picks, _, _ = shelf.search(shelf.stocks(row), self._steps + _FREE_STEPS)
        offers = self._inventory.offers
        if picks is None:
            return None
        return [(pick.option, [offers[slot] for slot in pick.slots]) for pick in picks]

    def _count(self, demand: Demand, rows: Mask, verdicts: Codes) -> None:
        """Settle the nodes with too few devices, and those with enough if nothing else matters."""
        inventory = self._inventory
        if any(option.amount == EVERY_MATCH for want in demand.wants for option in want.options):
            return
        in_scope = np.append(rows, False)[inventory.rows]  # NO_ROW reads the last entry
        for stock in inventory.shared:
            in_scope[stock.slots] = True
        enough = rows.copy()
        unusual, wanted = np.zeros_like(in_scope), np.zeros_like(in_scope)
        independent = not demand.attributes and _largest_claim(demand) <= MAX_DEVICES
        for want in demand.wants:
            served, of_use = np.zeros_like(rows), np.zeros_like(in_scope)
            for option in want.options:
                self._cluster.time_limit.check()
                free = in_scope if option.admin else in_scope & ~inventory.taken
                answers = self._selections.column(option)
                if slots := (free & (answers == UNKNOWN)).nonzero()[0].tolist():
                    self._selections.evaluate(option, slots, answers)
                usable = free & (answers == _YES) & ~inventory.obstructed
                unusual |= free & (answers != _NO) & ~usable
                served |= inventory.count_by_row(usable) >= option.amount
                of_use |= usable
            enough &= served
            independent = independent and not (wanted & of_use).any()
            wanted |= of_use
        plain = rows & (inventory.count_by_row(unusual) == 0)
        verdicts[plain & ~enough] = _NO
        if independent:
            verdicts[plain & enough] = _YES

    def _search_rows(self, demand: Demand, rows: list[int], verdicts: Codes) -> None:
        """Leaves UNKNOWN where other nodes had spent the budget, for a later attempt to go on."""
        shelf = _Shelf(self._inventory, self._selections, demand)
        budget = self._steps
        reasons: dict[tuple[Stock, ...], str | None] = {}
        for row in self._cluster.time_limit.each(rows, per_check=8):
            stocks = shelf.stocks(row)
            if stocks not in reasons:
                _, reason, steps_left = shelf.search(stocks, budget + _FREE_STEPS)
                cut_short = reason == TIMED_OUT and budget < self._steps
                reasons[stocks] = None if cut_short else reason
                budget = max(min(budget, steps_left), 0)
            if (known := reasons[stocks]) is not None:
                verdicts[row] = self._codes.setdefault(known, len(self._codes) + 1)


class _Shelf:
    """The inventory as one demand sees it. Good only until the cluster next changes."""

    def __init__(self, inventory: Inventory, selections: _Selections, demand: Demand) -> None:
        self._inventory = inventory
        self._selections = selections
        self._demand = demand
        self._time_limit = inventory.cluster.time_limit
        self._answers = {o: selections.column(o) for want in demand.wants for o in want.options}
        self._shared = [(stock, inventory.reach(stock)) for stock in inventory.shared]
        self._obstacles: set[str] = set()

    def stocks(self, row: int) -> tuple[Stock, ...]:
        shared = [stock for stock, reach in self._shared if reach[row]]
        return tuple(sorted(self._inventory.local(row) + shared, key=lambda stock: stock.order))

    def search(
        self, stocks: tuple[Stock, ...], steps: float
    ) -> tuple[list[Pick] | None, str, float]:
        """The picks, or the reason why there are none; and the steps that are left."""
        self._obstacles.clear()
        slots = [slot for stock in stocks for slot in stock.slots]
        whole = all(stock.pool_is_whole for stock in stocks)
        if not whole and any(option.amount == EVERY_MATCH for option in self._answers):
            return None, _POOL_UNSETTLED, steps
        options = self._time_limit.each(self._answers, per_check=8)
        by_option = {option: self._choice(option, slots) for option in options}
        choices = [[by_option[option] for option in want.options] for want in self._demand.wants]
        search = Search(self._demand, choices, self._inventory.offers, steps, self._time_limit)
        try:
            picks = search.run()
        except OutOfSteps:
            return None, TIMED_OUT, 0
        if picks is not None:
            return picks, "", search.steps
        if self._obstacles:
            passed_over = f"moorage passes over devices with {min(self._obstacles)}"
            return None, f"{CANNOT_ALLOCATE}: {passed_over}", search.steps
        return None, CANNOT_ALLOCATE, search.steps

    def _choice(self, option: Option, slots: list[int]) -> Choice:
        inventory, answers = self._inventory, self._answers[option]
        every = option.amount == EVERY_MATCH
        choice, matches = Choice(option, option.amount), 0
        for slot in self._time_limit.each(slots, per_check=4096):
            busy = not option.admin and inventory.taken.item(slot)
            if busy and not every:
                continue
            answer = answers.item(slot)
            if answer == UNKNOWN:
                self._selections.evaluate(option, [slot], answers)
                answer = answers.item(slot)
            if answer == _NO:
                continue
            matches += 1
            offer = inventory.offers[slot]
            if offer.obstacle:
                self._obstacles.add(offer.obstacle)
            elif answer == _ERROR:
                choice.failing = offer
                break
            elif not busy:
                choice.slots.append(slot)
        if every:
            choice.amount = max(matches, 1)
        return choice


def _largest_claim(demand: Demand) -> int:
    sizes: Counter[int] = Counter()
    for want in demand.wants:
        sizes[want.claim] += max(option.amount for option in want.options)
    return max(sizes.values(), default=0)


def steps_for(timeout_seconds: float) -> float:
    """Far fewer than would fit in that time, because a search holds up the whole process."""
    return timeout_seconds * 25_000 if timeout_seconds else math.inf
