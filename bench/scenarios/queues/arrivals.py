"""Timing gangs that arrive one at a time."""

import asyncio
import random
import time

from bench.contenders import start_volcano_scheduler
from bench.measure import wait_for
from bench.observer import Bindings
from bench.scenarios.queues.backlog import in_job, job_group
from bench.workload import NAMESPACE, named_pod
from bench.workloads.gangs import MEMBERS
from moorage.api.pod import POD
from moorage.api.pod_group import VOLCANO_GROUP
from moorage.sandbox.clients import connect, create_all
from moorage.sandbox.control_plane import Sandbox

_SETTLE_SECONDS = 5  # for the status that the drain's scheduler had yet to write


async def time_arrivals(sandbox: Sandbox, count: int) -> list[float]:
    """Seconds from the request for each gang's group to its last binding."""
    waits, chance = [], random.Random(0)
    async with connect(sandbox.kubeconfig, "moorage-bench") as client:
        bindings = Bindings(client)
        watching = asyncio.create_task(bindings.informer.run())
        try:
            await bindings.informer.wait_synced()
            process = start_volcano_scheduler(sandbox)
            for number in range(count + 1):
                name, goal = f"arrival-{number}", len(bindings.times) + MEMBERS
                pods = [in_job(named_pod(f"{name}-{n}", {}), name) for n in range(MEMBERS)]
                started = time.monotonic()
                await client.create(VOLCANO_GROUP, job_group(name, 0), NAMESPACE)
                await create_all(client, POD, pods, NAMESPACE)
                await wait_for(bindings.times.__len__, goal, "bindings", process)
                waits.append(bindings.times[-1] - started)
                # At no fixed point in the scheduler's period.
                await asyncio.sleep(1 + chance.random() if number else _SETTLE_SECONDS)
            process.kill()
        finally:
            watching.cancel()
            await asyncio.wait([watching])
    return waits[1:]
