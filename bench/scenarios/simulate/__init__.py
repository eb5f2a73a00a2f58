"""How the time and memory of `moorage simulate` grow with the pods and with the nodes."""

import shutil

from bench.scenario import Options, Outcome, progress
from bench.scenarios.simulate.inputs import cases_for
from bench.scenarios.simulate.measure import Run, Trial
from bench.scenarios.simulate.report import report


def run(options: Options) -> Outcome:
    cases, folder = cases_for(options.size), options.scratch / "simulate"
    progress("simulate: writing the files")
    trials = [Trial(case, folder / str(number)) for number, case in enumerate(cases)]
    runs: list[Run] = []
    for trial in trials * options.repeats:  # in turns, so that a slow spell hits every case
        runs.append(trial.run())
        progress(f"simulate: {runs[-1].seconds:.1f} s for {trial.case}")
    shutil.rmtree(folder)
    return report(options, cases, runs)
