"""ITP's ten clusters as ten teams: in fixed partitions, in Volcano's queues and in moorage's."""

import heapq
import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from bench.scenario import Target, first_few, markdown_table, progress
from bench.scenarios.simulate.measure import run_simulate
from bench.scenarios.traces.backlog import CHART
from bench.scenarios.traces.measure import SLACK, violations, write_inputs
from bench.scenarios.traces.report import Part
from bench.scenarios.traces.sources import Job, Trace

GPU = "nvidia.com/gpu"
QUEUES, PARTITIONS, VOLCANO = "queues", "partitions", "volcano"
_VARIANTS: dict[str, dict[str, object]] = {
    QUEUES: {},
    "no-moves": {"defragment": False},
    "no-history": {"usageHalfLife": "1s"},
}
WAYS = [PARTITIONS, VOLCANO, *_VARIANTS]
_MOST_LOST = 0.05


class Run(NamedTuple):
    """A job's last run, on the trace's clock."""

    job: Job
    started: float
    waited: float  # after evictions too


@dataclass(frozen=True)
class Shared:
    useful_hours: float  # by the last arrival
    lost_share: float
    mean: float
    longest: float
    within_quota_mean: float
    large_mean: float
    cpu_seconds: float
    violations: Sequence[str]


def quotas_of(trace: Trace) -> dict[str, int]:
    """Each team's mean use while it submits jobs, in whole nodes that hold its largest job."""
    quotas = {}
    for team in sorted({job.team for job in trace.jobs}):
        jobs = [job for job in trace.jobs if job.team == team]
        span = max(jobs[-1].submitted - jobs[0].submitted, *(job.duration for job in jobs), 1)
        mean = sum(job.size * job.duration for job in jobs) / span
        nodes = math.ceil(max(mean, *(job.size for job in jobs)) / trace.node_size)
        quotas[team] = nodes * trace.node_size
    return quotas


def share(trace: Trace, way: str, folder: Path, seed: int) -> Shared:
    quotas = quotas_of(trace)
    runs, lost, cpu_seconds, faults = list[Run](), 0.0, 0.0, list[str]()
    folder.mkdir(parents=True, exist_ok=True)
    for pool in _pools(trace, way, quotas):
        arguments = ["--replay", *write_inputs(pool, folder), *_policy(way, quotas, folder)]
        cost = run_simulate(arguments, folder / "outcome.json", seed)
        if cost.failure:
            raise SystemExit(f"{way}: {cost.failure}")
        printed = json.loads((folder / "outcome.json").read_bytes())
        runs += _runs(pool, printed)
        lost += printed["metrics"]["hours"]["lost"]
        cpu_seconds += cost.cpu_seconds
        faults += violations(pool, printed, may_evict=way in _VARIANTS)
    progress(f"traces: {cpu_seconds:.0f} s of CPU for ten teams, {way}")
    last, hours = trace.jobs[-1].submitted, sum(j.size * j.duration for j in trace.jobs) / 3600
    return Shared(
        sum(r.job.size * min(max(last - r.started, 0), r.job.duration) for r in runs) / 3600,
        lost / (hours + lost),
        fmean(run.waited for run in runs),
        max(run.waited for run in runs),
        fmean(run.waited for run in within_quota(runs, quotas)),
        fmean([run.waited for run in runs if run.job.size >= trace.large] or [0]),
        cpu_seconds,
        faults,
    )


def within_quota(runs: Sequence[Run], quotas: Mapping[str, int]) -> Iterator[Run]:
    """Those that fit their team's quota as they came, with all its running and waiting jobs."""
    asked, ends = Counter[str](), list[tuple[float, str, int]]()
    for run in sorted(runs, key=lambda run: run.job.submitted):
        job = run.job
        while ends and ends[0][0] <= job.submitted + SLACK:
            _, team, size = heapq.heappop(ends)
            asked[team] -= size
        asked[job.team] += job.size
        heapq.heappush(ends, (run.started + job.duration, job.team, job.size))
        if asked[job.team] <= quotas[job.team]:
            yield run


def teams_part(trace: Trace, results: Mapping[str, Shared]) -> Part:
    title = f"{len(trace.jobs):,} jobs, {sum(quotas_of(trace).values()):,} GPUs"
    waits = ["Mean wait, s", "Longest, s", "Within quota, s", f"{trace.large} GPUs or more, s"]
    rows = [
        [
            way,
            f"{each.useful_hours:,.0f}",
            f"{each.lost_share:.1%}",
            *(f"{n:,.0f}" for n in (each.mean, each.longest)),
            *(f"{n:,.0f}" for n in (each.within_quota_mean, each.large_mean, each.cpu_seconds)),
        ]
        for way, each in results.items()
    ]
    table = markdown_table([title, "Useful GPU-hours", "Lost", *waits, "CPU, s"], rows)
    faults = [line for way, each in results.items() for line in first_few(way, each.violations)]
    is_judged = trace.is_whole and QUEUES in results
    return Part(table, list(_targets(results)) if is_judged else [], faults, dict(results))


def _targets(results: Mapping[str, Shared]) -> Iterator[Target]:
    ours = results[QUEUES]

    def compared(goal: str, own: float, other: float, is_met: bool) -> Target:
        return Target(f"Ten teams: {goal}", f"{own:,.0f} against {other:,.0f}", is_met)

    goal = f"Ten teams: under {_MOST_LOST:.0%} of GPU-hours are lost to eviction"
    yield Target(goal, f"{ours.lost_share:.1%}", ours.lost_share < _MOST_LOST)
    if apart := results.get(PARTITIONS):
        own, other = ours.useful_hours, apart.useful_hours
        yield compared("more useful GPU-hours than partitions", own, other, own > other)
        own, other = ours.mean, apart.mean
        yield compared("shorter waits than partitions", own, other, own < other)
    if chart := results.get(VOLCANO):
        own, other = ours.within_quota_mean, chart.within_quota_mean
        yield compared("within quota, a tenth of the chart's wait", own, other, own <= other / 10)
        own, other = ours.large_mean, chart.large_mean
        yield compared("large jobs wait less than under the chart", own, other, own < other)


def _pools(trace: Trace, way: str, quotas: Mapping[str, int]) -> list[Trace]:
    if way != PARTITIONS:
        return [replace(trace, nodes=sum(quotas.values()) // trace.node_size)]
    return [
        replace(
            trace, nodes=gpus // trace.node_size, jobs=[j for j in trace.jobs if j.team == team]
        )
        for team, gpus in quotas.items()
    ]


def _policy(way: str, quotas: Mapping[str, int], folder: Path) -> list[str]:
    """The chart's conf knows no quota, so a queue's weight stands for it."""
    if way == PARTITIONS:
        return []
    config, more = folder / "config.json", folder / "queues.json"
    if way == VOLCANO:
        head = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue"}
        items = [head | {"metadata": {"name": t}, "spec": {"weight": n}} for t, n in quotas.items()]
        more.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        config.write_text(json.dumps(CHART))
        return [str(more), "--config", str(config)]
    queues = [{"name": t, "namespaces": [t], "quota": {GPU: n}} for t, n in quotas.items()]
    scheduler = {"queues": queues} | _VARIANTS[way]
    head = {"apiVersion": "moorage/v1", "kind": "Configuration"}
    config.write_text(json.dumps(head | {"scheduler": scheduler}))
    return ["--config", str(config)]


def _runs(pool: Trace, printed: dict[str, Any]) -> Iterator[Run]:
    for job in pool.jobs:
        each = printed["replay"]["jobs"][f"{job.team}/{job.name}"]
        if each["started"] is not None:  # or it is among the violations
            yield Run(job, job.submitted + each["started"] - each["arrived"], each["waited"])
