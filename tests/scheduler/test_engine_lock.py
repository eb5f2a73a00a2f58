"""The loop runs during a long decision, and the engine hears of nothing until that has ended."""

import asyncio
import itertools

import pytest

from moorage.engine.framework.plugin import NoArgs, Plugin
from moorage.engine.placement.plan import Plan
from moorage.runtime.election import LEASE
from moorage.runtime.engine_lock import EngineLock
from tests.support.builders import node, pod
from tests.support.live import running
from tests.support.waiting import eventually
from tests.support.world import World


@pytest.fixture
def cluster():
    """Its clock moves so fast that every check pauses."""
    cluster = World(node("a"), pod("p", "1", nodeName="a")).cluster
    cluster.time_limit.clock = itertools.count().__next__
    return cluster


async def test_changes_and_readers_wait_for_a_paused_decision_while_the_loop_goes_on(cluster):
    lock, log = cluster.shared(EngineLock), []

    def decide():
        for _ in range(3):
            cluster.time_limit.check()
        log.append("decided")
        return 7

    async def read():
        log.append("loop")
        lock.deferring(log.append)("change")
        await lock.free()
        log.append("read")

    assert await asyncio.gather(lock.run(decide), read()) == [7, None]
    assert log == ["loop", "decided", "change", "read"]


async def test_a_decision_that_is_cancelled_rolls_its_plan_back(cluster):
    def decide():
        with Plan(cluster) as plan:
            plan.remove(cluster.placed("uid-default-p"))
            while True:
                cluster.time_limit.check()

    task = asyncio.create_task(cluster.shared(EngineLock).run(decide))
    await eventually(lambda: cluster.lifted)
    task.cancel()
    await asyncio.wait([task])
    assert cluster.placed("uid-default-p")
    await cluster.shared(EngineLock).free()


class Endless(Plugin):
    """It judges the pod `slow` until it is told to stop, with no limit."""

    is_busy = must_stop = False

    def filter(self, pod, survivors):
        with self.cluster.time_limit.excused():
            while pod.pod.metadata.name == "slow" and not self.must_stop:
                self.is_busy = True
                self.cluster.time_limit.check()
        return ()


async def test_the_lease_is_renewed_during_a_decision(live, sandbox, client, namespace):
    lease = {"leaseNamespace": namespace, "leaseName": "lock", "retryPeriod": "200ms"}
    await live.create(node("a"))
    async with running(sandbox.kubeconfig, top={"leaderElection": lease}) as scheduler:
        plugin = Endless(NoArgs(), scheduler.engine.cluster)
        profile = scheduler.engine.profiles["moorage"]
        profile.filters = [*profile.filters, plugin]
        await live.create(pod("slow", "1"))
        await eventually(lambda: plugin.is_busy)
        await live.create(pod("meanwhile", "1"))
        versions = set()

        async def renewed_twice():
            versions.add((await client.get(LEASE, "lock", namespace)).metadata["resourceVersion"])
            return len(versions) > 2

        await eventually(renewed_twice)
        plugin.must_stop = True
        assert [await live.node_of(name) for name in ("slow", "meanwhile")] == ["a", "a"]
