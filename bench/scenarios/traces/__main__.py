"""Replay some of the traces or backlogs. Targets are judged only on whole traces."""

import argparse
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench.scenario import Options
from bench.scenarios.traces import BACKLOG, outcome_of, run_backlog, run_teams, run_trace
from bench.scenarios.traces.backlog import CASES
from bench.scenarios.traces.estimate_cost import ESTIMATE_COST, cost_part
from bench.scenarios.traces.estimates import run_estimates
from bench.scenarios.traces.sources import FOLDER_VARIABLE, READERS, TEAMS, read_trace
from bench.scenarios.traces.teams import WAYS
from bench.workload import SIZES
from moorage.errors import UserError


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.scenarios.traces", description=__doc__)
    parser.add_argument(
        "names", nargs="+", choices=[*READERS, TEAMS, "backlog", *CASES, ESTIMATE_COST]
    )
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS, help="for the teams")
    parser.add_argument(
        "--folder",
        type=Path,
        default=os.environ.get(FOLDER_VARIABLE),
        help=f"holds kth-sp2, helios-venus and itp (default: ${FOLDER_VARIABLE})",
    )
    parser.add_argument("--first", type=int, metavar="N", help="only the first N jobs of a trace")
    parser.add_argument("--jobs", type=int, default=BACKLOG, help="in the smaller backlog")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-cpu", action="store_true", help="skip the plain run beside KTH")
    parser.add_argument(
        "--estimates",
        type=float,
        metavar="SHARE",
        help="instead, judge the expected starts of this share of the jobs that must wait",
    )
    options = parser.parse_args(argv)
    if options.jobs < 1 or (options.first is not None and options.first < 1):
        parser.error("--first and --jobs must be at least 1")
    if options.estimates is not None and not 0 < options.estimates <= 1:
        parser.error("--estimates must be above 0 and at most 1")
    if not options.folder and {*READERS, TEAMS}.intersection(options.names):
        parser.error(f"give the traces' --folder, or set {FOLDER_VARIABLE}")
    return options


def main(argv: Sequence[str] | None = None) -> None:
    given = _parse(argv)
    try:
        traces = [
            read_trace(name, given.folder, given.first) for name in READERS if name in given.names
        ]
        teams = read_trace(TEAMS, given.folder, given.first) if TEAMS in given.names else None
    except UserError as error:
        sys.exit(f"error: {error}")
    with tempfile.TemporaryDirectory() as scratch:
        options = Options(SIZES["full"], [], [], 1, Path(scratch))
        parts = [
            run_estimates(trace, options.scratch, given.seed, given.estimates)
            if given.estimates
            else run_trace(options, trace, given.seed, compares_cpu=not given.no_cpu)
            for trace in traces
        ]
        if teams:
            parts.append(run_teams(options, teams, given.ways, given.seed))
        if ESTIMATE_COST in given.names:
            parts.append(cost_part())
        if cases := [case for case in CASES if {case, "backlog"}.intersection(given.names)]:
            parts.append(run_backlog(options, cases, given.jobs, given.seed))
    outcome = outcome_of(options, parts)
    print(outcome.markdown)
    if outcome.failures:
        sys.exit("\n".join(["not everything passed:", *outcome.failures]))


if __name__ == "__main__":
    main()
