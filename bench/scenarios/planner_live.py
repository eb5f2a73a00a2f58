"""Give two replicas each of the planner's workloads, and time the other pods meanwhile."""

from functools import partial

from bench.scenario import Options, Outcome
from bench.scenarios.overload import measure_each
from bench.scenarios.overload.report import report
from bench.scenarios.planner import QUICK_SCALE
from bench.scenarios.planner.workloads import COMPARED

_LONGEST_WAIT = 1.0
# As many as the Job controller has workers. More would time the API server's own queue.
_CREATORS = 5


def run(options: Options) -> Outcome:
    scale = 1 if options.full else QUICK_SCALE
    builds = [partial(workload.case, scale) for workload in COMPARED.values() if workload.speedup]
    runs, failures = measure_each(builds * options.repeats, _CREATORS)
    return report(options, runs, failures, "Other pods while jobs are planned", _LONGEST_WAIT)
