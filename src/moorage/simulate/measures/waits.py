"""How long pods and jobs waited."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from statistics import fmean

import numpy as np

from moorage.files.wording import counted
from moorage.simulate.answers import JobTimes, JobWaits, SomeJobs, Waits
from moorage.simulate.history import Stay, last_stays, seconds_waited

_SHORTEST_RUN = 10.0  # in a slowdown, which very short jobs would otherwise rule


def pod_waits(history: Sequence[Stay], seconds: float) -> tuple[Waits | None, frozenset[str]]:
    """And the names of the figures that waiting pods would still raise."""
    waited = seconds_waited(history, seconds)
    if (waits := waits_of(waited.values())) is None:
        return None, frozenset()
    last = last_stays(history).items()
    unending = {key: np.inf for key, s in last if s.started is None and not s.is_withdrawn}
    at_worst = waits_of((waited | unending).values())
    names = waits.__struct_fields__
    return waits, frozenset(n for n in names if getattr(at_worst, n) > getattr(waits, n))


def waits_of(seconds: Iterable[float]) -> Waits | None:
    """Percentiles are by nearest rank."""
    if not (waits := sorted(seconds)):
        return None
    ranked = (waits[math.ceil(len(waits) * percent / 100) - 1] for percent in (50, 95, 100))
    return Waits(*(round(wait, 3) for wait in (sum(waits) / len(waits), *ranked)))


def job_waits(jobs: Collection[JobTimes], *, by_gpus: bool) -> JobWaits | None:
    teams: dict[str, list[JobTimes]] = defaultdict(list)
    sizes: dict[int, list[JobTimes]] = defaultdict(list)
    for job in jobs:
        teams[job.team].append(job)
        size = job.gpus if by_gpus else math.ceil(job.cpus)
        sizes[size and 1 << (size - 1).bit_length()].append(job)
    if not jobs:
        return None
    unit = "GPU" if by_gpus else "CPU"
    by_team = {team: _some(teams[team]) for team in sorted(teams)}
    return JobWaits(_some(jobs), by_team, {_up_to(n, unit): _some(sizes[n]) for n in sorted(sizes)})


def _some(jobs: Collection[JobTimes]) -> SomeJobs:
    waits = waits_of(job.waited for job in jobs)
    assert waits is not None
    slowdowns = [
        max((job.finished - job.arrived) / max(job.ran, _SHORTEST_RUN), 1.0)
        for job in jobs
        if job.finished is not None
    ]
    slowdown = round(fmean(slowdowns), 3) if slowdowns else None
    return SomeJobs(len(jobs), sum(job.is_waiting for job in jobs), waits, slowdown)


def _up_to(most: int, unit: str) -> str:
    return counted(most, unit) if most <= 2 else f"{most // 2 + 1}-{most} {unit}s"
