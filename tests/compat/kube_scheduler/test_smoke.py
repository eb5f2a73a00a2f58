"""The command under the stock role, on the oldest and the newest API server that it supports."""

import json
import uuid

import pytest

from moorage.api.node import NAMESPACE
from moorage.api.storage import CLAIM, PERSISTENT_VOLUME, STORAGE_CLASS
from tests.support import storage
from tests.support.builders import node, pod
from tests.support.cluster import connect
from tests.support.live import Live
from tests.support.proxy import FaultProxy
from tests.support.schedulers import Schedulers, exit_status
from tests.support.waiting import eventually

OURS = {"schedulerName": "default-scheduler"}
LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler"


@pytest.mark.timeout(300)
@pytest.mark.parametrize("version", ["1.29", "1.34.3"])
async def test_a_day_in_the_life(fresh_sandbox, version):
    sandbox = fresh_sandbox(version, controller_manager=True)
    async with connect(sandbox.kubeconfig) as client:
        live = Live(client, f"test-{uuid.uuid4().hex[:12]}")
        await client.create(NAMESPACE, {"metadata": {"name": live.namespace}})
        await live.create(node("a"), node("b", "1"))
        with FaultProxy(sandbox, "system:kube-scheduler") as proxy, Schedulers(sandbox) as run:
            leader = run.kube_scheduler("moorage", proxy.kubeconfig)
            first_holder = await eventually(lambda: holder(client), 120)
            standby = run.kube_scheduler("moorage", proxy.kubeconfig)

            await binds_and_refuses(live)
            await binds_a_delayed_volume(live)
            await preempts_a_foreign_pod(live)
            # The pod was woken by all of the above, and its reasons never changed.
            assert len(proxy.seen("PATCH", "/pods/homeless/status")) == 1
            assert len(proxy.seen("POST", "/pods/fits/binding")) == 1
            lacks_devices = "does not serve kind=resourceslices" in leader.output()
            assert lacks_devices == (version == "1.29")

            assert await holder(client) == first_holder
            leader.terminate()
            assert await exit_status(leader) == 0
            await live.create(pod("later", **OURS))
            await eventually(lambda: is_bound(live, "later"), 120)
            assert await holder(client) not in (None, first_holder)
            for output in (leader.output(), standby.output()):
                assert "Traceback" not in output
                # The stock role has volumeattachments only from 1.32.
                refused = [line for line in output.splitlines() if "forbidden" in line.lower()]
                assert all(version == "1.29" and "volumeattachments" in line for line in refused)


async def holder(client):
    leases = json.loads(await client.request("GET", LEASE.rpartition("/")[0]))["items"]
    ours = [lease for lease in leases if lease["metadata"]["name"] == "kube-scheduler"]
    return (ours[0]["spec"].get("holderIdentity") or None) if ours else None


async def is_bound(live, name):
    return (await live.pod(name)).spec.node_name


async def binds_and_refuses(live):
    await live.create(pod("fits", "2", **OURS), pod("homeless", nodeSelector={"no": "pe"}, **OURS))
    assert await live.node_of("fits") == "a"
    assert (await live.event("fits", "Scheduled"))["note"].endswith("/fits to a")
    condition = await live.refusal("homeless", "2 node(s) didn't match Pod's node affinity")
    assert condition.reason == "Unschedulable"
    assert (await live.event("homeless", "FailedScheduling"))["note"] == condition.message


async def binds_a_delayed_volume(live):
    client, namespace = live.client, live.namespace
    await client.create(STORAGE_CLASS, storage.storage_class("local", storage.NO_PROVISIONER))
    await client.create(PERSISTENT_VOLUME, storage.volume("disk", "local", at=storage.on("b")))
    claim = storage.claim("data", "local", metadata={"namespace": namespace})
    await client.create(CLAIM, claim, namespace)
    user = storage.user("database", "data")
    user["spec"] |= OURS
    await live.create(user)
    assert await live.node_of("database") == "b"
    assert (await client.get(CLAIM, "data", namespace)).spec.volume_name == "disk"


async def preempts_a_foreign_pod(live):
    await live.remove("fits")
    await live.create(pod("foreign", "4", nodeName="a", schedulerName="another"))
    await live.create(pod("urgent", "4", priorityClassName="system-cluster-critical", **OURS))
    await live.event("foreign", "Preempted")
    victim = await live.pod("foreign")
    assert victim.metadata.deletion_timestamp
    assert victim.status.condition("DisruptionTarget").reason == "PreemptionByScheduler"
    assert (await live.pod("urgent")).status.nominated_node_name == "a"
    await live.remove("foreign")
    assert await live.node_of("urgent") == "a"
