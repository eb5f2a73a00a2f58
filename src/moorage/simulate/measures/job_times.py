"""From pods' stays to the times of jobs: a gang, else a Job, else a pod on its own."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

from moorage.api.amounts import add_to
from moorage.api.gpu_cards import GPU_NUMBER
from moorage.api.requests import CPU, Amounts
from moorage.simulate.answers import JobTimes
from moorage.simulate.history import Stay


def is_gpu(resource: str) -> bool:
    """Whether it counts whole cards."""
    return resource.endswith("/gpu") or resource == GPU_NUMBER


def gpus_in(amounts: Amounts) -> int:
    return sum(amount for name, amount in amounts.items() if is_gpu(name))


def job_times(history: Iterable[Stay], end: float) -> dict[str, JobTimes]:
    """In order of arrival. A job whose pods all came with a node is left out."""
    jobs: dict[str, list[Stay]] = defaultdict(list)
    for stay in history:
        jobs[stay.job].append(stay)
    return {
        key: _times(stays, end)
        for key, stays in jobs.items()
        if not all(stay.pod.spec.node_name for stay in stays)
    }


def _times(stays: Sequence[Stay], end: float) -> JobTimes:
    # The pods of a gang mostly have the same times, so those are looked at once.
    alike = {(s.arrived, s.started, s.ended, s.finished): s for s in stays}.values()
    present, running, useful = [], [], []
    for stay in alike:
        left = end if stay.ended is None else stay.ended
        present.append((stay.arrived, left))
        if stay.started is not None:
            running.append((stay.started, left))
            if not stay.is_lost:
                useful.append((stay.started, left))
    last = {stay.pod.metadata.uid: stay for stay in stays}.values()
    starts = [stay.started for stay in last if stay.started is not None]
    remaining = [stay for stay in alike if stay.ended is None]
    is_over = all(stay.finished for stay in last)
    return JobTimes(
        stays[0].team,
        *_size(stays),
        round(stays[0].arrived, 3),
        round(min(starts), 3) if starts else None,
        round(max(left for _, left in present), 3) if is_over else None,
        round(_covered(present) - _covered(running), 3),
        round(_covered(useful), 3),
        bool(remaining) and all(stay.started is None for stay in remaining),
    )


def _size(stays: Sequence[Stay]) -> tuple[int, float]:
    """The GPUs and CPUs of the pods that it has before any leaves and is followed by another."""
    ends = [stay.ended for stay in stays if stay.ended is not None]
    first_end = min(ends, default=math.inf)
    first = {
        stay.pod.metadata.uid: stay.requests
        for stay in stays
        if stay.arrived < first_end or stay.arrived == stays[0].arrived
    }
    total: Amounts = {}
    for requests, alike in groupby(first.values()):
        add_to(total, requests, len(list(alike)))
    return gpus_in(total), total.get(CPU, 0) / 1000


def _covered(spans: Iterable[tuple[float, float]]) -> float:
    """The length of their union."""
    total = reached = 0.0
    for start, stop in sorted(spans):
        total += max(stop - max(start, reached), 0.0)
        reached = max(reached, stop)
    return total
