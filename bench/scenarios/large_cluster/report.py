"""Memory, latency and the cold start, beside kube-scheduler's."""

from collections.abc import Callable, Sequence
from statistics import median

from bench.contenders import KUBE_SCHEDULER, MOORAGE
from bench.scenario import (
    Columns,
    Options,
    Outcome,
    Target,
    conclude,
    first_few,
    markdown_table,
    medians,
)
from bench.scenarios.large_cluster.layout import PODS_PER_NODE
from bench.scenarios.large_cluster.measure import Run

_COLUMNS: Columns = {
    "First binding, s": (lambda run: run.first_binding_seconds, ".1f"),
    "CPU by then, s": (lambda run: run.start_cpu_seconds, ".1f"),
    "API server's CPU by then, s": (lambda run: run.start_api_server_cpu_seconds, ".1f"),
    "p50, ms": (lambda run: run.wait(50) * 1000, ".1f"),
    "p99, ms": (lambda run: run.wait(99) * 1000, ".1f"),
    "CPU a pod, ms": (lambda run: run.steady_cpu_seconds / len(run.waits) * 1000, ".1f"),
    "Timeouts": (lambda run: run.timeouts, ".0f"),
    "Peak RSS, MiB": (lambda run: run.peak_bytes / 2**20, ".0f"),
}
_LIMITS: dict[str, tuple[Callable[[Run], float], float]] = {
    "peak memory is at most half of kube-scheduler's": (lambda run: run.peak_bytes, 0.5),
    "the p50 from creation to binding is no worse": (lambda run: run.wait(50), 1),
    "the p99 from creation to binding is no worse": (lambda run: run.wait(99), 1),
    "the first binding takes at most twice as long": (lambda run: run.first_binding_seconds, 2),
}


def report(options: Options, runs: Sequence[Run], errors: Sequence[str]) -> Outcome:
    sides: dict[tuple[int, str], list[Run]] = {}
    for run in runs:
        sides.setdefault((run.nodes, run.contender), []).append(run)
    rows = [
        [f"{nodes:,}", name, *medians(_COLUMNS, own), str(sum(len(r.violations) for r in own))]
        for (nodes, name), own in sides.items()
    ]
    targets = []
    for nodes in dict.fromkeys(run.nodes for run in runs):
        if (nodes, MOORAGE) not in sides or (nodes, KUBE_SCHEDULER) not in sides:
            continue
        for goal, (figure, limit) in _LIMITS.items():
            ours, theirs = (median(map(figure, sides[nodes, n])) for n in (MOORAGE, KUBE_SCHEDULER))
            met = ours <= limit * theirs
            targets.append(Target(f"{nodes:,} nodes: {goal}", f"{ours / theirs:.2f}x", met))
    most = options.size.nodes
    sections = [
        f"## A running cluster of {most:,} nodes and {most * PODS_PER_NODE:,} pods",
        markdown_table(["Nodes", "Contender", *_COLUMNS, "Violations"], rows),
    ]
    wrong = [each for run in runs for each in first_few(run.contender, run.violations)]
    return conclude(options, sections, targets, [*errors, *wrong], runs)
