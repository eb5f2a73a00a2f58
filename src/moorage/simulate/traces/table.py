"""A CSV file of jobs, which may also be the output of `sacct --parsable2`."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from moorage.api.limits import brief
from moorage.errors import UserError
from moorage.simulate.findings import Findings, first_few
from moorage.simulate.traces import cells
from moorage.simulate.traces.model import Trace, TraceJob

_Reader = Callable[[str], Any]

# A job's field, how it is read, and its columns' names without punctuation. The first found counts.
_SPELLINGS: tuple[tuple[str, _Reader, str], ...] = (
    ("name", str, "name jobid jobidraw id job jobname"),
    ("submitted", cells.moment, "submitted submit submittime submissiontime submittedat"),
    ("submitted", cells.moment, "submission submits submitseconds arrival arrivaltime"),
    ("duration", cells.length, "duration durations durationseconds runtime runtimes"),
    ("duration", cells.length, "runtimeseconds elapsed elapsedraw"),
    ("gpus", cells.count, "gpus gpu numgpu numgpus ngpus gpunum gpucount"),
    ("millicores", cells.millicores, "cpus cpu numcpu numcpus ncpus cpunum cpucount cores"),
    ("millicores", cells.millicores, "alloccpus reqcpus"),
    ("memory", cells.memory, "memory mem"),
    ("nodes", cells.count, "nodes numnodes nnodes nodenum nodecount allocnodes"),
    ("tres", cells.trackable, "alloctres reqtres"),
    ("team", str, "team namespace account tenant project user username"),
    ("limit", cells.limit, "limit limits limitseconds timelimits timelimitseconds"),
    ("limit", cells.limit_with_unit, "timelimit"),
    ("priority", cells.priority, "priority priorityclass"),
    ("queue", str, "queue"),
)
_SIZES = ("gpus", "millicores", "tres")
_SEPARATORS = ",;|\t"
_LINES_ABOVE_HEADER = 50
_SLURM_STEP = re.compile(r"[0-9][0-9_+]*\.(batch|extern|interactive|[0-9]+)")
_TOTALS = ("total", "totals", "grand total", "sum")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")
_EXAMPLE = "name,submitted,duration,gpus"


class _Column(NamedTuple):
    position: int
    title: str
    read: _Reader


def parse_table(text: str, source: str, findings: Findings) -> Trace:
    above, separator = _find_header(text, source)
    rows = _rows(text, separator, above, source)
    line, header = next(rows)
    columns = _columns(header, f"{source}:{line}")
    is_slurms = _is_slurms(header)
    if separator == ";":
        columns = {field: _wary_of_grouping(column) for field, column in columns.items()}
    used = {column.position for column in columns.values()}
    for position, title in enumerate(header):
        if title and position not in used:
            findings.note(f"{source}: ignored the columns", brief(title))
    jobs: list[TraceJob] = []
    dated: dict[bool, int] = {}  # the first line with a date, and the first with seconds
    for line, row in rows:
        if row == header or (row[0].startswith("#") and not any(row[1:])):
            continue
        if row[0].lower().rstrip(":") in _TOTALS:
            findings.note(f"{source}: skipped totals", f"line {line}")
        elif max(used) >= len(row) or any(row[len(header) :]):
            fix = f'give it as many, and put quotes around a value that holds "{separator}"'
            findings.error(f"{source}:{line}: has {len(row)} cells, not {len(header)}; {fix}")
        elif (fields := _fields(row, columns, f"{source}:{line}", findings)) is None:
            pass
        elif is_slurms and _SLURM_STEP.fullmatch(fields.get("name", "")):
            pass  # a part of the job above it
        elif fields.keys() >= {"submitted", "duration"} and any(map(fields.get, _SIZES)):
            jobs.append(TraceJob(**{"name": f"job-{len(jobs) + 1}", **fields}, line=line))
            dated.setdefault(not cells.is_number(row[columns["submitted"].position]), line)
        else:
            topic = f"{source}: skipped jobs with no submission time, duration or size"
            findings.note(topic, f"line {line}")
    if len(dated) > 1:
        place = f"{source}:{max(dated.values())}: {columns['submitted'].title}"
        findings.error(f"{place}: the column mixes dates and seconds; use one of the two")
    return Trace(source, jobs, True in dated)


def _find_header(text: str, source: str) -> tuple[int, str]:
    """How many lines of titles or comments come before it, and what separates its cells."""
    known = {name for _, _, names in _SPELLINGS for name in names.split()}
    for above, line in enumerate(itertools.islice(io.StringIO(text), _LINES_ABOVE_HEADER)):
        for separator in _SEPARATORS:
            if len(known.intersection(map(_plain, line.split(separator)))) > 1:
                return above, separator
    raise UserError(f"{source}: has no header row; start it with one such as {_EXAMPLE}")


def _rows(text: str, separator: str, above: int, source: str) -> Iterator[tuple[int, list[str]]]:
    lines = itertools.islice(io.StringIO(text), above, None)
    quote = None if separator == "|" else '"'  # sacct quotes nothing
    reader = csv.reader(
        lines, delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True
    )
    line = above + 1
    try:
        for row in reader:
            if any(row := [cell.strip() for cell in row]):
                yield line, row
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{source}:{line}: is not CSV ({error}); check its quotes") from None


def _columns(header: list[str], place: str) -> dict[str, _Column]:
    titles, columns = list(map(_plain, header)), dict[str, _Column]()
    for field, read, names in _SPELLINGS:
        for name in filter(titles.__contains__, names.split()):
            position = titles.index(name)
            if field not in columns and titles.count(name) > 1:
                raise UserError(f'{place}: two columns are named "{header[position]}"; keep one')
            columns.setdefault(field, _Column(position, header[position], read))
    if _is_slurms(header):  # its priority is a score that changes, and would evict others here
        columns.pop("priority", None)
    missing = [f'"{field}"' for field in ("submitted", "duration") if field not in columns]
    missing += ['"gpus" or "cpus"'] * columns.keys().isdisjoint(_SIZES)
    if missing:
        found = first_few([brief(title) for title in header], 12)
        problem = f"has no column {', and none '.join(missing)}"
        raise UserError(f"{place}: {problem}; add or rename one (it has {found})")
    return columns


def _wary_of_grouping(column: _Column) -> _Column:
    """Where semicolons separate cells, a point often separates thousands."""

    def read(text: str) -> Any:
        if _GROUPED.fullmatch(text):
            raise ValueError(f"may mean {text.replace('.', '')}; write that, or {text}0")
        return column.read(text)

    return column if column.read is str else column._replace(read=read)


def _fields(
    row: list[str], columns: dict[str, _Column], place: str, findings: Findings
) -> dict[str, Any] | None:
    fields = {}
    for field, (position, title, read) in columns.items():
        if text := row[position]:
            try:
                fields[field] = read(text)
            except ValueError as error:
                findings.error(f'{place}: {title}: "{brief(text)}" {error}')
                return None
    return {**fields.pop("tres", {}), **fields}


def _is_slurms(header: list[str]) -> bool:
    return "Submit" in header and not {"Elapsed", "ElapsedRaw"}.isdisjoint(header)


def _plain(title: str) -> str:
    return re.sub(r"[\W_]", "", title.lower())
