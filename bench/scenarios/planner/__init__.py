"""The engine's CPU time for indexed Jobs, how it grows, and how another revision's compares."""

from bench.scenario import Options, Outcome, progress
from bench.scenarios.planner.measure import measure
from bench.scenarios.planner.report import report
from bench.scenarios.planner.workloads import COMPARED, WORKLOADS

QUICK_SCALE = 0.03


def run(options: Options) -> Outcome:
    scale = 1 if options.full else QUICK_SCALE
    runs, others = [], []
    for name in list(WORKLOADS) * options.repeats:
        if options.against and name in COMPARED:
            others.append(measure(name, scale, options.against))
            progress(f"planner: {name}: {others[-1].seconds:.2f} s in {options.against}")
        runs.append(measure(name, scale))
        progress(f"planner: {name}: {runs[-1].seconds:.2f} s")
    return report(options, runs, others)
