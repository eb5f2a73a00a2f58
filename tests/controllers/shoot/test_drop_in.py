import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager

import aiohttp
import pytest

from moorage.api.gardener.shoot import SHOOT
from moorage.compat.gardener import command
from moorage.compat.gardener.model import API_VERSION, KIND
from moorage.runtime import rights
from tests.controllers.shoot.objects import own_profile, region_config, seed, shoot, status_at
from tests.controllers.shoot.roles import ADDED, GROUP, role_of
from tests.support.controllers import bind, grant, running
from tests.support.waiting import eventually

READS = [("", "events", "create patch"), (GROUP, "seeds cloudprofiles shoots", "list watch")]


def saved(folder, document):
    path = folder / "config.json"
    path.write_text(json.dumps({"apiVersion": API_VERSION, "kind": KIND} | document))
    return path


@pytest.fixture
def drop_in(sandbox, garden, tmp_path, monkeypatch):
    """Runs under a role, with today's spelling. The server has no `shoots/binding`."""

    @asynccontextmanager
    async def run(role):
        await grant(garden.client, garden.namespace, role)
        monkeypatch.setenv("KUBECONFIG", str(sandbox.kubeconfig_for(garden.namespace)))
        server = {
            key: {"bindAddress": "127.0.0.1", "port": sandbox.free_port()}
            for key in ("healthProbes", "metrics")
        }
        document = {"server": server, "leaderElection": {"leaderElect": False}}
        section = {"candidateDeterminationStrategy": "MinimalDistance", "retrySyncPeriod": "1h"}
        document["schedulers"] = {"shoot": section}
        flags = command.FLAGS.parse([f"--config={saved(tmp_path, document)}"])
        async with running(command.configure(flags, pytest.fail)) as manager:
            yield manager

    return run


async def allow_too(garden, *rules):
    name = f"{garden.namespace}-more"
    await grant(garden.client, name, rules)
    await bind(garden.client, garden.namespace, name)


@pytest.mark.parametrize("minor", ADDED)
async def test_each_stock_role_is_enough_for_its_release(garden, drop_in, minor):
    status = status_at(minor)
    await garden.create(seed("a", status=status), seed("b", "asia", status=status))
    await garden.create(shoot(), shoot("t", cloudProfileName="none"))
    await garden.create(region_config({"eu-west-1": "{eu-west-1: 2, asia: 1}"}))
    async with drop_in(role_of(minor)) as manager:
        assert await garden.seed_of("s") == ("a" if minor < 77 else "b")
        [note] = await eventually(lambda: garden.notes("Warning"))
        if minor >= 81:
            await garden.failure("t", note)
        assert manager.health.answer("readyz")[0] == 200
    assert 'CloudProfile "none" does not exist' in note
    assert bool(await garden.status(SHOOT, "t")) == (minor >= 81)
    assert len(await garden.notes("Normal")) == 1


@pytest.mark.parametrize("verb", ["update", "patch"])
async def test_either_verb_is_enough(garden, drop_in, verb):
    await garden.create(shoot())
    async with drop_in([*READS, (GROUP, "shoots shoots/status", verb)]) as manager:
        await garden.failure("s", "0/0 seeds")
        await garden.create(seed("a"))
        assert await garden.seed_of("s") == "a"

        async def cleared():
            return not await garden.status(SHOOT, "s")

        await eventually(cleared)
        assert manager.health.answer("readyz")[0] == 200


async def test_a_forbidden_kind_holds_only_the_shoots_that_need_it(garden, drop_in):
    reference = {"kind": "NamespacedCloudProfile", "name": "own"}
    await garden.create(seed("a"), seed("b", "asia"), own_profile("own"))
    await garden.create(shoot("far"), shoot("own", cloudProfile=reference, purpose="testing"))
    await garden.create(shoot(purpose="testing"))
    async with drop_in([*READS, (GROUP, "shoots shoots/status", "update patch")]) as manager:
        await garden.seed_of("s")
        await garden.failure("far", "lacks the right to list and watch configmaps")
        await garden.failure("own", "lacks the right to list and watch namespacedcloudprofiles")
        assert manager.health.answer("readyz")[0] == 200
        await allow_too(garden, ("", "configmaps", "list watch"))
        assert await garden.seed_of("far") == "a"


async def test_without_the_right_to_bind_it_is_not_ready(garden, drop_in, monkeypatch):
    monkeypatch.setattr(rights, "_NO_SECONDS", 0)
    await garden.create(seed("a"), seed("b"), seed("c"), shoot())
    async with drop_in([*READS, (GROUP, "shoots/status", "patch")]) as manager:
        await garden.failure("s", 'it could not be bound to seed "a": not allowed to')
        await eventually(lambda: "update shoots/binding" in manager.health.answer("readyz")[1])
        assert manager.health.answer("readyz")[0] == 500
        await allow_too(garden, (GROUP, "shoots", "update"))
        assert await garden.seed_of("s") == "a"
        await eventually(lambda: manager.health.answer("readyz")[0] == 200)
    assert not any("passed over" in note for note in await garden.notes("Warning"))


async def test_the_command_with_an_old_file_under_the_former_role(sandbox, garden, tmp_path):
    await grant(garden.client, garden.namespace, role_of(24))
    await garden.create(seed("a", status=status_at(24)), shoot(), shoot("t", region="r"))
    port = sandbox.free_port()
    config = saved(
        tmp_path,
        {
            "clientConnection": {"kubeconfig": "absent"},
            "server": {"http": {"bindAddress": "127.0.0.1", "port": port}},
            "schedulers": {"shoot": {"retrySyncPeriod": "1h"}},
        },
    )
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "moorage", "gardener-scheduler", "--config", config),
        stderr=subprocess.PIPE,
        env=os.environ | {"KUBECONFIG": str(sandbox.kubeconfig_for(garden.namespace))},
    )
    lease = (
        "/apis/coordination.k8s.io/v1/namespaces/garden/leases/gardener-scheduler-leader-election"
    )
    try:
        assert await garden.seed_of("s") == "a"
        [event] = await eventually(garden.events)
        holder = json.loads(await garden.client.request("GET", lease))["spec"]["holderIdentity"]
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", raise_for_status=True) as http:
            assert await (await http.get("/healthz")).text() == "ok"
            metrics = await (await http.get("/metrics")).text()
    finally:
        process.send_signal(signal.SIGTERM)
        _, log = await process.communicate()
    assert process.returncode == 0, log
    assert b"Traceback" not in log
    assert b"Could not write" not in log
    assert holder.startswith(socket.gethostname())
    assert event["source"] == {"component": "gardener-scheduler"}
    assert event["message"].startswith("Failed to schedule shoot 't' : 0/1 eligible seeds")
    assert await garden.status(SHOOT, "t") is None
    for series in (
        'garden_scheduler_worker_amount{controller="seed"} 5',
        'garden_scheduler_scrape_failure_total{kind="gardener-shoot-scheduler"} 0',
        'controller_runtime_reconcile_total{controller="shoot",result="success"} 1',
        'controller_runtime_reconcile_errors_total{controller="shoot"} 1',
        'workqueue_depth{controller="shoot",name="shoot"} 0',
    ):
        assert series in metrics
