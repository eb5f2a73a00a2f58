"""How the cost of a replay grows with the jobs that wait at once."""

import random
from dataclasses import dataclass
from pathlib import Path

from bench.scenario import Target, first_few, markdown_table, progress
from bench.scenarios.traces.measure import Replayed, replay
from bench.scenarios.traces.report import Part
from bench.scenarios.traces.sources import Job, Trace

GROWTH = 10
_MOST_GROWTH = 15
_SIZES = {"pods": (1, 1, 2, 4, 8), "gangs": (12, 16, 16, 24, 32)}
# The plugins and actions that Volcano's Helm chart installs.
CHART = {
    "actions": "enqueue, allocate, backfill",
    "tiers": [
        {
            "plugins": [
                {"name": "priority"},
                {"name": "gang", "enablePreemptable": False},
                {"name": "conformance"},
            ]
        },
        {
            "plugins": [
                {"name": "overcommit"},
                {"name": "drf", "enablePreemptable": False},
                *({"name": name} for name in ("predicates", "proportion", "nodeorder", "binpack")),
            ]
        },
    ],
}
_CONFIGS = {"default": None, "volcano": CHART}
CASES = [f"{shape}-{config}" for config in _CONFIGS for shape in _SIZES]


@dataclass(frozen=True)
class Growth:
    case: str
    jobs: int
    one: Replayed  # of one job: what starting the command costs
    few: Replayed
    many: Replayed


def backlog(shape: str, count: int) -> Trace:
    """All come at once, from ten teams, to 16 nodes of 8 GPUs. Half of them have a limit."""
    draw, jobs = random.Random(0), []
    for n in range(count):
        duration, size = draw.randint(60, 7200), draw.choice(_SIZES[shape])
        limit = draw.choice([None, duration * draw.randint(1, 4)])
        jobs.append(Job(f"job-{n}", f"team-{draw.randrange(10)}", 0, duration, size, limit))
    return Trace(shape, 16, 8, 16, jobs)


def measure_growth(case: str, jobs: int, folder: Path, seed: int) -> Growth:
    shape, config = case.split("-")
    runs = []
    for count in (1, jobs, jobs * GROWTH):
        runs.append(replay(backlog(shape, count), folder, seed, _CONFIGS[config]))
        progress(f"traces: {runs[-1].cpu_seconds:.1f} s of CPU for {count:,} jobs, {case}")
    return Growth(case, jobs, *runs)


def backlog_part(growths: list[Growth]) -> Part:
    rows, targets, faults = [], [], list[str]()
    for each in growths:
        runs = each.one, each.few, each.many
        start, few, many = (run.cpu_seconds for run in runs)
        # Starting the command would otherwise hide the growth.
        ratio = (many - start) / (few - start) if few > start else float("inf")
        rows.append([each.case, f"{each.jobs:,}", *(f"{cpu:.1f}" for cpu in (start, few, many))])
        goal = f"Ten times the backlog costs at most {_MOST_GROWTH}x the CPU: {each.case}"
        measured = f"{ratio:.1f}x net of the start; {many / few:.1f}x with it"
        targets.append(Target(goal, measured, ratio <= _MOST_GROWTH))
        faults += (line for run in runs for line in first_few(each.case, run.violations))
    header = ["Backlog", "N", "CPU for 1 job, s", "For N, s", "For 10 N, s"]
    return Part(markdown_table(header, rows), targets, faults, growths)
