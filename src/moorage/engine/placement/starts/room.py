"""Free resources by node and what is left of quotas' limits, as plain numbers to play with."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from moorage.engine.cache.arrays import Floats, Ints, Mask

Amounts = tuple[tuple[int, int], ...]  # each with the number of its resource, or of its limit
Seats = Sequence[tuple[int, Amounts, int]]  # a row, one pod's requests, and how many such pods

_PLENTY = 2**31
_NODES_COMPARED = 32  # beyond those that a job needs
_COPIED_PER_STEP, _COUNTED_PER_STEP = 128, 16


@dataclass(slots=True, eq=False)
class PodSize:
    requests: Amounts
    nodes: Mask

    def copies(self, free: Sequence[Floats]) -> Ints:
        """How many such pods each node could take."""
        fits = self.nodes * float(_PLENTY)
        for resource, amount in self.requests:
            np.minimum(fits, np.floor(free[resource] / amount), out=fits)
        return fits.clip(0).astype(np.int64)


class Ask(NamedTuple):
    """What a job takes."""

    pods: tuple[tuple[PodSize, int], ...]
    charges: Amounts


@dataclass(slots=True)
class _Count:
    """How many pods of a size fit, on the nodes where any does."""

    by_row: dict[int, int]
    total: int
    seen: int = 0  # how much of the room's log


@dataclass(slots=True)
class Effort:
    """Work is counted in steps and not in seconds, so that no answer depends on the machine."""

    steps: int = 0


@dataclass(slots=True, eq=False)
class Room:
    free: list[list[int]]  # by resource and row
    left: list[int]  # by limit
    effort: Effort = field(default_factory=Effort)
    _log: list[int] = field(default_factory=list)  # rows that changed
    _counts: dict[PodSize, _Count] = field(default_factory=dict)

    def copy(self, sizes: Iterable[PodSize], effort: Effort) -> "Room":
        """For questions about these sizes."""
        room = Room([column.copy() for column in self.free], self.left.copy(), effort)
        for size in sizes:
            count = self._count(size)
            room._counts[size] = _Count(count.by_row.copy(), count.total)
            effort.steps += len(count.by_row) // _COPIED_PER_STEP
        effort.steps += sum(map(len, self.free)) // _COPIED_PER_STEP
        return room

    def has(self, ask: Ask) -> bool:
        """Pods of several sizes are counted apart, so `take` may still fail."""
        self.effort.steps += 1
        for limit, amount in ask.charges:
            if self.left[limit] < amount:
                return False
        for size, count in ask.pods:  # noqa: SIM110  # a generator would double the cost of a play
            if self._count(size).total < count:
                return False
        return True

    def take(self, ask: Ask) -> Seats | None:
        """On the fullest nodes, among a few."""
        seats: list[tuple[int, Amounts, int]] = []
        for size, count in ask.pods:
            by_row, first = self._count(size).by_row, len(seats)
            for row in sorted(islice(by_row, count + _NODES_COMPARED), key=by_row.__getitem__):
                seats.append((row, size.requests, here := min(by_row[row], count)))
                if not (count := count - here):
                    break
            self.add(seats[first:], (), -1)
            if count:
                self.add(seats, (), 1)
                return None
        self.add((), ask.charges, -1)
        return seats

    def add(self, seats: Seats, charges: Amounts, sign: int) -> None:
        for row, requests, count in seats:
            for resource, amount in requests:
                self.free[resource][row] += sign * amount * count
            self._log.append(row)
        for limit, amount in charges:
            self.left[limit] += sign * amount
        self.effort.steps += len(seats)

    def _count(self, size: PodSize) -> _Count:
        count = self._counts.get(size)
        if count is None:
            count = self._counts[size] = self._count_anew(size)
        elif count.seen < len(self._log):
            rows, count.seen = dict.fromkeys(self._log[count.seen :]), len(self._log)
            self.effort.steps += len(rows)
            for row in rows:
                if size.nodes[row]:
                    fit = _PLENTY
                    for resource, amount in size.requests:
                        if (here := self.free[resource][row] // amount) < fit:
                            fit = here
                    count.total -= count.by_row.pop(row, 0)
                    if fit > 0:
                        count.by_row[row] = fit
                        count.total += fit
        return count

    def _count_anew(self, size: PodSize) -> _Count:
        fits = size.copies([np.array(column, np.float64) for column in self.free])
        self.effort.steps += sum(map(len, self.free)) // _COUNTED_PER_STEP
        rows = fits.nonzero()[0]
        by_row = dict(zip(rows.tolist(), fits.take(rows).tolist(), strict=True))
        return _Count(by_row, int(fits.sum()), len(self._log))
