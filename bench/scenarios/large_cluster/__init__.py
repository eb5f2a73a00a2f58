"""Start on a full cluster of realistic pods, and keep up with a steady flow of new ones."""

import asyncio
import gc
from collections.abc import AsyncIterator, Sequence

import uvloop

from bench.clusters import settle
from bench.contenders import BARE
from bench.scenario import Options, Outcome, progress
from bench.scenarios.large_cluster.building import build
from bench.scenarios.large_cluster.layout import Layout
from bench.scenarios.large_cluster.measure import Run, set_stage
from bench.scenarios.large_cluster.nodes import nodes
from bench.scenarios.large_cluster.report import report
from moorage.sandbox.control_plane import Sandbox
from moorage.sandbox.processes import SandboxFailed

# Go lets a heap double before it collects, which would leave kube-scheduler too little room.
_API_SERVER_ENVIRONMENT = {"GOMEMLIMIT": "10GiB"}


def run(options: Options) -> Outcome:
    contenders = [name for name in options.contenders if name != BARE]
    if not contenders:
        return Outcome("", None, [])
    runs: list[Run] = []

    async def collect(sandbox: Sandbox) -> None:
        async for each in _race(sandbox, options, contenders):
            runs.append(each)

    progress("large_cluster: creating the cluster")
    try:
        with Sandbox() as sandbox:
            uvloop.run(collect(sandbox))
    except SandboxFailed as error:
        return report(options, runs, [f"large_cluster: {error}"])
    finally:
        gc.unfreeze()
    return report(options, runs, [])


async def _race(
    sandbox: Sandbox, options: Options, contenders: Sequence[str]
) -> AsyncIterator[Run]:
    layout = Layout(options.size.nodes)
    manifests = nodes(layout)
    await build(sandbox, layout, manifests)
    progress("large_cluster: waiting for the API server to load it")
    await asyncio.to_thread(sandbox.start_api_server, _API_SERVER_ENVIRONMENT)
    gc.freeze()  # sweeping the layout would stall the watch that times the bindings
    async with set_stage(sandbox, layout, manifests, seconds=20 if options.full else 2) as stage:
        for repeat in range(options.repeats):
            for name in reversed(contenders) if repeat % 2 else contenders:
                await asyncio.to_thread(settle, sandbox)
                result = await stage.measure(name)
                progress(
                    f"large_cluster: {name} first binds after {result.first_binding_seconds:.1f} s"
                )
                yield result
                await stage.clear()
