import asyncio
import socket

import pytest

from moorage import __version__
from moorage.errors import UserError
from moorage.kube.errors import WriteRefused
from moorage.runtime.election import LEASE
from moorage.runtime.event_api import MODERN
from moorage.runtime.events import Reference
from moorage.runtime.settings import ServingSettings
from tests.runtime.support import CONFIG_MAP, election, read_all
from tests.support.waiting import eventually


class Worker:
    def __init__(self, manager, on_stop=None):
        self.maps = manager.informers.of(CONFIG_MAP)
        self.warm = False
        self.first_saw = None
        self.on_stop = on_stop
        manager.add("the worker", self)

    async def keep_warm(self):
        self.warm = True
        await asyncio.Event().wait()

    async def lead(self, stopping):
        self.first_saw = set(self.maps.store)
        await stopping.wait()
        if self.on_stop:
            await self.on_stop()


def named(name):
    return {"metadata": {"name": name}}


async def holder(client, namespace):
    return (await client.get(LEASE, "moorage", namespace)).holder


async def test_a_standby_with_a_stale_cache_sees_its_predecessors_last_write(
    new_manager, proxy, client, namespace, background
):
    first = new_manager(election=election(namespace))
    Worker(first, on_stop=lambda: first.client.create(CONFIG_MAP, named("last"), namespace))
    running = background(first.run())
    await eventually(first.leading.is_set)

    second = new_manager(proxy.kubeconfig, election=election(namespace))
    standby = Worker(second)
    background(second.run())
    await eventually(lambda: proxy.seen("GET", "/leases") and proxy.silence_watches())
    assert (standby.warm, standby.first_saw) == (True, None)
    await eventually(lambda: second.health.answer("readyz") == (200, "ok"))

    first.stop()
    assert first.health.answer("readyz")[0] == 500
    await running
    await eventually(lambda: standby.first_saw is not None)
    assert f"{namespace}/last" in standby.first_saw

    async def changes():
        events = sorted(await read_all(client, MODERN, namespace), key=lambda e: e["eventTime"])
        notes = [event["note"].partition(" ")[2] for event in events]
        return notes == ["became leader", "stopped leading", "became leader"]

    await eventually(changes)
    agents = {request.headers["User-Agent"] for request in proxy.seen()}
    assert {agent.split()[0] for agent in agents} == {f"tester/v{__version__}"}
    assert {agent.split("/")[-1] for agent in agents} == {"main", "events", "leader-election"}


async def test_a_standby_cannot_write_and_may_delay_its_cache(
    new_manager, proxy, client, namespace, background
):
    spec = {"holderIdentity": "other", "leaseDurationSeconds": 500}
    await client.create(LEASE, named("moorage") | {"spec": spec}, namespace)
    settings = election(namespace, delay_cache_until_active=True)
    manager = new_manager(proxy.kubeconfig, election=settings)
    worker = Worker(manager)
    background(manager.run())
    await eventually(lambda: len(proxy.seen("GET", "/leases")) > 1)
    with pytest.raises(WriteRefused, match="does not hold the Lease"):
        await manager.client.create(CONFIG_MAP, named("early"), namespace)
    assert proxy.seen(None, "/configmaps") == []
    assert manager.health.answer("readyz") == (200, "ok")

    await client.create(CONFIG_MAP, named("late"), namespace)
    await client.patch(LEASE, "moorage", {"spec": {"holderIdentity": ""}}, namespace)
    await eventually(lambda: worker.first_saw is not None)
    assert f"{namespace}/late" in worker.first_saw


async def test_a_stop_is_clean_while_the_cache_cannot_fill(new_manager, proxy, background):
    refusal = proxy.answer(None, "/configmaps", 403, times=None)
    manager = new_manager(proxy.kubeconfig)
    worker = Worker(manager)
    running = background(manager.run())
    await eventually(lambda: refusal.hits)
    assert "[-]informer-sync" in manager.health.answer("readyz")[1]
    manager.stop()
    await asyncio.wait_for(running, 20)
    assert worker.first_saw is None


async def crash(*_):
    raise KeyError("oops")


async def give_up(*_):
    pass


async def be_cancelled(*_):
    raise asyncio.CancelledError


@pytest.mark.parametrize(
    ("part", "fault", "message"),
    [
        ("lead", crash, r"the worker failed: KeyError\('oops'\)"),
        ("lead", give_up, "the worker stopped unexpectedly"),
        ("lead", be_cancelled, "the worker was cancelled unexpectedly"),
        ("keep_warm", crash, "the worker failed"),
    ],
)
async def test_a_dead_task_ends_the_run(new_manager, part, fault, message):
    manager = new_manager()
    setattr(Worker(manager), part, fault)
    with pytest.raises(UserError, match=message):
        await asyncio.wait_for(manager.run(), 20)


async def test_the_lease_is_kept_if_work_does_not_stop(new_manager, client, namespace, background):
    manager = new_manager(election=election(namespace))
    manager.stop_seconds = 0.05
    Worker(manager, on_stop=asyncio.Event().wait)
    running = background(manager.run())
    await eventually(manager.leading.is_set)
    manager.stop()
    with pytest.raises(UserError, match="the worker did not stop"):
        await running
    assert await holder(client, namespace)


async def test_a_dry_run_writes_nothing_and_takes_no_lease(
    new_manager, proxy, namespace, background
):
    manager = new_manager(proxy.kubeconfig, election=election(namespace), dry_run=True)
    wrote = []

    async def write():
        manager.events.record(Reference("v1", "Pod", namespace, "a"), "Normal", "A", "B", "c")
        wrote.append(await manager.client.create(CONFIG_MAP, named("dry"), namespace))

    Worker(manager, on_stop=write)
    running = background(manager.run())
    await eventually(manager.leading.is_set)
    manager.stop()
    await running
    assert wrote
    assert manager.events.pending == 0
    assert {request.method for request in proxy.seen()} <= {"GET", "WATCH"}


async def test_an_unreachable_cluster_is_one_error(new_manager, sandbox):
    nowhere = sandbox.kubeconfig_for("anyone", server=f"https://127.0.0.1:{sandbox.free_port()}")
    with pytest.raises(UserError, match="cannot reach the API server"):
        await new_manager(nowhere).run()


async def test_a_port_in_use_is_one_error(new_manager):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(UserError, match=f"port {port}: Address already in use; choose"):
            await new_manager(serving=ServingSettings(port=port, access="open")).run()
