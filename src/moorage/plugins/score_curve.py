"""A piecewise linear function from utilisation to score, as in RequestedToCapacityRatio."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated

import numpy as np
from msgspec import Meta

from moorage.api.meta import Settings
from moorage.engine.cache.arrays import Ints


class CurvePoint(Settings, frozen=True):
    utilization: Annotated[int, Meta(ge=0, le=100)] = 0
    score: Annotated[int, Meta(ge=0, le=10)] = 0


EMPTIER_IS_BETTER = (CurvePoint(0, 10), CurvePoint(100, 0))


def check_curve(points: Sequence[CurvePoint]) -> None:
    if not points:
        raise ValueError("shape needs at least one point, such as {utilization: 0, score: 10}")
    if any(a.utilization >= b.utilization for a, b in pairwise(points)):
        raise ValueError("shape must list its points in strictly rising order of utilization")


def curve_table(points: Sequence[CurvePoint]) -> Ints:
    """The 0-100 score at each whole percentage of utilisation."""
    table = np.full(101, points[-1].score * 10, np.int64)
    table[: points[0].utilization] = points[0].score * 10
    for low, high in pairwise(points):
        run, rise = high.utilization - low.utilization, (high.score - low.score) * 10
        for step in range(run):
            table[low.utilization + step] = low.score * 10 + int(rise * step / run)
    return table
