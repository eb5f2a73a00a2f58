"""Give two replicas one costly input at a time, and time the other pods meanwhile."""

from collections.abc import Callable, Iterable

import uvloop

from bench.scenario import Options, Outcome, progress
from bench.scenarios.overload.cases import Case, cases
from bench.scenarios.overload.measure import Run, measure
from bench.scenarios.overload.report import report
from moorage.sandbox.clients import CREATORS
from moorage.sandbox.control_plane import Sandbox
from moorage.sandbox.processes import SandboxFailed


def run(options: Options) -> Outcome:
    return report(options, *measure_each(cases(1 if options.full else 0.02) * options.repeats))


def measure_each(
    builds: Iterable[Callable[[], Case]], creators: int = CREATORS
) -> tuple[list[Run], list[str]]:
    """The runs, and what failed."""
    runs, failures = [], []
    for build in builds:
        case = build()
        progress(f"Live: {case.title}")
        try:
            with Sandbox() as sandbox:
                runs.append(uvloop.run(measure(sandbox, case, creators)))
        except SandboxFailed as error:
            failures.append(f"{case.title}: {error}")
    return runs, failures
