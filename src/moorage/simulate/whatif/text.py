"""The answers, for people to read."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from rich.text import Text

from moorage.files.text import printable
from moorage.simulate.findings import first_few
from moorage.simulate.outcome import Outcome
from moorage.simulate.report import MAX_ROWS, columns, tally
from moorage.simulate.whatif.answers import Drain, HowMany
from moorage.simulate.whatif.comparison import Run, rows_of
from moorage.simulate.wording import counted, duration
from moorage.simulate.workloads.others import OtherWorkload

_NAMED = 3


def answers_report(outcome: Outcome, *, complete: bool) -> Text:
    answers = outcome.answers
    sections = [
        _drain_table(answers.drain, None if complete else MAX_ROWS) if answers.drain else Text(),
        _figures([outcome], ["VALUE"]) if answers.replay else Text(),
        Text("\n".join(map(printable, sentences(outcome)))),
    ]
    return Text("\n\n").join(section for section in sections if section)


def comparison_report(runs: Sequence[Run], seed: int | None) -> Text:
    lines = [f"{run.config}: {line}" for run in runs for line in sentences(run.outcome)]
    lines.append(f"Seed {seed}. A star marks the best of each row.")
    table = _figures([run.outcome for run in runs], [run.config for run in runs])
    return Text("\n\n").join([table, Text("\n".join(map(printable, lines)))])


def sentences(outcome: Outcome) -> Iterator[str]:
    answers = outcome.answers
    yield from _not_simulated(answers.not_simulated)
    if (new := answers.added_nodes) is not None:
        used, pods = sum(map(bool, new.values())), counted(sum(new.values()), "pod")
        yield f"Added {counted(len(new), 'node')}, and placed {pods} on {used:,} of them."
    if drain := answers.drain:
        parts = [f"{counted(len(drain.moved), 'pod')} moved"]
        parts.append(f"{len(drain.no_longer_fit):,} found no room")
        parts += [f"{len(drain.lost):,} lost for want of a controller"] * bool(drain.lost)
        parts += [f"{len(drain.staying):,} stayed"] * bool(drain.staying)
        yield f"Drained {counted(len(drain.nodes), 'node')}: {', '.join(parts)}."
    if added := answers.added:
        text = (
            f"Of the added pods, {len(added.placed):,} fit and {len(added.unschedulable):,} did not"
        )
        yield text + (
            f"; they evicted {first_few(added.evicted, _NAMED)}." if added.evicted else "."
        )
    if replay := answers.replay:
        finished = sum(times.finished is not None for times in replay.pods.values())
        pods = counted(len(replay.pods), "pod")
        yield f"Replayed {duration(replay.seconds)}: {finished:,} of {pods} finished."
    if answers.how_many:
        yield from _how_many(answers.how_many)


def _not_simulated(others: Sequence[OtherWorkload]) -> Iterator[str]:
    names: dict[str, list[str]] = defaultdict(list)
    for each in others:
        names[f"{each.kind} ({each.api_version})"].append(each.name)
    for kind, keys in names.items():
        fix = "Add them to the input as Pods or Jobs"
        yield f"Not simulated: the pods of {kind} {first_few(keys, _NAMED)}. {fix}."


def _how_many(answer: HowMany) -> Iterator[str]:
    text = f"Room for {'' if answer.stopped_by else 'at least '}{answer.copies:,} more"
    if answer.pods_per_copy > 1:
        text += f", of {answer.pods_per_copy:,} pods each"
    nodes = tally(Counter(answer.nodes).elements(), _NAMED)
    yield f"{text}, on {nodes}." if nodes else f"{text}."
    if answer.stopped_by:
        yield f"What stops the next: {answer.stopped_by}"


def _drain_table(drain: Drain, limit: int | None) -> Text:
    rows = [(pod, node, "(no longer fits)") for pod, node in drain.no_longer_fit.items()]
    rows += [(pod, node, "(lost: no controller)") for pod, node in drain.lost.items()]
    rows += [(pod, move.source, move.to) for pod, move in drain.moved.items()]
    return columns(("DRAINED", "FROM", "TO"), rows, limit)


def _figures(outcomes: Sequence[Outcome], names: Sequence[str]) -> Text:
    rows = [
        [row.label, *(cell + " *" * best for cell, best in zip(row.cells, row.best, strict=True))]
        for row in rows_of(outcomes)
    ]
    return columns(["METRIC", *names], rows)
