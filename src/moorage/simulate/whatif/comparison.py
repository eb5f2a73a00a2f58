"""Runs side by side, as rows that both the terminal and the page show."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import msgspec

from moorage.files.wording import duration
from moorage.simulate.answers import Metrics, SomeJobs
from moorage.simulate.outcome import Outcome
from moorage.simulate.whatif.questions import WAIT_FIGURES

_MORE, _LESS = -1, 1
TENTHS = "{:,.1f}".format
_PERCENT = "{:.1%}".format
_WAITS = {field: f"{words.capitalize()} wait" for field, words in WAIT_FIGURES.items()}


class Run(NamedTuple):
    config: str  # the file's path as it was given, or empty
    outcome: Outcome


class Row(msgspec.Struct, frozen=True):
    label: str
    cells: list[str]
    best: list[bool]  # by run; all false if the runs are equal


def to_json(runs: Sequence[Run], seed: int | None) -> bytes:
    """The keys of the first run stand at the top, as they would without the others."""
    parts = runs[0].outcome.to_builtins()
    if len(runs) > 1:
        each = [{"config": run.config, **run.outcome.to_builtins()} for run in runs]
        parts |= {"seed": seed, "comparison": each}
    return msgspec.json.format(msgspec.json.encode(parts))


def rows_of(outcomes: Sequence[Outcome]) -> list[Row]:
    return [row for row in _rows(outcomes) if any(cell != "-" for cell in row.cells)]


def _rows(outcomes: Sequence[Outcome]) -> Iterator[Row]:
    answers = [outcome.answers for outcome in outcomes]
    measures = [outcome.measures for outcome in outcomes if outcome.measures]
    metrics = [each.metrics for each in measures]
    served = [each.served for each in metrics]
    row = partial(_row, rivals=_rivals(metrics))
    # Every run is asked the same questions, so a row is whole or empty.
    replays = [each.replay for each in answers if each.replay]
    yield _row("Pods placed", list(map(_placed, outcomes)), _MORE)
    yield row("Pods unschedulable", [len(o.unschedulable) for o in outcomes], _LESS)
    yield _row("Pods running or finished", served, _MORE)
    if replays and any(never := [each.never_started for each in metrics]):
        yield row("Pods that never started", never, _LESS)
    if any(failed := [len(each.failed_jobs) for each in answers]):
        yield row("Failed Jobs", failed, _LESS)
    if any(cut := [len(each.cut_short) for each in answers]):
        yield row("Jobs cut short", cut, _LESS)
    resources = dict.fromkeys(name for each in metrics for name in each.utilisation)
    for resource in resources:
        shares = [each.utilisation.get(resource) for each in metrics]
        yield _row(f"Utilisation of {resource}", shares, _MORE, _PERCENT)
    for resource in resources:
        if any(lost := [(each.lost_work or {}).get(resource) for each in metrics]):
            yield row(f"Lost work in {resource}", lost, _LESS, _PERCENT)
    yield row("Stranded GPUs", [m.stranded_gpus for m in metrics], _LESS, TENTHS)
    for field, label in _WAITS.items():
        waits = [getattr(m.waits, field) if m.waits else None for m in metrics]
        yield row(
            label, waits, _LESS, duration, open_ended=[field in m.open_waits for m in measures]
        )
    if len(jobs := [m.jobs.all for m in metrics if m.jobs]) == len(metrics):
        job_row = partial(row, sign=_LESS, open_ended=[each.waiting > 0 for each in jobs])
        yield job_row("Mean wait of jobs", [each.waits.mean for each in jobs], show=duration)
        yield job_row("Longest wait of jobs", [each.waits.longest for each in jobs], show=duration)
        yield row("Bounded slowdown", [each.bounded_slowdown for each in jobs], _LESS, TENTHS)
    if len(hours := [m.hours for m in metrics if m.hours]) == len(metrics) > 0:
        unit = f"{hours[0].unit}-hours"
        yield _row(f"Useful {unit}", [each.useful for each in hours], _MORE, TENTHS)
        yield row(f"Idle {unit}", [each.idle for each in hours], _LESS, TENTHS)
        yield row(f"{unit} lost to eviction", [each.lost for each in hours], _LESS, TENTHS)
    yield row("Fairness", [m.fairness for m in metrics], _MORE, "{:.2f}".format)
    yield row("Evictions", [m.evictions for m in metrics], _LESS)
    yield row("Length of the replay", [each.seconds for each in replays], _LESS, duration)
    losses = [[each for each in (a.removal, a.drain) if each] for a in answers]
    homeless = [len({pod for each in own for pod in each.no_longer_fit}) for own in losses if own]
    yield row("No longer fit", homeless, _LESS)
    if any(blocked := [len(a.drain.blocked) for a in answers if a.drain]):
        yield row("Pods that block the drain", blocked, _LESS)
    yield _row("Added pods placed", [len(a.added.placed) for a in answers if a.added], _MORE)
    needed = [a.how_many_nodes.count for a in answers if a.how_many_nodes]
    yield _row("More nodes needed", needed, _LESS)
    yield row("More that fit", [a.how_many.copies for a in answers if a.how_many], _MORE)


def mean_waits(label: str, jobs: Sequence[SomeJobs | None], metrics: Sequence[Metrics]) -> Row:
    """Of some of each run's jobs."""
    means = [each.waits.mean if each else None for each in jobs]
    is_open = [bool(each and each.waiting) for each in jobs]
    return _row(label, means, _LESS, duration, rivals=_rivals(metrics), open_ended=is_open)


def _rivals(metrics: Sequence[Metrics]) -> list[bool]:
    """A run that does less has fewer waits, evictions and stranded GPUs, and more room to spare."""
    return [each.served == max(other.served for other in metrics) for each in metrics]


def _placed(outcome: Outcome) -> int:
    """Evicting a pod that came with a node, and placing it again, is no gain."""
    bound = {stay.pod.key for stay in outcome.history if stay.pod.spec.node_name}
    return len(outcome.placements.keys() - bound)


def _row(
    label: str,
    values: Sequence[float | None],
    sign: int,
    show: Callable[[float], str] = "{:,}".format,
    *,
    rivals: Sequence[bool] = (),
    open_ended: Sequence[bool] = (),
) -> Row:
    """If `rivals` are given, only they can be best. An open-ended value is a lower bound."""
    cells, ranks = [], {}
    for run, value in enumerate(values):
        is_open = bool(open_ended and open_ended[run])
        cells.append("-" if value is None else ">" * is_open + show(value))
        if value is not None:
            ranks[run] = sign * value, is_open
    allowed = [run for run in ranks if not rivals or rivals[run]]
    best = min(allowed, key=ranks.__getitem__, default=None)
    if best is None or not any(ranks[r] > ranks[best] and cells[r] != cells[best] for r in ranks):
        return Row(label, cells, [False] * len(cells))
    return Row(label, cells, [r in allowed and cell == cells[best] for r, cell in enumerate(cells)])
