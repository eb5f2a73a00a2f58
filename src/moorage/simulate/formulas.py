"""The arithmetic behind the metrics."""

import math
from collections.abc import Iterable

import numpy as np

from moorage.engine.arrays import Floats
from moorage.simulate.answers import Waits


def fair_split(total: float, asked: Floats, weights: Floats) -> Floats:
    """Weighted max-min: nobody gets more than they ask, and the rest goes by weight."""
    order = np.argsort(asked / weights)
    satisfied = np.cumsum(asked[order]) - asked[order]
    sharing = np.cumsum(weights[order][::-1])[::-1]
    level = ((total - satisfied) / sharing).max(initial=0.0)
    fair: Floats = np.minimum(asked, weights * level)
    return fair


def jain_index(values: Floats) -> float | None:
    if len(values) < 2 or not values.any():
        return None
    return float(values.sum() ** 2 / (len(values) * (values**2).sum()))


def share_that_misses(free: Floats, sizes: Floats, shares: Floats) -> float:
    """Of pods with these sizes and shares, the part that would not fit in `free`."""
    return float(shares @ ((sizes > free) & (sizes > 0)).any(axis=1))


def waits_of(seconds: Iterable[float]) -> Waits | None:
    """Percentiles are by nearest rank."""
    if not (waits := sorted(seconds)):
        return None
    ranked = (waits[math.ceil(len(waits) * percent / 100) - 1] for percent in (50, 95, 100))
    return Waits(*(round(wait, 3) for wait in (sum(waits) / len(waits), *ranked)))
