"""The planner's tables, and its targets."""

from collections.abc import Sequence
from statistics import median

from bench.scenario import (
    Columns,
    Options,
    Outcome,
    Target,
    conclude,
    first_few,
    markdown_table,
    medians,
)
from bench.scenarios.planner.measure import Run
from bench.scenarios.planner.workloads import COMPARED, GROWING, GROWTH

_MOST_COST = 12  # of that growth
_COLUMNS: Columns = {
    "Pods": (lambda run: run.pods, ",.0f"),
    "Placed": (lambda run: run.placed, ",.0f"),
    "Deciding, s": (lambda run: run.deciding, ".3f"),
    "With observing, s": (lambda run: run.seconds, ".3f"),
    "A pod, ms": (lambda run: 1000 * run.seconds / run.pods, ".2f"),
    "Victims": (lambda run: run.victims, ",.0f"),
    "Budgets broken": (lambda run: run.budgets_broken, ",.0f"),
    "Violations": (lambda run: len(run.violations), ".0f"),
}


def report(options: Options, runs: Sequence[Run], others: Sequence[Run]) -> Outcome:
    """`others` are the runs of the checkout that `--against` names."""
    sections = ["## The job planner", table(runs)]
    if others:
        sections += [f"The engine in {options.against}:", table(others)]
    targets = [*_speedups(runs, others), *_growths(runs)]
    return conclude(options, sections, targets, faults(runs), {"runs": runs, "against": others})


def table(runs: Sequence[Run]) -> str:
    names = dict.fromkeys(run.workload for run in runs)
    rows = [[name, *medians(_COLUMNS, _of(name, runs))] for name in names]
    return markdown_table(["Workload", *_COLUMNS], rows)


def faults(runs: Sequence[Run]) -> list[str]:
    return [line for run in runs for line in first_few(run.workload, run.violations)]


def _speedups(runs: Sequence[Run], others: Sequence[Run]) -> list[Target]:
    targets = []
    for name, workload in COMPARED.items():
        ours, theirs = _of(name, runs), _of(name, others)
        if theirs and workload.speedup:
            ratio = _seconds(theirs) / _seconds(ours)
            goal = f"{name}: {workload.speedup}x as fast"
            targets.append(Target(goal, f"{ratio:.1f}x", ratio >= workload.speedup))
        if theirs and workload.in_racks:
            now, before = ours[0].placed, theirs[0].placed
            goal = f"{name}: no fewer pods placed"
            targets.append(Target(goal, f"{now:,} against {before:,}", now >= before))
    return targets


def _growths(runs: Sequence[Run]) -> list[Target]:
    targets = []
    for base, *grown in GROWING.values():
        for name in grown:
            ratio = _seconds(_of(name, runs)) / _seconds(_of(base, runs))
            goal = f"{name}: {GROWTH}x as many take at most {_MOST_COST}x the CPU"
            targets.append(Target(goal, f"{ratio:.1f}x", ratio <= _MOST_COST))
    return targets


def _of(name: str, runs: Sequence[Run]) -> list[Run]:
    return [run for run in runs if run.workload == name]


def _seconds(runs: Sequence[Run]) -> float:
    return median(run.seconds for run in runs)
