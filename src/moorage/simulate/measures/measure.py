"""From a run's history to its metrics, and to the figures that the page draws."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from moorage.api.node import Node
from moorage.api.requests import CPU
from moorage.simulate.answers import Hours, JobTimes, Metrics, Timeline
from moorage.simulate.history import Absence, Stay, last_stays
from moorage.simulate.measures.job_times import is_gpu
from moorage.simulate.measures.stays import Floats, Mask, Stays
from moorage.simulate.measures.steps import Steps, at_the_end, over_time
from moorage.simulate.measures.waits import job_waits, pod_waits
from moorage.simulate.tenants import Tenants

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
    jobs: Collection[JobTimes],
    absences: Sequence[Absence],
) -> Measures:
    """`seconds` is the length of a replay. Without one, only the final state counts."""
    stays = Stays(history, nodes, np.array(in_use, np.bool_), tenants)
    requested, lost = {END: stays.requested_at(np.inf)}, np.zeros(len(stays.resources))
    hours = timeline = None
    if seconds is not None and seconds >= _SHORTEST_REPLAY:
        offered = stays.offered(absences, seconds, STEPS)
        stays.capacity = offered.mean(axis=0)
        steps, lost = over_time(stays, seconds, STEPS), stays.share_lost(seconds)
        hours, timeline = _use_of(stays, steps, offered, lost, seconds)
        requested = {
            BUSIEST: stays.requested_at(steps.busiest_at),
            MEAN: stays.mean_requested(seconds),
            **requested,
        }
    else:
        steps = at_the_end(stays)
    used, held, fair = steps.used.mean(axis=0) * stays.per_unit, steps.held, steps.fair
    owed = fair.sum(axis=0) > 1e-12
    fairness = jain_index(held.sum(axis=0)[owed] / fair.sum(axis=0)[owed])
    waits, open_waits = (None, frozenset[str]()) if seconds is None else pod_waits(history, seconds)
    last, started = last_stays(history), {stay.pod.key for stay in history if stay.node}
    metrics = Metrics(
        stays.by_resource(used - lost),
        round(float(steps.stranded.mean()), 2) if stays.gpu_mixes else None,
        waits,
        fairness and round(fairness, 4),
        evictions,
        served=sum(stay.is_served for stay in last.values()),
        never_started=len(last) - len(started),
        lost_work=None if seconds is None else stays.by_resource(lost),
        seconds=seconds,
        jobs=job_waits(jobs, by_gpus=bool(stays.gpu_mixes)),
        hours=hours,
        timeline=timeline,
    )
    return Measures(
        metrics,
        open_waits,
        stays.resources,
        stays.allocatable,
        stays.in_use,
        requested,
        steps.busiest_at,
        tenants,
        stays.tenants,
        held,
        steps.asked,
        fair,
    )


def _use_of(
    stays: Stays, steps: Steps, offered: Floats, lost: Floats, seconds: float
) -> tuple[Hours, Timeline]:
    """Of the GPUs, if any pod asks for one, and otherwise of the CPUs."""
    units = np.zeros(len(stays.resources))
    if stays.gpu_mixes:
        unit, units[list(map(is_gpu, stays.resources))] = "GPU", 1
    else:
        unit, units[stays.resources.index(CPU)] = "CPU", 1 / 1000
    running = steps.used @ units
    waiting, idle = (np.maximum(all_ @ units - running, 0) for all_ in (steps.wanted, offered))
    wasted = (lost * stays.capacity) @ units
    means = max(running.mean() - wasted, 0), idle.mean(), wasted
    hours = Hours(unit, *(round(float(mean) * seconds / 3600, 2) for mean in means))
    series = (each.round(2).tolist() for each in (running, waiting, idle))
    return hours, Timeline(unit, round(seconds / STEPS, 3), *series)


def jain_index(values: Floats) -> float | None:
    if len(values) < 2 or not values.any():
        return None
    return float(values.sum() ** 2 / (len(values) * (values**2).sum()))
