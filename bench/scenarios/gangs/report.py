from collections.abc import Sequence
from statistics import median

from bench.measure import Run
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
from bench.scenarios.gangs.engine import Cost
from bench.workloads.gangs import MEMBERS

SINGLES, GANGS = "singles", "gangs"

_LEAST_RATE = 0.8
_MOST_COST = 1.5
_COLUMNS: Columns = {
    "Pods/s": (lambda run: run.rate, ".0f"),
    "CPU a pod, ms": (lambda run: 1000 * run.cpu_seconds / run.pods, ".2f"),
    "Peak RSS, MiB": (lambda run: run.peak_bytes / 2**20, ".0f"),
}


def drain_table(
    names: Sequence[str], runs: Sequence[Run]
) -> tuple[str, dict[str, float], list[str]]:
    """The table, each backlog's median rate, and the faults."""
    rows, rates, faults = [], {}, []
    for name in names:
        if own := [run for run in runs if run.workload == name]:
            wrong = [violation for run in own for violation in run.violations]
            each = ", ".join(f"{run.rate:.0f}" for run in own)
            rows.append([name, *medians(_COLUMNS, own), each, str(len(wrong))])
            rates[name] = median(run.rate for run in own)
            faults += first_few(name, wrong)
    header = ["Backlog", *_COLUMNS, "Pods/s, each run", "Violations"]
    return markdown_table(header, rows), rates, faults


def report(
    options: Options, runs: Sequence[Run], costs: Sequence[Cost], errors: Sequence[str]
) -> Outcome:
    table, rates, wrong = drain_table((SINGLES, GANGS), runs)
    size, faults, targets = options.size, [*errors, *wrong], []
    if rates.keys() == {SINGLES, GANGS}:
        share = rates[GANGS] / rates[SINGLES]
        goal = f"Gangs drain at {_LEAST_RATE:.0%} or more of the basic rate"
        targets.append(Target(goal, f"{share:.0%}", share >= _LEAST_RATE))
    for cost in costs:
        goal = f"One gang costs the engine at most {_MOST_COST}x, with {cost.rules}"
        targets.append(Target(goal, f"{cost.ratio:.2f}x", cost.ratio <= _MOST_COST))
        faults += first_few(f"engine, {cost.rules}", cost.violations)
    sections = [
        f"## {size.pods // MEMBERS:,} gangs of {MEMBERS} on {size.nodes:,} nodes",
        table,
        markdown_table(
            ["Engine alone", "Pods", "Singly, ms", "As one gang, ms", "Violations"],
            [_cost_row(cost) for cost in costs],
        ),
    ]
    return conclude(options, sections, targets, faults, {"drains": runs, "engine": costs})


def _cost_row(cost: Cost) -> list[str]:
    times = (f"{1000 * median(seconds):.0f}" for seconds in (cost.singly, cost.as_gang))
    return [cost.rules, f"{cost.pods:,}", *times, str(len(cost.violations))]
