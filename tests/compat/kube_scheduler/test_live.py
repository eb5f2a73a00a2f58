"""The command itself on a real API server, under the stock role."""

import json
import ssl
import sys
from contextlib import ExitStack

import aiohttp
import pytest

from moorage.compat.kube_scheduler.policy_source import CONFIG_MAP
from tests.compat.kube_scheduler.inputs import custom, policy
from tests.support.builders import node, pod
from tests.support.live import Live
from tests.support.waiting import eventually

COMMAND = [sys.executable, "-m", "moorage", "kube-scheduler"]


@pytest.fixture
def live(clean_cluster, client, namespace):
    return Live(client, namespace)


@pytest.fixture
def start(sandbox, live):
    with ExitStack() as stack:

        def start(*flags):
            process = sandbox.spawn("moorage", [*COMMAND, *flags])
            stack.callback(process.kill)
            return process

        yield start


async def test_a_kubeadm_command_line(sandbox, client, live, start):
    kubeconfig, port = sandbox.kubeconfig_for("system:kube-scheduler"), sandbox.free_port()
    await live.create(node("only"), pod("fits", "1", schedulerName="default-scheduler"))
    await live.create(pod("huge", "9", schedulerName="default-scheduler"), pod("not-ours"))
    process = start(
        f"--authentication-kubeconfig={kubeconfig}",
        f"--authorization-kubeconfig={kubeconfig}",
        "--bind-address=127.0.0.1",
        f"--kubeconfig={kubeconfig}",
        "--leader-elect=true",
        f"--secure-port={port}",
        "--profiling=false",
        "-v=2",
    )
    assert await live.node_of("fits") == "only"
    await live.refusal("huge", "1 Insufficient cpu")
    assert (await live.event("fits", "Scheduled"))["reportingController"] == "default-scheduler"
    assert not (await live.pod("not-ours")).spec.node_name

    self_signed = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    self_signed.check_hostname, self_signed.verify_mode = False, ssl.CERT_NONE
    async with aiohttp.ClientSession(f"https://127.0.0.1:{port}") as session:
        for path, status in {"/livez": 200, "/readyz": 200, "/metrics": 403}.items():
            async with session.get(path, ssl=self_signed) as reply:
                assert (path, reply.status) == (path, status)

    async def holder():
        path = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler"
        return json.loads(await client.request("GET", path))["spec"].get("holderIdentity")

    assert await holder()
    assert process.terminate() == 0
    assert not await holder()
    assert process.output().count("--profiling is ignored") == 1
    assert "forbidden" not in process.output().lower()


async def test_a_policy_from_a_config_map(sandbox, client, namespace, live, start):
    flags = [
        f"--kubeconfig={sandbox.kubeconfig}",
        "--policy-configmap=policy",
        f"--policy-configmap-namespace={namespace}",
        "--scheduler-name=moorage",
        "--leader-elect=false",
        "--secure-port=0",
    ]
    early = start(*flags)
    await eventually(lambda: early.returncode, 60)
    assert f"ConfigMap {namespace}/policy does not exist" in early.output()
    assert "Traceback" not in early.output()

    rules = policy([custom("labelsPresence", labels=["rack"], presence=True)])
    held = {"metadata": {"name": "policy"}, "data": {"policy.cfg": json.dumps(rules)}}
    await client.create(CONFIG_MAP, held, namespace)
    await live.create(node("rackless"), pod("p"))
    start(*flags)
    await live.refusal("p", "1 node(s) didn't have the requested labels")
    await live.create(node("racked", labels={"rack": "1"}))
    assert await live.node_of("p") == "racked"
