"""Waits on public job traces, and what a replay costs as its backlog grows."""

import os
from collections.abc import Sequence
from pathlib import Path

from bench.scenario import Options, Outcome, conclude, progress
from bench.scenarios.simulate.inputs import cases_for
from bench.scenarios.simulate.measure import Trial
from bench.scenarios.traces.backlog import CASES, backlog_part, measure_growth
from bench.scenarios.traces.baselines import easy, whatever_fits
from bench.scenarios.traces.measure import figures_of, replay
from bench.scenarios.traces.report import EASY, FITS, Part, trace_part
from bench.scenarios.traces.sources import FOLDER_VARIABLE, READERS, TEAMS, Trace, read_trace
from bench.scenarios.traces.teams import WAYS, share, teams_part

BACKLOG = 500
_QUICK_BACKLOG, _QUICK_JOBS = 20, 200


def run(options: Options) -> Outcome:
    first, jobs = (None, BACKLOG) if options.full else (_QUICK_JOBS, _QUICK_BACKLOG)
    if folder := os.environ.get(FOLDER_VARIABLE):
        parts = [run_trace(options, read_trace(name, Path(folder), first), 1) for name in READERS]
        parts.append(run_teams(options, read_trace(TEAMS, Path(folder), first), WAYS, 1))
    else:
        parts = [Part(f"The public traces were not run: set {FOLDER_VARIABLE}.", [], [], None)]
    return outcome_of(options, [*parts, run_backlog(options, CASES, jobs, 1)])


def run_trace(options: Options, trace: Trace, seed: int, *, compares_cpu: bool = True) -> Part:
    progress(f"traces: {len(trace.jobs):,} jobs of {trace.name}")
    folder, plain = options.scratch / "traces" / trace.name, None
    baselines = {FITS: figures_of(trace, whatever_fits(trace))}
    if trace.name == "kth":
        baselines[EASY] = figures_of(trace, easy(trace))
        if trace.is_whole and compares_cpu:
            plain = Trial(cases_for(options.size).busy, folder / "plain").run()
    return trace_part(trace, baselines, replay(trace, folder, seed), plain)


def run_teams(options: Options, trace: Trace, ways: Sequence[str], seed: int) -> Part:
    folder = options.scratch / "traces" / trace.name
    return teams_part(trace, {way: share(trace, way, folder, seed) for way in ways})


def run_backlog(options: Options, cases: Sequence[str], jobs: int, seed: int) -> Part:
    folder = options.scratch / "traces" / "backlog"
    return backlog_part([measure_growth(case, jobs, folder, seed) for case in cases])


def outcome_of(options: Options, parts: Sequence[Part]) -> Outcome:
    sections = ["## Replaying histories of jobs", *(part.table for part in parts)]
    targets = [target for part in parts for target in part.targets]
    faults = [fault for part in parts for fault in part.faults]
    return conclude(options, sections, targets, faults, [part.data for part in parts])
