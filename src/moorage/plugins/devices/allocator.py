"""Which nodes can serve a pod's claims. Counting devices settles most; the rest are searched."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from moorage.api.devices import MAX_DEVICES
from moorage.engine.cache.arrays import Ints, Mask
from moorage.engine.cache.cluster import Cluster
from moorage.plugins.devices.counters import Draw, has_at_least, share_of
from moorage.plugins.devices.demand import EVERY_MATCH, Demand, Option
from moorage.plugins.devices.inventory import Inventory
from moorage.plugins.devices.memo import UNKNOWN, Codes, Memo
from moorage.plugins.devices.pools import Offer, Stock
from moorage.plugins.devices.search import Choice, OutOfSteps, Pick, Search
from moorage.plugins.devices.selections import ERROR, NO, YES, Selections
from moorage.plugins.devices.taints import tolerated

CANNOT_ALLOCATE = "cannot allocate all claims"
TIMED_OUT = "timed out trying to allocate devices"
_INVALID_POOLS = "invalid resource pools were encountered"
_POOL_UNSETTLED = f"{CANNOT_ALLOCATE}: all devices are asked for, but a pool is not complete"

# The verdict on a node that can serve is this plus its score. Any other's is a negative code.
_SERVES = 1
_CANNOT = -1
ANY_NUMBER = 2**31
_FEW_ROWS = 8  # up to here, searching beats counting every device
# Each node's search gets this many steps. Beyond them, all nodes of an attempt share one budget.
_FREE_STEPS = 256


class Allocator:
    def __init__(self, cluster: Cluster, steps: float) -> None:
        self._cluster = cluster
        self._steps = steps
        self._inventory = cluster.index(Inventory)
        self._selections = cluster.shared(Selections)
        self._verdicts = Memo(self._inventory.log, np.int16)
        self._codes = {CANNOT_ALLOCATE: _CANNOT}  # by reason, of which there are few

    def refusals(self, demand: Demand, nodes: Mask) -> Iterator[tuple[Mask, str]]:
        """Those of the nodes that cannot serve it, by reason. Raises `SelectorFailed`."""
        verdicts = self._judge(demand, nodes)
        yield nodes & (verdicts == UNKNOWN), TIMED_OUT
        yield nodes & (verdicts < 0) & self._inventory.near_invalid_pools(), _INVALID_POOLS
        for reason, code in self._codes.items():
            yield nodes & (verdicts == code), reason

    def scores(self, demand: Demand, nodes: Mask) -> Ints:
        """How early in their prioritised lists each of the nodes serves the requests."""
        scores: Ints = np.maximum(self._judge(demand, nodes) - _SERVES, 0, dtype=np.int64) * nodes
        return scores

    def most(self, demand: Demand, nodes: Mask) -> Ints:
        """At most how often each of the nodes could serve it."""
        inventory, most = self._inventory, np.full(len(nodes), ANY_NUMBER)
        inventory.refresh()
        free = inventory.within_reach(nodes) & ~inventory.taken
        for want in demand.wants:
            times = np.zeros_like(most)
            for option in want.options:
                self._cluster.time_limit.check()
                if option.admin or option.amount == EVERY_MATCH:
                    times += ANY_NUMBER
                    continue
                matching = free & (self._selections.known_for(option.expressions, free) != NO)
                times += inventory.count_by_row(matching) // option.amount
                # A device that is shared by its capacity may serve many.
                times += ANY_NUMBER * (inventory.count_by_row(matching & ~inventory.plain) > 0)
            np.minimum(most, times, out=most)
        return most

    def allocate(self, demand: Demand, row: int) -> list[Pick] | None:
        self._inventory.refresh()
        searcher = _Searcher(self._inventory, self._selections, demand)
        picks, _, _ = searcher.search(searcher.stocks(row), self._steps + _FREE_STEPS)
        return picks

    def _judge(self, demand: Demand, nodes: Mask) -> Codes:
        self._inventory.refresh()
        verdicts = self._verdicts.column(demand, self._cluster.size)
        open_rows = nodes & (verdicts == UNKNOWN)
        if np.count_nonzero(open_rows) > _FEW_ROWS:
            self._count(demand, open_rows, verdicts)
            open_rows &= verdicts == UNKNOWN
        if open_rows.any():
            self._search_rows(demand, open_rows.nonzero()[0].tolist(), verdicts)
        return verdicts

    def _count(self, demand: Demand, rows: Mask, verdicts: Codes) -> None:
        """Refuse the nodes with too few devices. If only the number matters, accept the rest."""
        inventory = self._inventory
        if any(option.amount == EVERY_MATCH for want in demand.wants for option in want.options):
            return
        in_scope = inventory.within_reach(rows)
        enough, totals = rows.copy(), np.full(len(rows), _SERVES)
        unusual, wanted = np.zeros_like(in_scope), np.zeros_like(in_scope)
        independent = not demand.constraints and _largest_claim(demand) <= MAX_DEVICES
        for want in demand.wants:
            served, of_use = np.zeros_like(rows), np.zeros_like(in_scope)
            for option in want.options:
                self._cluster.time_limit.check()
                free = in_scope if option.admin else in_scope & ~inventory.taken
                answers = self._selections.known_for(option.expressions, free)
                usable = free & (answers == YES) & inventory.plain
                unusual |= free & (answers != NO) & ~usable
                serves = inventory.count_by_row(usable) >= option.amount
                if option.score:
                    totals[serves & ~served] += option.score
                served |= serves
                of_use |= usable
                independent = independent and not option.capacity
            enough &= served
            independent = independent and not (wanted & of_use).any()
            wanted |= of_use
        plain = rows & (inventory.count_by_row(unusual) == 0)
        verdicts[plain & ~enough] = _CANNOT
        if independent:
            np.copyto(verdicts, totals, casting="unsafe", where=plain & enough)

    def _search_rows(self, demand: Demand, rows: list[int], verdicts: Codes) -> None:
        """Nodes for which no budget is left stay UNKNOWN, so that a later attempt resumes there."""
        searcher = _Searcher(self._inventory, self._selections, demand)
        budget = self._steps
        known: dict[tuple[Stock, ...], int] = {}
        for row in self._cluster.time_limit.each(rows, per_check=8):
            stocks = searcher.stocks(row)
            if stocks not in known:
                picks, reason, steps_left = searcher.search(stocks, budget + _FREE_STEPS)
                if picks is not None:
                    chosen = zip(demand.wants, picks, strict=True)
                    known[stocks] = _SERVES + sum([w.options[p.option].score for w, p in chosen])
                elif reason == TIMED_OUT and budget < self._steps:
                    known[stocks] = UNKNOWN
                else:
                    known[stocks] = self._codes.setdefault(reason, -len(self._codes) - 1)
                budget = max(min(budget, steps_left), 0)
            verdicts[row] = known[stocks]


class _Searcher:
    """Searches the inventory for one demand. It is valid only until the cluster next changes."""

    def __init__(self, inventory: Inventory, selections: Selections, demand: Demand) -> None:
        self._inventory = inventory
        self._selections = selections
        self._demand = demand
        self._time_limit = inventory.cluster.time_limit
        options = (option for want in demand.wants for option in want.options)
        self._answers = {option: selections.column(option.expressions) for option in options}
        self._shared = [(stock, inventory.reach(stock)) for stock in inventory.shared]
        self._obstacles: set[str] = set()

    def stocks(self, row: int) -> tuple[Stock, ...]:
        inventory = self._inventory
        stocks = [
            stock
            for stock in inventory.local(row) + [s for s, reach in self._shared if reach[row]]
            if not stock.spec.skip_node_operations or inventory.skipping_nodes()[row]
        ]
        return tuple(sorted(stocks, key=lambda stock: stock.order))

    def search(
        self, stocks: tuple[Stock, ...], steps: float
    ) -> tuple[list[Pick] | None, str, float]:
        """The picks, or the reason why there are none; and the steps that are left."""
        self._obstacles.clear()
        slots = [slot for stock in stocks for slot in stock.slots]
        whole = all(stock.pool_is_complete and stock.pool_is_valid for stock in stocks)
        if not whole and any(option.amount == EVERY_MATCH for option in self._answers):
            return None, _POOL_UNSETTLED, steps
        options = self._time_limit.each(self._answers, per_check=8)
        by_option = {option: self._choice(option, slots) for option in options}
        choices = [[by_option[option] for option in want.options] for want in self._demand.wants]
        search = Search(self._demand, choices, self._inventory, steps)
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
                self._selections.evaluate(option.expressions, [slot], answers)
                answer = answers.item(slot)
            if answer == NO:
                continue
            offer = inventory.offers[slot]
            if answer == ERROR and not offer.obstacle:
                choice.failing = offer
                matches += 1
                break
            if (offer.capacity or option.capacity) and not _has_capacity(choice, slot, offer):
                continue
            matches += 1
            if offer.obstacle:
                self._obstacles.add(offer.obstacle)
            elif not busy and (inventory.plain.item(slot) or self._is_open(option, slot, offer)):
                choice.slots.append(slot)
        if every:
            choice.amount = max(matches, 1)
        return choice

    def _is_open(self, option: Option, slot: int, offer: Offer) -> bool:
        if not tolerated(offer.taints, option.tolerations):
            return False
        draws_anew = not option.admin and not self._inventory.in_use.item(slot)
        return not draws_anew or all(draw.fits for draw in offer.draws)


def _has_capacity(choice: Choice, slot: int, offer: Offer) -> bool:
    """If the device has room, this also records in `choice` the share that would be taken."""
    option = choice.option
    if offer.capacity is None:
        return has_at_least(offer.device.capacity, option.capacity)
    share = share_of(offer.device.capacity, option.capacity)
    if share is None:
        return False
    choice.shares[slot] = draw = Draw(offer.capacity, share)
    return option.admin or draw.fits


def _largest_claim(demand: Demand) -> int:
    sizes: Counter[int] = Counter()
    for want in demand.wants:
        sizes[want.claim] += max(option.amount for option in want.options)
    return max(sizes.values(), default=0)


def steps_for(timeout_seconds: float) -> float:
    """The search budget for `filterTimeout`. It is far less, since a search blocks the process."""
    return timeout_seconds * 25_000 if timeout_seconds else math.inf
