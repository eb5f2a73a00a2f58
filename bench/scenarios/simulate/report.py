from collections.abc import Sequence
from statistics import median

from bench.scenario import Options, Outcome, Target, conclude, first_few, markdown_table
from bench.scenarios.simulate.inputs import Case, Cases
from bench.scenarios.simulate.measure import Run

_MOST_GROWTH = 12
_MOST_COST_A_POD = 10
_MEMORY_LIMIT_GIB = 3


def report(options: Options, cases: Cases, runs: Sequence[Run]) -> Outcome:
    typical = [_median_run(case, [run for run in runs if run.case == case]) for case in cases]
    empty, light, busy, large = typical
    time, memory = busy.seconds / light.seconds, busy.peak_bytes / light.peak_bytes
    cost = _seconds_a_pod(large) / _seconds_a_pod(busy)
    gibibytes = large.peak_bytes / 2**30
    net_time = _net_growth(empty.seconds, light.seconds, busy.seconds)
    net_memory = _net_growth(empty.peak_bytes, light.peak_bytes, busy.peak_bytes)
    tenfold = f"Ten times the pods take at most {_MOST_GROWTH}x the"
    targets = [
        Target(f"{tenfold} time", f"{time:.1f}x{net_time}", time <= _MOST_GROWTH),
        Target(f"{tenfold} memory", f"{memory:.1f}x{net_memory}", memory <= _MOST_GROWTH),
        Target(
            f"{large.case} take under {_MEMORY_LIMIT_GIB} GiB",
            f"{gibibytes:.2f} GiB",
            gibibytes < _MEMORY_LIMIT_GIB,
        ),
        Target(
            f"A pod there costs at most {_MOST_COST_A_POD}x one on {busy.case.nodes:,} nodes",
            f"{cost:.1f}x",
            cost <= _MOST_COST_A_POD,
        ),
    ]
    header = ["Nodes", "Pods", "Time, s", "CPU, s", "Time a pod, ms", "Peak RSS, MiB", "Violations"]
    sections = [f"## Simulating {large.case}", markdown_table(header, list(map(_row, typical)))]
    faults = [line for run in typical for line in first_few(str(run.case), run.violations)]
    return conclude(options, sections, targets, faults, runs)


def _median_run(case: Case, runs: Sequence[Run]) -> Run:
    """With the violations of all the runs."""
    return Run(
        case,
        median(run.seconds for run in runs),
        median(run.cpu_seconds for run in runs),
        round(median(run.peak_bytes for run in runs)),
        list(dict.fromkeys(wrong for run in runs for wrong in run.violations)),
    )


def _seconds_a_pod(run: Run) -> float:
    return run.seconds / run.case.pods


def _net_growth(empty: float, light: float, busy: float) -> str:
    """Nothing to say if the fewer pods are lost in the noise."""
    return f"; {(busy - empty) / (light - empty):.1f}x net of the nodes" if light > empty else ""


def _row(run: Run) -> list[str]:
    return [
        f"{run.case.nodes:,}",
        f"{run.case.pods:,}",
        f"{run.seconds:.1f}",
        f"{run.cpu_seconds:.1f}",
        f"{1000 * _seconds_a_pod(run):.3f}" if run.case.pods else "-",
        f"{run.peak_bytes / 2**20:.0f}",
        str(len(run.violations)),
    ]
