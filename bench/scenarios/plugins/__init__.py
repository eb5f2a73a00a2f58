"""What a user's score costs."""

import shutil
import sys
from dataclasses import replace
from functools import partial

from bench.clusters import save_cluster
from bench.contenders import MOORAGE
from bench.measure import Run, measure
from bench.observer import NARROW_POD
from bench.pairs import run_in_pairs
from bench.scenario import Options, Outcome, progress
from bench.scenarios.plugins.engine import engine_costs
from bench.scenarios.plugins.priced import EXAMPLE, priced_nodes, unheeded
from bench.scenarios.plugins.report import PLAIN, SCORED, report
from bench.workload import Manifest
from bench.workloads import unique
from moorage.sandbox.clients import connect
from moorage.sandbox.control_plane import Sandbox
from moorage.sandbox.processes import Process

_PAIRS = 2


def run(options: Options) -> Outcome:
    nodes, saved = priced_nodes(options.size), options.scratch / "plugins"
    pods = unique.WORKLOAD.pods(options.size)
    ours = [pod | {"spec": pod["spec"] | {"schedulerName": "moorage"}} for pod in pods]
    progress("plugins: creating the cluster")
    save_cluster(nodes, ours, saved)
    runs, errors = run_in_pairs(
        {PLAIN: saved, SCORED: saved},
        (_PAIRS if options.full else 1) * options.repeats,
        partial(_drain, nodes=nodes, pods=pods),
        lambda name, run: f"plugins: {run.rate:.0f} pods/s, {name}",
    )
    shutil.rmtree(saved)
    progress("plugins: timing the engine alone")
    return report(options, runs, engine_costs(options.size, options.repeats), errors)


def _start(name: str, sandbox: Sandbox) -> Process:
    flags = [f"--plugins-dir={EXAMPLE}"] if name == SCORED else []
    command = [sys.executable, "-m", "moorage", "run", "--no-leader-elect", "--controllers="]
    return sandbox.spawn(MOORAGE, [*command, *flags])


async def _drain(name: str, sandbox: Sandbox, nodes: list[Manifest], pods: list[Manifest]) -> Run:
    drained = await measure(name, sandbox, partial(_start, name), nodes, pods)
    if name == PLAIN:
        return drained
    async with connect(sandbox.kubeconfig) as client:
        bound = {pod.metadata.name: pod.spec.node_name for pod in await client.list(NARROW_POD)}
    return replace(drained, violations=[*unheeded(nodes, bound), *drained.violations])
