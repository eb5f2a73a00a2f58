"""Greedy seating with evictions: each member takes the node that costs least for now."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple, Protocol

from moorage.engine.cache.arrays import Mask
from moorage.engine.cache.time_limit import TimeLimit
from moorage.engine.gangs.model import Gang
from moorage.engine.placement.planner.estimates import Price
from moorage.engine.placement.planner.evictions import Option

Priced = Sequence[tuple[Price, Option]]  # the cheapest first


class Pricing(Protocol):
    """For the next member."""

    def priced(self, row: int) -> Priced: ...

    def is_spent(self) -> bool:
        """Whether no more pods may be evicted."""

    def still_holds(self, row: int, option: Option) -> bool:
        """Whether an option costs what it did, given that its node has not changed."""

    def take_any(self, row: int, options: Sequence[Option]) -> bool | None:
        """None if it failed, but has learnt something that changes the node's options."""


class _Entry(NamedTuple):
    price: Price
    serial: int  # of entries, in the order in which they were made
    row: int
    priced: Priced


@dataclass(slots=True)
class Allowance:
    """How many more nodes to read, though one will do already."""

    left: int


@dataclass(slots=True)
class CheapestNodes:
    """For one pod set. A node's victims are chosen only if its lower bound may win."""

    nodes: Mask
    unread: Iterator[tuple[Price, int]]  # each row with a lower bound, the lowest first
    allowance: Allowance
    limit: TimeLimit
    closed: list[int] = field(default_factory=list)  # rows that were of no use
    openings: dict[Gang, int] = field(default_factory=dict)  # how many members fit without it
    _next: tuple[Price, int] | None = None
    _read: list[_Entry] = field(default_factory=list)
    _seen: set[Gang] = field(default_factory=set)  # that would go whole
    _serials: Iterator[int] = field(default_factory=count)
    _changed: dict[int, int] = field(default_factory=dict)  # by row: the serial at its last change

    def take(self, pricing: Pricing) -> bool:
        """Seat the next member. False if no node will take it."""
        now, self._next = next(self._serials), self._next or next(self.unread, None)
        closed = len(self.closed)
        while self._read or self._next:
            self.limit.check()
            if len(self.closed) > closed and pricing.is_spent():
                return False  # the nodes that cost nothing came first
            closed = len(self.closed)
            if self._next and self._should_read(self._next[0]):
                row, self._next = self._next[1], next(self.unread, None)
                self.allowance.left -= 1
                self._price(pricing, row)
                continue
            _, serial, row, priced = heapq.heappop(self._read)
            options = [option for _, option in priced]
            if serial > now and priced:
                taken = pricing.take_any(row, options)
            elif (
                priced
                and serial > self._changed.get(row, -1)
                and pricing.still_holds(row, options[0])
            ):
                taken = pricing.take_any(row, options[:1]) or None
            else:
                taken = None
            if taken:
                return True
            if taken is None:
                self._price(pricing, row)
            else:
                self.closed.append(row)
        return False

    def note_changed(self, rows: Iterable[int]) -> None:
        self._changed |= dict.fromkeys(rows, next(self._serials))

    def reopen(self, rows: Iterable[int]) -> None:
        """Their prices may have fallen, so they are read again first."""
        for row in filter(self.nodes.item, rows):
            heapq.heappush(self._read, _Entry((), next(self._serials), row, ()))

    def _should_read(self, bound: Price) -> bool:
        if not self._read:
            return True
        best = self._read[0].price
        # A budget is broken only as a last resort.
        breaks_a_budget = any(best[:1]) and not self.limit.is_half_spent
        return bound < best and (self.allowance.left > 0 or breaks_a_budget)

    def _price(self, pricing: Pricing, row: int) -> None:
        if not (priced := pricing.priced(row)):
            self.closed.append(row)
            return
        heapq.heappush(self._read, _Entry(priced[0][0], next(self._serials), row, priced))
        # A large gang must not use up the comparisons that would find single pods.
        whole = {loss.whole for loss in priced[0][1].losses if loss.whole}
        self.allowance.left += bool(whole) and whole <= self._seen
        self._seen |= whole
