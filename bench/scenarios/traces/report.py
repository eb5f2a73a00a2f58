"""A trace's figures beside its baselines', and the verdicts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bench.scenario import Target, first_few, markdown_table
from bench.scenarios.simulate.measure import Run
from bench.scenarios.traces.measure import Figures, Replayed
from bench.scenarios.traces.sources import Trace

FITS, EASY = "Whatever fits", "EASY"

_PUBLISHED_EASY = 92.6
_MOST_COST = 3
_NAMES = {
    "mean": "mean wait",
    "longest": "longest wait",
    "large_mean": "large jobs' mean wait",
    "slowdown": "mean bounded slowdown",
}
_BOUNDS: dict[str, dict[str, float]] = {
    "kth": {"slowdown": 63.5, "longest": 300_000, "large_mean": 47_000},
    "venus": {"mean": 400, "longest": 135_000},
}
_SHARES_OF_FITS = {"longest": 0.75, "large_mean": 0.8, "mean": 1.5}


class Part(NamedTuple):
    table: str
    targets: Sequence[Target]
    faults: Sequence[str]
    data: object


def trace_part(
    trace: Trace, baselines: dict[str, Figures], ours: Replayed, plain: Run | None = None
) -> Part:
    """`plain` is a run of the `simulate` benchmark, to compare the CPU with."""
    everyone = baselines | ({"moorage": ours.figures} if ours.figures else {})
    rows = [
        [name, *(f"{n:,.0f}" for n in (f.mean, f.longest, f.large_mean)), f"{f.slowdown:,.1f}"]
        for name, f in everyone.items()
    ]
    title = f"{trace.name}, {len(trace.jobs):,} jobs"
    header = [title, "Mean wait, s", "Longest, s", "Mean of large jobs, s", "Bounded slowdown"]
    cost = 1000 * ours.cpu_seconds / ours.pods
    table = markdown_table(header, rows)
    table += f"\n\n{ours.pods:,} pods took {ours.cpu_seconds:.1f} s of CPU, {cost:.3f} ms each."
    targets = list(_targets(trace.name, baselines, ours.figures)) if trace.is_whole else []
    faults = first_few(trace.name, ours.violations)
    if plain:
        base = 1000 * plain.cpu_seconds / plain.case.pods
        goal = f"{trace.name}: a pod costs at most {_MOST_COST}x the CPU of one of {plain.case}"
        measured = f"{cost / base:.1f}x; {cost:.3f} against {base:.3f} ms"
        targets.append(Target(goal, measured, cost <= _MOST_COST * base))
        faults += first_few(str(plain.case), plain.violations)
    return Part(table, targets, faults, {"baselines": baselines, "moorage": ours, "plain": plain})


def _targets(name: str, baselines: dict[str, Figures], ours: Figures | None) -> Iterator[Target]:
    if easy := baselines.get(EASY):
        goal = f"{name}: EASY is within 1% of the published {_PUBLISHED_EASY}"
        yield Target(goal, f"{easy.slowdown:.1f}", abs(easy.slowdown / _PUBLISHED_EASY - 1) <= 0.01)
    if ours and name in _BOUNDS:
        for field, bound in _BOUNDS[name].items():
            value = getattr(ours, field)
            yield Target(f"{name}: {_NAMES[field]} under {bound:,}", f"{value:,.1f}", value < bound)
    elif ours:
        for field, most in _SHARES_OF_FITS.items():
            share = getattr(ours, field) / getattr(baselines[FITS], field)
            goal = f"{name}: {_NAMES[field]} at most {most:.0%} of that of whatever fits"
            yield Target(goal, f"{share:.1%}", share <= most)
