"""How the CPU time of a simulation grows with the number of queues, quotas or tenants."""

import gc
import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from bench.scenario import Options, Outcome, Target, conclude, first_few, markdown_table, progress
from bench.scenarios.tenants.inputs import CASES, Case
from moorage.config.load import parse_configuration
from moorage.files.documents import Document
from moorage.simulate.findings import Findings
from moorage.simulate.run import simulate

_GROWTH = 4
_MOST_COST = 6  # of that growth: 4 would be linear, and 16 quadratic
_QUICK_DIVISOR = 5


@dataclass(frozen=True)
class Run:
    case: str
    tenants: int
    cpu_seconds: float
    violations: Sequence[str]


def run(options: Options) -> Outcome:
    runs = []
    for case in CASES:
        measure(case, _GROWTH)  # so that no measured run pays for imports
        fewer = case.tenants if options.full else case.tenants // _QUICK_DIVISOR
        for tenants in (fewer, fewer * _GROWTH) * options.repeats:
            runs.append(measure(case, tenants))
            progress(f"tenants: {case.name}: {runs[-1].cpu_seconds:.2f} s for {tenants}")
    return report(options, runs)


def measure(case: Case, tenants: int) -> Run:
    """In this process, since starting another would take longer than the smaller runs do."""
    settings = {"apiVersion": "moorage/v1", "kind": "Configuration", "scheduler": case.scheduler}
    configuration = parse_configuration(settings, case.name)
    documents = [Document(each, case.name, n) for n, each in enumerate(case.manifests(tenants), 1)]
    gc.collect()
    started = time.process_time()
    outcome = simulate(documents, configuration, Findings(), seed=1)
    seconds = time.process_time() - started
    wrong = case.violations(tenants, outcome.placements, len(outcome.evictions))
    return Run(case.name, tenants, seconds, wrong)


def report(options: Options, runs: Sequence[Run]) -> Outcome:
    rows, targets = [], []
    for name in dict.fromkeys(each.case for each in runs):
        own = [each for each in runs if each.case == name]
        sizes = sorted({each.tenants for each in own})
        small, large = (median(r.cpu_seconds for r in own if r.tenants == n) for n in sizes)
        rows.append([name, str(sizes[0]), f"{small:.2f}", f"{large:.2f}"])
        goal = f"{name}: {_GROWTH}x as many take at most {_MOST_COST}x the CPU"
        targets.append(Target(goal, f"{large / small:.1f}x", large / small <= _MOST_COST))
    table = markdown_table(["Case", "Tenants", "CPU, s", f"With {_GROWTH}x as many"], rows)
    faults = [line for r in runs for line in first_few(f"{r.case}, {r.tenants}", r.violations)]
    return conclude(options, ["## Many tenants", table], targets, faults, runs)
