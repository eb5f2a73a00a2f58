import asyncio
import json
import re
import signal
import socket
import subprocess
import sys

import aiohttp
import pytest
from structlog.testing import capture_logs

from moorage.api.katalyst.nodes import CNC, CNR
from moorage.api.katalyst.overcommit import NODE_OVERCOMMIT_CONFIG
from moorage.api.node import NODE
from moorage.compat.katalyst.command import FLAGS, build_process, translate
from moorage.controllers.katalyst.heartbeat import Heartbeat
from moorage.controllers.registry import KATALYST
from moorage.crds import CRD, crd_manifests
from moorage.kube.discovery import is_served
from moorage.kube.informer import Informers, Timing
from tests.controllers.katalyst.nodes import add_node, expect, prefixed, read
from tests.controllers.katalyst.stock_role import STOCK_ROLES
from tests.support.controllers import grant
from tests.support.crds import use_crds
from tests.support.managers import readiness, samples, total
from tests.support.waiting import eventually

RATIOS = prefixed(cpu_overcommit_ratio="1", memory_overcommit_ratio="1")


@pytest.mark.usefixtures("crds")
async def test_the_command_starts_all_eight_with_default_flags(sandbox, client, namespace):
    await grant(client, namespace, STOCK_ROLES["0.5.12"])
    await add_node(client, "n1", labels={"a": "1"})
    address = f"127.0.0.1:{sandbox.free_port()}"
    command = [
        *(sys.executable, "-m", "moorage", "katalyst-controller", "--controllers=*"),
        *(f"--kubeconfig={sandbox.kubeconfig_for(namespace)}", f"--generic-endpoint={address}"),
    ]
    lease = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/katalyst-controller"

    async def holder():
        return json.loads(await client.request("GET", lease))["spec"].get("holderIdentity")

    process = await asyncio.create_subprocess_exec(*command, stderr=subprocess.PIPE)
    try:
        await expect(client, CNC, "n1", "metadata.labels", {"a": "1"})
        assert (await holder()).startswith(f"{socket.gethostname()}_")
        async with aiohttp.ClientSession(raise_for_status=True) as http:
            paths = ("healthz", "readyz?verbose", "metrics", "debug/metrics")
            health, ready, *metrics = [
                await (await http.get(f"http://{address}/{path}")).text() for path in paths
            ]
    finally:
        process.send_signal(signal.SIGTERM)
        _, log = await process.communicate()
    assert (process.returncode, health) == (0, "ok"), log
    assert b"Traceback" not in log
    assert not await holder()
    assert "[+]lifecycle ok\n" in ready
    assert "[+]overcommit ok\n" in ready
    assert re.search(r"\[\+\]resourcerecommender ok, but lacks .*Prometheus", ready)
    for text in metrics:
        beats = re.findall(
            r'^heart_beating{component="controller",controller="(\w+)"} 1', text, re.M
        )
        assert beats == list(KATALYST)


async def test_with_no_controller_it_stays_up(sandbox):
    line = f"--kubeconfig={sandbox.kubeconfig} --generic-endpoint=0 --leader-elect=false"
    manager = build_process(translate(FLAGS.parse(line.split()), lambda _: None))
    running = asyncio.create_task(manager.run())
    await eventually(lambda: manager.leading.is_set() or running.done())
    assert (running.done(), readiness(manager)[0]) == (False, 200)
    manager.stop()
    await running


@pytest.mark.usefixtures("crds")
async def test_a_controller_says_which_crd_it_lacks_and_starts_when_that_arrives(
    client, katalyst, monkeypatch
):
    monkeypatch.setitem(Informers.__init__.__kwdefaults__, "timing", Timing(unserved_poll=0.05))
    monkeypatch.setattr(Heartbeat, "period", 0.01)
    name = repr(NODE_OVERCOMMIT_CONFIG)
    await client.delete(CRD, name)

    async def gone():
        return not (
            await read(client, CRD, name) or await is_served(client, NODE_OVERCOMMIT_CONFIG)
        )

    await eventually(gone)
    await add_node(client, "n1")
    with capture_logs() as logged:
        async with katalyst("overcommit", "lifecycle") as manager:
            await eventually(lambda: read(client, CNR, "n1"))
            await eventually(lambda: total(manager, "heart_beating", controller="overcommit") > 2)
            assert len(samples(manager, "heart_beating", component="controller")) == 2
            status, text = readiness(manager)
            assert status == 200
            assert f"[+]overcommit ok, but lacks the CRD {name}\n" in text
            await expect(client, NODE, "n1", "metadata.annotations", None)
            await use_crds(client, crd_manifests(["katalyst"]), "own")
            await expect(client, NODE, "n1", "metadata.annotations", RATIOS)
            assert "lacks" not in readiness(manager)[1]
    assert [line["lacks"] for line in logged if "lacks" in line] == [f"the CRD {name}"]
