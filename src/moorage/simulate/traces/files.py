"""Which files are job histories, and reading them."""

import os
from collections.abc import Iterable
from pathlib import Path

from moorage.errors import UserError
from moorage.files.documents import read_file_text
from moorage.simulate.clock import LONGEST_SECONDS
from moorage.simulate.findings import Findings
from moorage.simulate.traces.model import Trace
from moorage.simulate.traces.swf import parse_swf
from moorage.simulate.traces.table import parse_table

_PARSERS = {".csv": parse_table, ".swf": parse_swf}


def is_trace(path: Path) -> bool:
    return _suffix(path) in _PARSERS and not os.path.isdir(path)


def read_traces(paths: Iterable[Path], findings: Findings) -> list[Trace]:
    traces = []
    for path in {os.path.realpath(path): path for path in paths}.values():
        try:
            trace = _PARSERS[_suffix(path)](read_file_text(path), str(path), findings)
            _check_times(trace)
            traces.append(trace)
        except UserError as error:
            findings.error(str(error))
    findings.raise_errors()
    for trace in traces:
        if not trace.jobs:
            problem = "holds no job with a submission time, a duration and a size"
            raise UserError(f"{trace.source}: {problem}; check the file")
    return traces


def _suffix(path: Path) -> str:
    return os.path.splitext(path.name.lower().removesuffix(".gz"))[1]


def _check_times(trace: Trace) -> None:
    """Times in milliseconds or less show here."""
    for job in trace.jobs:
        if not 0 <= job.submitted <= 2 * LONGEST_SECONDS:
            problem = "the submission time is not within 200 years of zero, or of 1970"
        elif job.duration > LONGEST_SECONDS:
            problem = "the duration is more than 100 years"
        else:
            continue
        raise UserError(f"{trace.source}:{job.line}: {problem}; write it in seconds")
