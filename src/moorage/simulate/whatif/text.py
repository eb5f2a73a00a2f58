"""The answers, for people to read."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Sized

from rich.text import Text

from moorage.files.text import printable
from moorage.files.wording import counted, duration
from moorage.simulate.answers import Displacement, Drain, HowMany, HowManyNodes, JobFailure
from moorage.simulate.findings import first_few
from moorage.simulate.outcome import Outcome
from moorage.simulate.report import MAX_ROWS, columns, tally
from moorage.simulate.whatif.comparison import Row, Run, rows_of
from moorage.simulate.whatif.job_tables import Table, job_tables
from moorage.simulate.workloads.others import OtherWorkload

_NAMED = 3


def answers_report(outcome: Outcome, *, complete: bool) -> Text:
    answers, limit = outcome.answers, None if complete else MAX_ROWS
    failures = [(job, each.reason, each.message) for job, each in answers.failed_jobs.items()]
    sections = [
        _displaced_table("DISPLACED", answers.removal, limit),
        _displaced_table("DRAINED", answers.drain, limit),
        _blocked_table(answers.drain, limit),
        columns(("FAILED JOB", "REASON", "BECAUSE"), failures, limit),
        columns(("CUT SHORT", "BECAUSE"), list(answers.cut_short.items()), limit),
        *(_table(each, limit) for each in job_tables([Run("", outcome)])),
        _figures([outcome], ["VALUE"]) if answers.replay else Text(),
        Text("\n".join(map(printable, sentences(outcome)))),
    ]
    return Text("\n\n").join(section for section in sections if section)


def comparison_report(runs: Sequence[Run], seed: int | None, *, complete: bool) -> Text:
    lines = [f"{run.config}: {line}" for run in runs for line in sentences(run.outcome)]
    lines.append(f"Seed {seed}. A star marks the best of each row.")
    if len({run.outcome.answers.metrics.served for run in runs if run.outcome.answers.metrics}) > 1:
        lines.append("Where doing less looks better, only runs that serve the most pods get one.")
    table = _figures([run.outcome for run in runs], [run.config for run in runs])
    by_job = (_table(each, None if complete else MAX_ROWS) for each in job_tables(runs))
    return Text("\n\n").join([table, *by_job, Text("\n".join(map(printable, lines)))])


def sentences(outcome: Outcome) -> Iterator[str]:
    answers = outcome.answers
    yield from _not_simulated(answers.not_simulated)
    if (new := answers.added_nodes) is not None and (new or not answers.how_many_nodes):
        used, pods = sum(map(bool, new.values())), counted(sum(new.values()), "pod")
        yield f"Added {counted(len(new), 'node')}, and placed {pods} on {used:,} of them."
    if removal := answers.removal:
        gone = {"went with their nodes": removal.gone_with_node}
        yield f"Removed {counted(len(removal.nodes), 'node')}: {_fates(removal, gone)}."
        yield from _lost(removal)
    if drain := answers.drain:
        yield from _drain(drain)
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
        if replay.too_large:
            names = [f"{job} ({size})" for job, size in replay.too_large.items()]
            jobs = counted(len(names), "job")
            yield f"Left out {jobs} that no empty cluster could hold: {first_few(names, _NAMED)}."
    if answers.failed_jobs:
        yield _failed_jobs(answers.failed_jobs)
    if cut := list(answers.cut_short):
        yield f"maxRuntime cut {counted(len(cut), 'job')} short: {first_few(cut, _NAMED)}."
    if answers.how_many:
        yield from _how_many(answers.how_many)
    if answers.how_many_nodes:
        yield from _how_many_nodes(answers.how_many_nodes)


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


def _how_many_nodes(answer: HowManyNodes) -> Iterator[str]:
    if answer.count is None:
        within = f" up to {answer.too_few:,}" if answer.is_at_limit else ""
        yield f"No number of nodes like {answer.like}{within} would {answer.goal}."
    elif answer.count:
        yield f"{counted(answer.count, 'more node')} like {answer.like} would {answer.goal}."
    else:
        yield f"No more nodes are needed to {answer.goal}."
    if answer.too_few is not None:
        yield f"With {answer.too_few:,} more: {answer.stopped_by}"


def _drain(drain: Drain) -> Iterator[str]:
    nodes = counted(len(drain.nodes), "node")
    fates = _fates(drain, {"stayed": drain.staying, "cannot be evicted": drain.blocked})
    yield (
        f"The drain of {nodes} would block: {fates}."
        if drain.blocked
        else f"Drained {nodes}: {fates}."
    )
    if causes := list(dict.fromkeys(each.message for each in drain.blocked.values())):
        more = f"; and {len(causes) - _NAMED:,} more" * (len(causes) > _NAMED)
        yield f"What blocks it: {'; '.join(causes[:_NAMED])}{more}."
    yield from _lost(drain)


def _fates(answer: Displacement, more: Mapping[str, Sized]) -> str:
    rarer = {
        "lost for want of a controller": answer.lost,
        "not replaced by a Job": answer.not_replaced,
        **more,
    }
    parts = [f"{counted(len(answer.moved), 'pod')} moved"]
    parts.append(f"{len(answer.no_longer_fit):,} found no room")
    parts += (f"{len(pods):,} {fate}" for fate, pods in rarer.items() if pods)
    return ", ".join(parts)


def _lost(answer: Displacement) -> Iterator[str]:
    if answer.lost:
        yield f"Lost: {first_few(list(answer.lost), _NAMED)}."


def _failed_jobs(failures: Mapping[str, JobFailure]) -> str:
    names = [f"{job} ({failure.reason})" for job, failure in failures.items()]
    return f"{counted(len(names), 'Job')} failed: {first_few(names, _NAMED)}."


def _displaced_table(title: str, answer: Displacement | None, limit: int | None) -> Text:
    if answer is None:
        return Text()
    rows = [(pod, node, "(no longer fits)") for pod, node in answer.no_longer_fit.items()]
    rows += [(pod, node, "(lost: no controller)") for pod, node in answer.lost.items()]
    rows += [(pod, node, "(not replaced by its Job)") for pod, node in answer.not_replaced.items()]
    rows += [(pod, move.source, move.to) for pod, move in answer.moved.items()]
    return columns((title, "FROM", "TO"), rows, limit)


def _blocked_table(drain: Drain | None, limit: int | None) -> Text:
    rows = [(pod, each.node, each.message) for pod, each in drain.blocked.items()] if drain else []
    return columns(("BLOCKED", "NODE", "BECAUSE"), rows, limit)


def _figures(outcomes: Sequence[Outcome], names: Sequence[str]) -> Text:
    return columns(["METRIC", *names], list(map(_cells, rows_of(outcomes))))


def _table(table: Table, limit: int | None) -> Text:
    """Only titles are in capitals: the names of files are as they were given."""
    header = [name if table.compares else name.upper() for name in table.columns]
    rows = list(map(_cells, table.rows))
    return columns([table.title.upper(), *header], rows, limit and table.first_rows)


def _cells(row: Row) -> list[str]:
    return [
        row.label,
        *(cell + " *" * best for cell, best in zip(row.cells, row.best, strict=True)),
    ]
