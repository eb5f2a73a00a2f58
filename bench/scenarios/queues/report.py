from collections.abc import Sequence
from statistics import median

from bench.measure import Run
from bench.scenario import Options, Outcome, Target, conclude, markdown_table
from bench.scenarios.gangs.report import SINGLES, drain_table
from bench.workloads.gangs import MEMBERS

ONE, MANY = "1 queue", "50 queues"
QUEUE_COUNTS = {ONE: 1, MANY: 50}

_LEAST_RATE = 0.8
_LONGEST_WAIT = 0.25  # a quarter of Volcano's period


def report(
    options: Options, runs: Sequence[Run], waits: Sequence[float], errors: Sequence[str]
) -> Outcome:
    table, rates, faults = drain_table([SINGLES, *QUEUE_COUNTS], runs)
    size, targets = options.size, []
    sections = [
        f"## {size.pods // MEMBERS:,} gangs of {MEMBERS} in queues, on {size.nodes:,} nodes",
        table,
    ]
    for name in QUEUE_COUNTS:
        if rates.keys() >= {SINGLES, name}:
            share = rates[name] / rates[SINGLES]
            goal = f"Gangs in {name} drain at {_LEAST_RATE:.0%} or more of the basic rate"
            targets.append(Target(goal, f"{share:.0%}", share >= _LEAST_RATE))
    if waits:
        usual = median(waits)
        row = [str(len(waits)), f"{1000 * usual:.0f}", f"{1000 * max(waits):.0f}"]
        header = ["Gangs at an idle scheduler", "Median, ms", "Slowest, ms"]
        sections.append(markdown_table(header, [row]))
        goal = f"A new gang is bound in a median of under {1000 * _LONGEST_WAIT:.0f} ms"
        targets.append(Target(goal, f"{row[1]} ms", usual < _LONGEST_WAIT))
    data = {"drains": runs, "arrivals": waits}
    return conclude(options, sections, targets, [*errors, *faults], data)
