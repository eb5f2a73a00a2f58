"""The waits of jobs by team and by size, as tables that both the terminal and the page show."""

from collections.abc import Mapping, Sequence

import msgspec

from moorage.files.wording import duration
from moorage.simulate.answers import Metrics, SomeJobs
from moorage.simulate.whatif.comparison import TENTHS, Row, Run, mean_waits

_TEAMS_SHOWN = 10
_COLUMNS = ["Jobs", "Mean wait", "95th percentile", "Longest", "Slowdown"]


class Table(msgspec.Struct, frozen=True, rename="camel"):
    title: str
    columns: list[str]
    rows: list[Row]
    first_rows: int  # how many are shown unless the reader asks for all
    compares: bool


def job_tables(runs: Sequence[Run]) -> list[Table]:
    """A table of one row would only repeat the metrics. Teams that waited most come first."""
    metrics = [run.outcome.answers.metrics for run in runs if run.outcome.answers.metrics]
    jobs = [each.jobs for each in metrics if each.jobs]
    if len(jobs) < len(runs):
        return []
    by_team, by_size = [each.by_team for each in jobs], [each.by_size for each in jobs]
    totals = {team: own.count * own.waits.mean for each in by_team for team, own in each.items()}
    teams = sorted(totals, key=lambda team: -totals[team])
    sizes = list(dict.fromkeys(size for each in by_size for size in each))
    parts = (("Team", teams, by_team, _TEAMS_SHOWN), ("Size", sizes, by_size, len(sizes)))
    compares, tables = len(runs) > 1, []
    for title, names, groups, shown in parts:
        rows = [_row(name, groups, metrics) for name in names]
        heading = f"Mean wait by {title.lower()}" if compares else title
        columns = [run.config for run in runs] if compares else _COLUMNS
        tables.append(Table(heading, columns, rows, shown, compares))
    return [table for table in tables if len(table.rows) > 1]


def _row(name: str, groups: Sequence[Mapping[str, SomeJobs]], metrics: Sequence[Metrics]) -> Row:
    if len(groups) > 1:
        return mean_waits(name, [each.get(name) for each in groups], metrics)
    jobs = groups[0][name]
    waits = jobs.waits.mean, jobs.waits.p95, jobs.waits.longest
    slowdown = "-" if jobs.bounded_slowdown is None else TENTHS(jobs.bounded_slowdown)
    mean, p95, longest = map(duration, waits)
    above = ">" * (jobs.waiting > 0)
    cells = [f"{jobs.count:,}", above + mean, p95, above + longest, slowdown]
    return Row(name, cells, [False] * len(cells))
