"""The means of what was used, stranded, held and asked for, in each step of time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from moorage.simulate.measures.stays import Floats, Ints, Mask, Stays

_CELLS_AT_ONCE = 2**21  # moments, times tenants, times resources
_MOMENTS_AT_ONCE = 256


class Steps(NamedTuple):
    """Each array has a row for each step."""

    used: Floats  # amounts, by resource
    wanted: Floats  # those, and what waiting pods request
    stranded: Floats
    held: Floats  # dominant shares, by tenant
    asked: Floats
    fair: Floats
    busiest_at: float


class _Changes(NamedTuple):
    moments: Ints  # in order
    stays: Ints
    asks: Ints  # by how many pods
    holds: Ints


def over_time(stays: Stays, seconds: float, count: int) -> Steps:
    times, edges = stays.times(), np.arange(count) * (seconds / count)
    moments = np.union1d(times[times < seconds], edges).astype(np.float64)
    weights = np.diff(moments, append=seconds) / (seconds / count)
    step_of = np.searchsorted(edges, moments, side="right") - 1
    changes = _changes(stays, np.searchsorted(moments, times), times < seconds)
    return _steps(stays, changes, moments, weights, step_of)


def at_the_end(stays: Stays) -> Steps:
    times = stays.times()
    changes = _changes(stays, np.zeros(len(times), np.int64), np.isfinite(times))
    return _steps(stays, changes, np.zeros(1), np.ones(1), np.zeros(1, np.int64))


def _changes(stays: Stays, moments: Ints, counts: Mask) -> _Changes:
    """A pod on a node that is not in use counts for nothing."""
    order = np.flatnonzero(counts)[np.argsort(moments[counts], kind="stable")]
    phase, which = np.divmod(order, max(len(stays.rows), 1))
    rows = stays.rows[which]
    holds = np.array([0, 1, -1])[phase] * (rows >= 0)  # it may end as it waits
    is_in_use = np.append(stays.in_use, False)[rows]
    asks = np.array([1, 0, -1])[phase] - holds * ~is_in_use
    return _Changes(moments[order], which, asks, holds * is_in_use)


def _steps(
    stays: Stays, changes: _Changes, moments: Floats, weights: Floats, step_of: Ints
) -> Steps:
    def means(readings: Floats, span: slice = slice(None)) -> tuple[Ints, Floats]:
        steps, firsts = np.unique(step_of[span], return_index=True)
        return steps, np.add.reduceat(readings * weights[span, np.newaxis], firsts)

    sizes = stays.sizes[changes.stays]
    used, wanted = (
        _totals(changes.moments, sizes * by[:, np.newaxis], len(moments))
        for by in (changes.holds, changes.asks)
    )
    shares = np.zeros((3, step_of[-1] + 1, len(stays.tenants)))
    for span, tenants, readings in _shares(stays, changes, len(moments)):
        for total, reading in zip(shares, readings, strict=True):
            steps, own = means(reading, span)
            total[np.ix_(steps, tenants)] += own
    fullness = (used * stays.per_unit)[:, :-1].sum(axis=1)  # not the count of pods
    stranded = _stranded(stays, changes, len(moments))
    held, asked, fair = shares
    busiest_at = float(moments[fullness.argmax()])
    return Steps(
        means(used)[1], means(wanted)[1], means(stranded)[1], held, asked, fair, busiest_at
    )


def _totals(moments: Ints, amounts: Floats, count: int) -> Floats:
    """The running sums of each column, at each of `count` moments."""
    totals: Floats = np.stack([np.bincount(moments, each, count) for each in amounts.T], axis=1)
    return totals.cumsum(axis=0, dtype=np.float64)


def _shares(
    stays: Stays, changes: _Changes, count: int
) -> Iterator[tuple[slice, Ints, tuple[Floats, Floats, Floats]]]:
    """For a few moments at a time: the tenants that have pods, and their three shares."""
    state = np.zeros((2, len(stays.resources) - 1, len(stays.tenants)))  # held, and asked
    width = int(np.clip(_CELLS_AT_ONCE // max(state.size, 1), 1, _MOMENTS_AT_ONCE))
    per_unit = stays.per_unit[:-1, np.newaxis]
    for first in range(0, count, width):
        length = min(width, count - first)
        own = slice(*np.searchsorted(changes.moments, [first, first + length]))
        which = changes.stays[own]
        tenants = np.union1d(np.flatnonzero(state[1].any(axis=0)), stays.owners[which])
        columns = np.searchsorted(tenants, stays.owners[which])
        cells = (changes.moments[own] - first) * len(tenants) + columns
        shares = []
        for before, by in zip(state, (changes.holds[own], changes.asks[own]), strict=True):
            sizes = stays.sizes[which, :-1].T * by
            deltas = np.stack([np.bincount(cells, each, length * len(tenants)) for each in sizes])
            deltas = deltas.reshape(len(sizes), length, len(tenants))
            amounts = before[:, np.newaxis, tenants] + deltas.cumsum(axis=1)
            before[:, tenants] = amounts[:, -1]
            shares.append((amounts * per_unit[:, np.newaxis]).max(axis=0, initial=0.0))
        held, asked = shares
        fair = fair_split(held.sum(axis=1), asked, stays.weights[tenants])
        yield slice(first, first + length), tenants, (held, asked, fair)


def _stranded(stays: Stays, changes: _Changes, count: int) -> Floats:
    """At each moment, in one column. Each change alters what one node strands."""
    if not stays.gpu_mixes:
        return np.zeros((count, 1))
    moves = np.flatnonzero(changes.holds)
    moves = moves[np.argsort(stays.rows[changes.stays[moves]], kind="stable")]
    rows, moments = stays.rows[changes.stays[moves]], changes.moments[moves]
    sizes = stays.sizes[changes.stays[moves]] * changes.holds[moves, np.newaxis]
    sums = sizes.cumsum(axis=0)
    free = stays.allocatable[rows] - (sums - (sums - sizes)[np.searchsorted(rows, rows)])
    is_last = (np.diff(rows, append=-1) != 0) | (np.diff(moments, append=-1) != 0)
    rows, moments = rows[is_last], moments[is_last]
    empty, after = _stranded_in(stays.allocatable, stays), _stranded_in(free[is_last], stays)
    before = np.where(np.diff(rows, prepend=-1) != 0, empty[rows], np.roll(after, 1))
    totals = _totals(moments, (after - before)[:, np.newaxis], count)
    stranded: Floats = np.maximum(empty[stays.in_use].sum() + totals, 0)
    return stranded


def _stranded_in(free: Floats, stays: Stays) -> Floats:
    """For nodes with these amounts free."""
    distinct, inverse = np.unique(free, axis=0, return_inverse=True)
    stranded = np.zeros(len(distinct))
    for column, mix in stays.gpu_mixes.items():
        for row in np.flatnonzero(distinct[:, column] > 0):
            stranded[row] += distinct[row, column] * share_that_misses(distinct[row], *mix)
    return stranded[inverse.ravel()]


def fair_split(total: float | Floats, asked: Floats, weights: Floats) -> Floats:
    """Weighted max-min: nobody gets more than they ask, and the rest goes by weight.

    `asked` may have a row for each of several totals.
    """
    order = np.argsort(asked / weights)
    in_order = np.take_along_axis(asked, order, axis=-1)
    satisfied = in_order.cumsum(axis=-1) - in_order
    sharing = weights[order][..., ::-1].cumsum(axis=-1)[..., ::-1]
    levels = (np.expand_dims(total, -1) - satisfied) / sharing
    fair: Floats = np.minimum(asked, weights * levels.max(axis=-1, initial=0.0, keepdims=True))
    return fair


def share_that_misses(free: Floats, sizes: Floats, shares: Floats) -> float:
    """Of pods with these sizes and shares, the part that would not fit in `free`."""
    return float(shares @ ((sizes > free) & (sizes > 0)).any(axis=1))
