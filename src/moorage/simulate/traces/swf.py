"""The Standard Workload Format of the Parallel Workloads Archive."""

import math
import re

from moorage.api.limits import brief
from moorage.errors import UserError
from moorage.simulate.findings import Findings
from moorage.simulate.traces.model import Trace, TraceJob

_COLUMNS = 18
_READ = (1, 2, 4, 5, 8, 9, 12)
_HEADER = re.compile(r";\s*(MaxNodes|MaxProcs|UnixStartTime)\s*:\s*([0-9]{1,12})\b")


def parse_swf(text: str, source: str, findings: Findings) -> Trace:
    header: dict[str, int] = {}
    jobs = []
    for line, row in enumerate(map(str.strip, text.split("\n")), 1):
        if entry := _HEADER.match(row):
            header[entry[1]] = int(entry[2])
        elif row and not row.startswith(";"):
            start = header.get("UnixStartTime", 0)
            if job := _job(_numbers(row.split(), f"{source}:{line}"), start, line):
                jobs.append(job)
            else:
                topic = f"{source}: skipped jobs with no submit time, run time or processors"
                findings.note(topic, f"line {line}")
    cpus = header.get("MaxProcs") or header.get("MaxNodes")
    machine = (min(header.get("MaxNodes") or cpus, cpus), cpus) if cpus else None
    return Trace(source, jobs, bool(header.get("UnixStartTime")), machine)


def _numbers(cells: list[str], place: str) -> list[float]:
    if len(cells) != _COLUMNS:
        fix = 'write -1 for what is unknown, and start a comment with ";"'
        raise UserError(f"{place}: has {len(cells)} columns, and the format has {_COLUMNS}; {fix}")
    numbers = []
    for column in _READ:
        try:
            number = float(cells[column - 1])
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            problem = f'"{brief(cells[column - 1])}" is not a number; write -1 if it is unknown'
            raise UserError(f"{place}: column {column}: {problem}")
        numbers.append(number)
    return numbers


def _job(numbers: list[float], start: int, line: int) -> TraceJob | None:
    number, submitted, ran, given, asked, limit, user = numbers
    cpus = asked if asked > 0 else given
    if submitted < 0 or ran < 0 or cpus <= 0:
        return None
    return TraceJob(
        f"job-{int(number)}",
        start + submitted,
        ran,
        millicores=math.ceil(cpus) * 1000,
        team=f"user-{int(user)}" if user >= 0 else "",
        limit=math.ceil(limit) if limit > 0 else None,
        line=line,
    )
