"""Give two replicas one costly input at a time, and time the other pods meanwhile."""

import uvloop

from bench.scenario import Options, Outcome, progress
from bench.scenarios.overload.cases import cases
from bench.scenarios.overload.measure import measure
from bench.scenarios.overload.report import report
from moorage.sandbox.control_plane import Sandbox
from moorage.sandbox.processes import SandboxFailed


def run(options: Options) -> Outcome:
    runs, failures = [], []
    for build in cases(1 if options.full else 0.02) * options.repeats:
        case = build()
        progress(f"overload: {case.title}")
        try:
            with Sandbox() as sandbox:
                runs.append(uvloop.run(measure(sandbox, case)))
        except SandboxFailed as error:
            failures.append(f"overload: {case.title}: {error}")
    return report(options, runs, failures)
