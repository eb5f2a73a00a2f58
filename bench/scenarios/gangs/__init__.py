"""What it costs to place pods in gangs rather than one by one."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from bench.checker import partial_gangs
from bench.clusters import save_cluster
from bench.contenders import MOORAGE, start_scheduler
from bench.measure import Run, measure
from bench.observer import NARROW_POD
from bench.pairs import run_in_pairs
from bench.scenario import Options, Outcome, progress
from bench.scenarios.gangs.backlog import Backlog, gang_backlog
from bench.scenarios.gangs.engine import engine_costs
from bench.scenarios.gangs.report import GANGS, SINGLES, report
from bench.workload import Manifest, standard_nodes
from bench.workloads import basic
from moorage.sandbox.clients import connect
from moorage.sandbox.control_plane import Sandbox
from moorage.sandbox.processes import Process

_PAIRS = 3


def run(options: Options) -> Outcome:
    nodes, folder = standard_nodes(options.size), options.scratch / "gangs"
    backlogs = {
        SINGLES: Backlog(basic.WORKLOAD.pods(options.size)),
        GANGS: gang_backlog(options.size),
    }
    folder.mkdir()
    for name, backlog in backlogs.items():
        progress(f"gangs: creating the cluster for {name}")
        save_cluster(nodes, [*backlog.doomed, *backlog.pods], folder / name, groups=backlog.groups)
    start = partial(start_scheduler, name=MOORAGE, gangs=True)
    runs, errors = run_in_pairs(
        {name: folder / name for name in (SINGLES, GANGS)},
        (_PAIRS if options.full else 1) * options.repeats,
        lambda name, sandbox: drain(name, sandbox, nodes, backlogs[name], start),
        lambda name, run: f"gangs: {name} bind at {run.rate:.0f} pods/s",
    )
    shutil.rmtree(folder)
    progress("gangs: timing the engine alone")
    return report(options, runs, engine_costs(options.size, options.repeats), errors)


async def drain(
    name: str,
    sandbox: Sandbox,
    nodes: list[Manifest],
    backlog: Backlog,
    start: Callable[[Sandbox], Process],
) -> Run:
    drained = await measure(name, sandbox, start, nodes, backlog.pods)
    async with connect(sandbox.kubeconfig) as client:
        placements = {
            pod.metadata.name: pod.spec.node_name for pod in await client.list(NARROW_POD)
        }
    split = partial_gangs(backlog.groups, [*backlog.doomed, *backlog.pods], placements)
    return replace(drained, violations=[*split, *drained.violations])
