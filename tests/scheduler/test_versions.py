"""A real API server, behind a proxy that gives it another version."""

import asyncio

import pytest
from structlog.testing import capture_logs

from moorage.api.pod import POD
from moorage.api.priority_class import PRIORITY_CLASS
from moorage.api.versions import V1_34, V1_35, V1_36, V1_37, Features
from moorage.config.model import SchedulerSettings
from moorage.errors import UserError
from moorage.runtime import server_version
from moorage.sandbox.clients import connect
from moorage.snapshot.take import take_snapshot
from tests.support.builders import node, pod
from tests.support.live import Live, running
from tests.support.resizes import RESIZE_GATE, resize_status
from tests.support.waiting import eventually

EMULATING = {"gitVersion": "v1.37.1-gke.2", "emulationMajor": "1", "emulationMinor": "35"}


@pytest.mark.parametrize(
    ("reply", "top", "rules", "warned"),
    [
        (None, {}, V1_34, 0),
        ({"gitVersion": "v1.29.3"}, {}, V1_34, 0),
        ({"gitVersion": "v1.36.1+k3s1"}, {}, V1_36, 0),
        (EMULATING, {}, V1_35, 0),
        ({"gitVersion": "v1.39.0"}, {}, V1_37, 1),
        ({"gitVersion": "v0.0.0-master+$Format:%H$"}, {}, V1_37, 1),
        ({"gitVersion": "v1.39.0"}, {"emulatedVersion": "1.36"}, V1_36, 0),
    ],
)
async def test_the_rules_are_the_servers(proxy, reply, top, rules, warned):
    if reply:
        proxy.reply("GET", "^/version", reply)
    with capture_logs() as logs:
        async with running(proxy.kubeconfig, top=top) as scheduler:
            assert scheduler.engine.cluster.features == Features.of(rules)
    assert sum("the rules of 1.37 are used" in line["event"] for line in logs) == warned


async def test_only_an_upgrade_that_lasts_and_changes_the_rules_stops_it(proxy, monkeypatch):
    monkeypatch.setattr(server_version, "POLL_SECONDS", 0.01)

    class Mixed(dict):
        """Two servers behind one address."""

        def items(self):
            return [("gitVersion", f"v1.3{4 + len(proxy.seen(path='^/version')) % 2}.0")]

    async def asked_often():
        before = len(proxy.seen(path="^/version"))
        await eventually(lambda: len(proxy.seen(path="^/version")) > before + 10)

    async def upgrade():
        async with running(proxy.kubeconfig) as scheduler:
            for reply in ({"gitVersion": "v1.34.9"}, Mixed(gitVersion="")):
                rule = proxy.reply("GET", "^/version", reply)
                await asked_often()
                rule.remove()
            proxy.answer("GET", "^/version", 503, times=6)
            await asked_often()
            proxy.reply("GET", "^/version", {"gitVersion": "v1.35.0"})
            await asyncio.wait_for(scheduler.manager._stopping.wait(), 30)

    with pytest.raises(UserError, match=r"rules of Kubernetes 1\.35 in place of those of 1\.34"):
        await upgrade()


async def test_a_snapshot_keeps_the_version_that_the_server_emulates(proxy):
    proxy.reply("GET", "^/version", EMULATING)
    async with connect(proxy.kubeconfig) as client:
        snapshot = await take_snapshot(client, SchedulerSettings())
    assert (snapshot.kubernetes, snapshot.emulated_version) == ("v1.37.1-gke.2", "1.35")


async def test_a_deferred_resize_preempts(proxy, client, namespace, clean_cluster):
    live, name = Live(client, namespace), f"high-{namespace}"
    await client.create(PRIORITY_CLASS, {"metadata": {"name": name}, "value": 10})
    grows = pod("grows", "3", nodeName="a", priorityClassName=name)
    await live.create(node("a"), pod("low", "2", nodeName="a"), grows)
    await client.delete(PRIORITY_CLASS, name)
    async with running(proxy.kubeconfig, top={"featureGates": RESIZE_GATE}):
        await client.patch(
            POD, "grows", {"status": resize_status("1")}, namespace, subresource="status"
        )
        assert "on node a" in (await live.event("low", "Preempted"))["note"]
    victim = await live.pod("low")
    assert victim.metadata.deletion_timestamp
    assert victim.status.condition("DisruptionTarget").reason == "PreemptionByScheduler"
    assert not proxy.seen(path="/pods/grows")
