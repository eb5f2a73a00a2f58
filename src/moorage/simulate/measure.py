"""From a run's history to its metrics, and to the figures that the page draws."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from moorage.api.node import Node
from moorage.api.requests import CPU, MEMORY, PODS, allocatable_amounts, is_extended
from moorage.simulate.answers import Metrics, Waits
from moorage.simulate.history import Stay, last_stays, seconds_waited
from moorage.simulate.job_times import is_gpu
from moorage.simulate.tenants import Tenants

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

STEPS = 120  # in a chart
END, BUSIEST, MEAN = "end", "busiest", "mean"

_SHORTEST_REPLAY = 1.0


@dataclass(frozen=True)
class Measures:
    metrics: Metrics
    open_waits: frozenset[str]  # the fields of `metrics.waits` that waiting pods would still raise
    resources: list[str]
    allocatable: Floats  # by node and resource
    in_use: Mask  # by node
    requested: dict[str, Floats]  # for END, and in a replay for BUSIEST and MEAN
    busiest_at: float
    tenancy: Tenants
    tenants: list[str]
    held: Floats  # dominant shares, by step and tenant; one step unless time passed
    asked: Floats
    fair: Floats


def measure(
    history: Sequence[Stay],
    nodes: Sequence[Node],
    in_use: Sequence[bool],
    tenants: Tenants,
    *,
    seconds: float | None,
    evictions: int,
    absences: Mapping[str, float],
) -> Measures:
    """`seconds` is the length of a replay. Without one, only the final state counts."""
    stays = _Stays(history, nodes, np.array(in_use, np.bool_), tenants)
    if absences and seconds:  # a node counts for as long as it was there
        there = 1 - np.array([absences.get(node.key, 0.0) for node in nodes]) / seconds
        stays.capacity = (there * stays.in_use) @ stays.allocatable
    requested, busiest_at = {END: stays.requested_at(np.inf)}, 0.0
    lost = np.zeros(len(stays.resources))
    if seconds is not None and seconds >= _SHORTEST_REPLAY:
        steps, busiest_at = _over_time(stays, seconds)
        lost = stays.share_lost(seconds)
        requested = {
            BUSIEST: stays.requested_at(busiest_at),
            MEAN: stays.mean_requested(seconds),
            **requested,
        }
    else:
        state = _State(stays)
        state.apply(*stays.changes()[1:])
        steps = state.readings()[np.newaxis]
    count = len(stays.resources)
    used, stranded = steps[:, :count].mean(axis=0), steps[:, count].mean()
    held, asked, fair = np.split(steps[:, count + 1 :], 3, axis=1)
    owed = fair.sum(axis=0) > 1e-12
    fairness = jain_index(held.sum(axis=0)[owed] / fair.sum(axis=0)[owed])
    waits, open_waits = (None, frozenset[str]()) if seconds is None else _waits(history, seconds)
    last, started = last_stays(history), {stay.pod.key for stay in history if stay.node}
    metrics = Metrics(
        stays.by_resource(used - lost),
        round(float(stranded), 2) if stays.gpu_mixes else None,
        waits,
        fairness and round(fairness, 4),
        evictions,
        served=sum(stay.is_served for stay in last.values()),
        never_started=len(last) - len(started),
        lost_work=None if seconds is None else stays.by_resource(lost),
        seconds=seconds,
    )
    return Measures(
        metrics,
        open_waits,
        stays.resources,
        stays.allocatable,
        stays.in_use,
        requested,
        busiest_at,
        tenants,
        stays.tenants,
        held,
        asked,
        fair,
    )


def _waits(history: Sequence[Stay], seconds: float) -> tuple[Waits | None, frozenset[str]]:
    waited = seconds_waited(history, seconds)
    if (waits := waits_of(waited.values())) is None:
        return None, frozenset()
    last = last_stays(history).items()
    unending = {key: np.inf for key, s in last if s.started is None and not s.is_withdrawn}
    at_worst = waits_of((waited | unending).values())
    names = waits.__struct_fields__
    return waits, frozenset(n for n in names if getattr(at_worst, n) > getattr(waits, n))


class _Stays:
    """The history as columns. A time that never came is infinite."""

    def __init__(
        self, history: Sequence[Stay], nodes: Sequence[Node], in_use: Mask, tenants: Tenants
    ) -> None:
        rows = {node.key: row for row, node in enumerate(nodes)}
        stays = [stay for stay in history if not stay.node or stay.node in rows]
        offers = [allocatable_amounts(node.status.allocatable) for node in nodes]
        extended = {name for offer in offers for name in offer if offer[name] and is_extended(name)}
        self.resources = names = [CPU, MEMORY, *sorted(extended), PODS]
        self.allocatable = _matrix([[o.get(n, 0) for n in names] for o in offers], len(names))
        self.sizes = _matrix([[s.requests.get(n, 0) for n in names] for s in stays], len(names))
        self.in_use = in_use
        self.capacity = self.allocatable[in_use].sum(axis=0)
        owners = [tenants.of(stay.pod) for stay in stays]
        self.tenants = sorted(set(owners))
        self.weights = np.array([tenants.weight(name) for name in self.tenants], np.float64)
        numbers = {name: number for number, name in enumerate(self.tenants)}
        self.owners = np.array([numbers[owner] for owner in owners], np.int64)
        self.rows = np.array([rows.get(stay.node, -1) for stay in stays], np.int64)
        times = [
            [np.inf if t is None else t for t in (s.arrived, s.started, s.ended)] for s in stays
        ]
        self.arrived, self.started, self.ended = _matrix(times, 3).T
        self.is_lost = np.array([stay.is_lost for stay in stays], np.bool_)
        once = list({stay.pod.key: index for index, stay in enumerate(stays)}.values())
        self.gpu_mixes = dict(self._gpu_mixes(self.sizes[once]))

    def changes(self) -> tuple[Floats, Ints, Ints, Ints]:
        """In order: when, which stay, and by how much what it asks for and holds changes."""
        times = np.concatenate([self.arrived, self.started, self.ended])
        order = np.argsort(times, kind="stable")[: np.isfinite(times).sum()]
        phase, stay = np.divmod(order, max(len(self.arrived), 1))
        holds = np.array([0, 1, -1])[phase] * (self.rows[stay] >= 0)  # it may end as it waits
        return times[order], stay, np.array([1, 0, -1])[phase], holds

    def requested_at(self, time: float) -> Floats:
        has_ended = np.isfinite(self.ended) & (self.ended <= time)
        return self._by_node(1.0 * ((self.started <= time) & ~has_ended))

    def mean_requested(self, seconds: float) -> Floats:
        return self._by_node(self._part_run(seconds))

    def share_lost(self, seconds: float) -> Floats:
        """By resource, the part of the cluster that went to pods that left before their end."""
        amounts = self._by_node(self._part_run(seconds) * self.is_lost)[self.in_use].sum(axis=0)
        shares: Floats = amounts / np.maximum(self.capacity, 1)
        return shares

    def by_resource(self, shares: Floats) -> dict[str, float]:
        return {
            name: round(max(float(share), 0.0), 4)
            for name, share, size in zip(self.resources, shares, self.capacity, strict=True)
            if size and name != PODS
        }

    def _part_run(self, seconds: float) -> Floats:
        ran: Floats = np.minimum(self.ended, seconds) - np.minimum(self.started, seconds)
        return ran / seconds

    def _by_node(self, weights: Floats) -> Floats:
        total, placed = np.zeros_like(self.allocatable), self.rows >= 0
        np.add.at(total, self.rows[placed], (self.sizes * weights[:, np.newaxis])[placed])
        return total

    def _gpu_mixes(self, sizes: Floats) -> Iterator[tuple[int, tuple[Floats, Floats]]]:
        """For each kind of GPU: the sizes of the pods that ask for it, and how common each is."""
        for column, name in enumerate(self.resources):
            if is_gpu(name) and sizes[:, column].any():
                distinct, counts = np.unique(
                    sizes[sizes[:, column] > 0], axis=0, return_counts=True
                )
                yield column, (distinct, counts / counts.sum())


class _State:
    def __init__(self, stays: _Stays) -> None:
        self._stays = stays
        self._free = stays.allocatable.copy()
        self._held = np.zeros((len(stays.tenants), len(stays.resources)))
        self._asked = self._held.copy()
        self._per_unit = np.divide(
            1, stays.capacity, out=np.zeros_like(stays.capacity), where=stays.capacity > 0
        )
        self._stranded = np.zeros(len(self._free))
        self._restrand(np.flatnonzero(stays.in_use))

    def apply(self, which: Ints, asks: Ints, holds: Ints) -> None:
        """A pod on a node that is not in use counts for nothing."""
        stays = self._stays
        rows, sizes, owners = stays.rows[which], stays.sizes[which], stays.owners[which]
        counts = holds != 0
        counts[counts] = stays.in_use[rows[counts]]
        np.add.at(self._asked, owners, sizes * (asks - holds * ~counts)[:, np.newaxis])
        taken = (sizes * holds[:, np.newaxis])[counts]
        np.add.at(self._held, owners[counts], taken)
        np.subtract.at(self._free, rows[counts], taken)
        self._restrand(np.unique(rows[counts]))

    def readings(self) -> Floats:
        """Utilisation by resource, stranded GPUs, and then held, asked and fair shares."""
        held, asked = (
            (amounts * self._per_unit)[:, :-1].max(axis=1, initial=0.0)  # not the count of pods
            for amounts in (self._held, self._asked)
        )
        fair = fair_split(held.sum(), asked, self._stays.weights)
        used = self._held.sum(axis=0) * self._per_unit
        return np.concatenate([used, [self._stranded.sum()], held, asked, fair])

    def _restrand(self, rows: Ints) -> None:
        self._stranded[rows] = 0
        for column, mix in self._stays.gpu_mixes.items():
            for row in rows[self._free[rows, column] > 0]:
                free = self._free[row]
                self._stranded[row] += free[column] * share_that_misses(free, *mix)


def _over_time(stays: _Stays, seconds: float) -> tuple[Floats, float]:
    """The mean readings in each step, and the time when the most was in use."""
    times, *changes = stays.changes()
    moments, firsts = np.unique(times, return_index=True)
    state, width = _State(stays), seconds / STEPS
    readings = state.readings()
    steps = np.zeros((STEPS, len(readings)))
    edges = np.arange(STEPS + 1) * width
    since, busiest = 0.0, (-1.0, 0.0)
    bounds = [*firsts.tolist(), len(times), len(times)]
    for index, moment in enumerate([*moments.tolist(), seconds]):
        until = min(moment, seconds)
        if until > since:
            span = slice(int(since // width), int(until // width) + 2)
            overlaps = np.diff(np.clip(edges[span], since, until))
            steps[span.start : span.start + len(overlaps)] += np.outer(overlaps / width, readings)
            busiest = max(busiest, (float(readings[: len(stays.resources) - 1].sum()), -since))
        state.apply(*(column[bounds[index] : bounds[index + 1]] for column in changes))
        readings, since = state.readings(), until
    return steps, abs(busiest[1])


def _matrix(rows: Sequence[Sequence[float]], width: int) -> Floats:
    return np.array(rows, np.float64).reshape(len(rows), width)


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
