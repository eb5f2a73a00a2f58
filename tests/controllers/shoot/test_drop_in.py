import asyncio
import json
import os
import signal
import socket
import subprocess
import sys

import aiohttp
import pytest

from moorage.api.gardener.shoot import SHOOT
from moorage.compat.gardener import command
from moorage.compat.gardener.model import API_VERSION, KIND
from tests.controllers.shoot.objects import region_config, seed, shoot
from tests.support.controllers import grant, running
from tests.support.waiting import eventually

GROUP = "core.gardener.cloud"
LEASES = ("coordination.k8s.io", "leases", "create get update")
# What upstream's roles allow, leaving out what moorage never uses.
FORMER_ROLE = [
    ("", "events", "create patch"),
    (GROUP, "seeds cloudprofiles shoots", "list watch"),
    (GROUP, "shoots", "update"),
    LEASES,
]
PRESENT_ROLE = [
    ("events.k8s.io", "events", "create patch"),
    ("", "configmaps", "list watch"),
    (GROUP, "seeds cloudprofiles namespacedcloudprofiles projects shoots", "list watch"),
    (GROUP, "shoots", "update"),
    (GROUP, "shoots/status", "patch"),
    LEASES,
]


def saved(folder, document):
    path = folder / "config.json"
    path.write_text(json.dumps({"apiVersion": API_VERSION, "kind": KIND} | document))
    return path


async def test_a_present_file_under_the_present_role(sandbox, garden, tmp_path, monkeypatch):
    await grant(garden.client, garden.namespace, PRESENT_ROLE)
    monkeypatch.setenv("KUBECONFIG", str(sandbox.kubeconfig_for(garden.namespace)))
    await garden.create(seed("a"), seed("b", "asia"), shoot(), shoot("t", cloudProfileName="none"))
    await garden.create(region_config({"eu-west-1": "{eu-west-1: 2, asia: 1}"}))
    server = {
        key: {"bindAddress": "127.0.0.1", "port": sandbox.free_port()}
        for key in ("healthProbes", "metrics")
    }
    document = {"server": server, "leaderElection": {"leaderElect": False}}
    document["schedulers"] = {"shoot": {"candidateDeterminationStrategy": "MinimalDistance"}}
    flags = command.FLAGS.parse([f"--config={saved(tmp_path, document)}"])
    async with running(command.configure(flags, pytest.fail)):
        assert await garden.seed_of("s") == "b"
        await garden.failure("t", 'CloudProfile "none" does not exist')
    assert await garden.notes("Normal") == ['Scheduled to seed "b"']


async def test_the_command_with_an_old_file_under_the_former_role(sandbox, garden, tmp_path):
    await grant(garden.client, garden.namespace, FORMER_ROLE)
    await garden.create(seed("a", status={"lastOperation": None}), shoot(), shoot("t", region="r"))
    port = sandbox.free_port()
    config = saved(
        tmp_path,
        {
            "clientConnection": {"kubeconfig": "absent"},
            "server": {"http": {"bindAddress": "127.0.0.1", "port": port}},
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
    assert b"Forbidden" not in log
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
