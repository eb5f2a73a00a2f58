"""Divides one resource by weight, within each taker's bounds."""

from bisect import bisect_left
from collections.abc import Hashable
from dataclasses import dataclass
from fractions import Fraction
from typing import Generic, NamedTuple, TypeVar

K = TypeVar("K", bound=Hashable)


class Taker(NamedTuple):
    weight: int
    least: int
    most: int  # at least `least`


@dataclass(slots=True)
class _Step:
    """At the level `amount / weight`, takers start or stop filling."""

    amount: int
    weight: int
    slope: int = 0  # the weight of those that start, less that of those that stop


class WaterFilling(Generic[K]):
    """At a level, each taker has its weight times the level, kept within its bounds.

    The level is searched for from where it last was, so changing one taker costs little.
    """

    def __init__(self, whole: int) -> None:
        self.whole = whole
        self.takers: dict[K, Taker] = {}
        self._order: list[int] = []  # of the steps: their levels, scaled to whole numbers
        self._steps: dict[int, _Step] = {}
        # Just above the first `_passed` steps, the takers have `_fixed + _slope * level` in all.
        self._passed = self._fixed = self._slope = 0

    def set(self, key: K, taker: Taker) -> None:
        if (old := self.takers.get(key)) != taker:
            self.takers[key] = taker
            if old:
                self._count(old, -1)
            self._count(taker, 1)

    def level(self) -> Fraction | None:
        """The lowest at which the whole is used up. None if it never is."""
        order, steps = self._order, self._steps
        while self._passed and self._is_used_up_at(step := steps[order[self._passed - 1]]):
            self._passed -= 1
            self._pass(step, -step.slope)
        while self._passed < len(order) and not self._is_used_up_at(
            step := steps[order[self._passed]]
        ):
            self._passed += 1
            self._pass(step, step.slope)
        if self._slope:
            return Fraction(self.whole - self._fixed, self._slope)
        return Fraction(0) if self._fixed >= self.whole else None

    def part_if(self, key: K, taker: Taker) -> int:
        """What one of the takers would get with other bounds."""
        old = self.takers[key]
        self.set(key, taker)
        part = filled(taker, self.level())
        self.set(key, old)
        return part

    def _is_used_up_at(self, step: _Step) -> bool:
        return self._slope * step.amount >= (self.whole - self._fixed) * step.weight

    def _pass(self, step: _Step, slope: int) -> None:
        self._fixed -= slope * step.amount // step.weight
        self._slope += slope

    def _count(self, taker: Taker, sign: int) -> None:
        self._fixed += sign * taker.least
        if taker.least < taker.most:
            self._add_step(taker.least, taker.weight, sign * taker.weight)
            self._add_step(taker.most, taker.weight, -sign * taker.weight)

    def _add_step(self, amount: int, weight: int, slope: int) -> None:
        scaled = (amount << 128) // weight  # enough to tell any two levels apart
        place = bisect_left(self._order, scaled)
        is_passed = place < self._passed
        if scaled not in self._steps:
            self._steps[scaled] = _Step(amount, weight)
            self._order.insert(place, scaled)
            self._passed += is_passed
        step = self._steps[scaled]
        step.slope += slope
        if is_passed:
            self._pass(step, slope)
        if not step.slope:
            del self._steps[scaled], self._order[place]
            self._passed -= is_passed


def filled(taker: Taker, level: Fraction | None) -> int:
    if level is None:
        return taker.most
    return min(max(taker.weight * level.numerator // level.denominator, taker.least), taker.most)
