"""One replay by the real command, and the check of what it printed."""

import csv
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from bench.scenarios.simulate.measure import run_simulate
from bench.scenarios.traces.sources import Trace

SLACK = 0.002  # times are printed to the millisecond
_SHORTEST_RUN = 10


@dataclass(frozen=True)
class Figures:
    mean: float
    longest: float
    large_mean: float
    slowdown: float


@dataclass(frozen=True)
class Replayed:
    figures: Figures | None  # None if some job never started
    pods: int
    cpu_seconds: float
    violations: Sequence[str]


def figures_of(trace: Trace, waits: Sequence[float]) -> Figures:
    pairs = list(zip(trace.jobs, waits, strict=True))
    large = [wait for job, wait in pairs if job.size >= trace.large]
    slowdowns = (max(1, (w + j.duration) / max(j.duration, _SHORTEST_RUN)) for j, w in pairs)
    return Figures(fmean(waits), max(waits), fmean(large or [0]), fmean(slowdowns))


def replay(trace: Trace, folder: Path, seed: int, config: object = None) -> Replayed:
    folder.mkdir(parents=True, exist_ok=True)
    arguments, output = ["--replay", *write_inputs(trace, folder)], folder / "outcome.json"
    if config:
        (folder / "config.json").write_text(json.dumps(config))
        arguments += ["--config", str(folder / "config.json")]
    cost, pods = run_simulate(arguments, output, seed), sum(len(trace.parts(j)) for j in trace.jobs)
    if cost.failure:
        return Replayed(None, pods, cost.cpu_seconds, [cost.failure])
    printed = json.loads(output.read_bytes())
    waits = waits_in(trace, printed)
    figures = figures_of(trace, waits) if len(waits) == len(trace.jobs) else None
    return Replayed(figures, pods, cost.cpu_seconds, list(violations(trace, printed)))


def waits_in(trace: Trace, printed: dict[str, Any]) -> list[float]:
    """Of the jobs that started, from their pods' times."""
    zero, pods = trace.jobs[0].submitted, printed["replay"]["pods"]
    starts = ((job, pods.get(f"{job.team}/{job.name}-0", {}).get("started")) for job in trace.jobs)
    return [start - (job.submitted - zero) for job, start in starts if start is not None]


def violations(trace: Trace, printed: dict[str, Any], *, may_evict: bool = False) -> Iterator[str]:
    """No job has a priority, so without quotas none has a reason to be evicted."""
    zero, pods = trace.jobs[0].submitted, printed["replay"]["pods"]
    if not may_evict:
        yield from (f"{each['pod']} was evicted" for each in printed["evictions"])
    changes = []
    for job in trace.jobs:
        parts = {f"{job.team}/{job.name}-{n}": part for n, part in enumerate(trace.parts(job))}
        spans = {
            (pods.get(key, {}).get("started"), pods.get(key, {}).get("finished")) for key in parts
        }
        start, end = next(iter(spans))
        if len(spans) > 1:
            yield f"{job.name} started in part"
        elif start is None or end is None:
            yield f"{job.name} never ran to its end"
        elif start < job.submitted - zero - SLACK or abs(end - start - job.duration) > SLACK:
            yield f"{job.name} ran from {start} to {end}, which its history does not allow"
        elif job.duration:
            for key, part in parts.items():
                node = printed["placements"][key]
                changes += [(start, part, node), (end - SLACK, -part, node)]
    used = Counter[str]()
    for time, change, node in sorted(changes):
        used[node] += change
        if change > 0 and used[node] > trace.node_size:
            yield f"{node} held {used[node]} of {trace.node_size} at {time}"
    if len(used) > trace.nodes:
        yield f"pods ran on {len(used)} nodes of {trace.nodes}"


def write_inputs(trace: Trace, folder: Path) -> list[str]:
    if trace.swf:
        (folder / "jobs.swf").write_text(trace.swf)
        return [str(folder / "jobs.swf")]
    with (folder / "jobs.csv").open("w", newline="") as file:
        header = ("name", "team", "submitted", "duration", "gpus", "limit", "queue")
        rows = ((*job, job.team if trace.has_queues else "") for job in trace.jobs)
        csv.writer(file).writerows([header, *rows])
    status = {"capacity": {"cpu": 96, "memory": "1Ti", "nvidia.com/gpu": trace.node_size}}
    nodes = [{"metadata": {"name": f"node-{n}"}, "status": status} for n in range(trace.nodes)]
    listed = {"apiVersion": "v1", "kind": "NodeList", "items": nodes}
    (folder / "nodes.json").write_text(json.dumps(listed))
    return [str(folder / "jobs.csv"), str(folder / "nodes.json")]
