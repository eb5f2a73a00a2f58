"""The tables of a drain, and its verdict against the targets."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from statistics import median

from bench.contenders import BARE, KUBE_SCHEDULER, MOORAGE
from bench.engine_alone import EngineRun
from bench.measure import Run
from bench.scenario import Options, Outcome, Target, conclude, first_few, markdown_table, medians
from bench.workload import Workload

_LEAST_OF_LIMIT = 0.85

_COLUMNS: dict[str, tuple[Callable[[Run], float], str]] = {
    "Pods/s": (lambda run: run.rate, ".0f"),
    "With events": (lambda run: run.rate_with_events, ".0f"),
    "From start": (lambda run: run.rate_from_start, ".0f"),
    "First binding, s": (lambda run: run.first_binding_seconds, ".1f"),
    "Events missing": (lambda run: run.events_missing, ".0f"),
    "CPU a pod, ms": (lambda run: run.cpu_seconds / run.pods * 1000, ".2f"),
    "Peak RSS, MiB": (lambda run: run.peak_bytes / 2**20, ".0f"),
}
_ENGINE_HEADER = [
    "A pod, µs",
    "kube-scheduler's metric",
    "moorage's metric",
    "Engine alone, deciding",
    "Engine alone, in all",
]


def report(
    options: Options,
    runs: Sequence[Run],
    alone: Mapping[str, Sequence[EngineRun]],
    errors: Sequence[str],
    trials: Mapping[int, float],
) -> Outcome:
    groups: dict[tuple[str, str], list[Run]] = {}
    faults = [*errors]
    for run in runs:
        groups.setdefault((run.workload, run.contender), []).append(run)
        faults += first_few(f"{run.workload}, {run.contender}", run.violations)
        if run.contender == MOORAGE and run.events_missing:
            faults.append(f"{run.workload}, {MOORAGE}: {run.events_missing} events lost")

    targets: list[Target] = []
    engine_rows = []
    for workload in options.workloads:
        name, engine = workload.name, alone.get(workload.name, ())
        faults += first_few(f"{name}, engine alone", [v for run in engine for v in run.violations])
        ours, theirs = groups.get((name, MOORAGE)), groups.get((name, KUBE_SCHEDULER))
        if ours and (bare := groups.get((name, BARE))):
            targets += _against_the_limit(name, ours, bare)
        if ours and theirs:
            targets += _against_kube_scheduler(workload, ours, theirs, engine)
            times = [_median("algorithm_seconds", each) for each in (theirs, ours)]
            times += [_median(figure, engine) for figure in ("deciding_a_pod", "seconds_a_pod")]
            engine_rows.append([name, *(f"{seconds * 1e6:.0f}" for seconds in times)])

    rows = [_row(group) for group in groups.values()]
    sections = [
        f"## Draining {options.size.pods:,} pods onto {options.size.nodes:,} nodes",
        markdown_table(["Workload", "Contender", *_COLUMNS, "Violations"], rows),
    ]
    if trials:
        tried = ", ".join(f"{rate:.0f} at {level}" for level, rate in trials.items())
        sections.append(f"The bare client's pods a second in trials, by concurrency: {tried}.")
    if engine_rows:
        sections.append(markdown_table(_ENGINE_HEADER, engine_rows))
    engine_times = {
        name: [(run.deciding_a_pod, run.seconds_a_pod) for run in each]
        for name, each in alone.items()
    }
    data = {"runs": runs, "engine_alone": engine_times, "bare_client_trials": trials}
    return conclude(options, sections, targets, faults, data)


def _row(runs: Sequence[Run]) -> list[str]:
    wrong = sum(len(run.violations) for run in runs)
    return [runs[0].workload, runs[0].contender, *medians(_COLUMNS, runs), str(wrong)]


def _median(figure: str, runs: Sequence[object]) -> float:
    value: float = median(map(attrgetter(figure), runs))
    return value


def _against_the_limit(name: str, ours: Sequence[Run], bare: Sequence[Run]) -> Iterator[Target]:
    for figure, end in (("rate", "binding"), ("rate_with_events", "event")):
        share = _median(figure, ours) / _median(figure, bare)
        goal = f"{name}: {_LEAST_OF_LIMIT:.0%} of the API server's limit, to the last {end}"
        yield Target(goal, f"{share:.0%}", share >= _LEAST_OF_LIMIT)


def _against_kube_scheduler(
    workload: Workload, ours: Sequence[Run], theirs: Sequence[Run], alone: Sequence[EngineRun]
) -> Iterator[Target]:
    name, lead = workload.name, workload.lead
    assert lead is not None
    speed = _median("rate", ours) / _median("rate", theirs)
    cpu = _median("cpu_seconds", theirs) / _median("cpu_seconds", ours)
    memory = _median("peak_bytes", ours) / _median("peak_bytes", theirs)
    engine = _median("algorithm_seconds", theirs) / _median("deciding_a_pod", alone)
    yield Target(f"{name}: {lead.speed:g}x as fast", f"{speed:.1f}x", speed >= lead.speed)
    yield Target(f"{name}: 1/{lead.cpu:g} of the CPU", f"1/{cpu:.1f}", cpu >= lead.cpu)
    yield Target(f"{name}: no more memory", f"{memory:.0%}", memory <= 1)
    goal = f"{name}: the engine alone {lead.engine:g}x as fast"
    yield Target(goal, f"{engine:.0f}x", engine >= lead.engine)
