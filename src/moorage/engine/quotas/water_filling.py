"""Divides one resource by weight, within each taker's bounds."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple


class Taker(NamedTuple):
    weight: int
    least: int
    most: int  # at least `least`


def water_level(whole: int, takers: Sequence[Taker]) -> Fraction | None:
    """The amount for a unit of weight at which the whole is used up. None if it never is."""
    used, slope = sum(taker.least for taker in takers), 0
    if used >= whole:
        return Fraction(0)
    if sum(taker.most for taker in takers) <= whole:
        return None
    # A taker starts to fill at one level and stops at another. `used` has those that stand still.
    steps = [(t.least, t.weight, 1) for t in takers] + [(t.most, t.weight, -1) for t in takers]
    for amount, weight, sign in sorted(steps, key=lambda step: (step[0] / step[1], -step[2])):
        if slope and (whole - used) * weight <= amount * slope:
            break
        used, slope = used - sign * amount, slope + sign * weight
    return Fraction(whole - used, slope)


def filled(taker: Taker, level: Fraction | None) -> int:
    if level is None:
        return taker.most
    return min(max(taker.weight * level.numerator // level.denominator, taker.least), taker.most)
