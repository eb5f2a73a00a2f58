"""The queues of `scheduler.queues` on a real API server."""

import asyncio
import json
import time

import pytest
from structlog.testing import capture_logs
from typer.testing import CliRunner

from moorage.api.config_map import CONFIG_MAP
from moorage.api.node import NAMESPACE, NODE
from moorage.app import build
from moorage.cli import app
from moorage.config.load import parse_configuration
from moorage.doctor.account import Account
from moorage.kube.errors import Forbidden
from moorage.permissions import required_permissions
from moorage.plugins.queues.ledger import QueueLedger
from moorage.plugins.queues.stored_use import StoredUse
from moorage.sandbox.clients import connect
from moorage.scheduler.use_keeper import UseKeeper
from tests.support.accounts import apply_rbac
from tests.support.builders import GPU, node, pod
from tests.support.live import running
from tests.support.permissions import grant_required, record_requests
from tests.support.waiting import eventually

NAME, LABEL = "moorage-queue-usage", "moorage.queue/name"
WEEK_OF_A_GPU = 604_800


class Teams:
    """Two queues in the test's namespace, which also has their ConfigMap."""

    def __init__(self, live):
        self.live, self.client, self.namespace = live, live.client, live.namespace
        self.queues = [{"name": name, "namespaces": [live.namespace]} for name in "ab"]
        self.top = {"leaderElection": {"enabled": False, "leaseNamespace": live.namespace}}
        head = {"apiVersion": "moorage/v1", "kind": "Configuration"}
        self.document = head | self.top | {"scheduler": {"queues": self.queues}}

    def run(self, kubeconfig, **top):
        return running(kubeconfig, top=self.top | top, queues=self.queues)

    async def contend(self):
        """For one GPU. With no history, a would get it."""
        pods = (asking(name, labels={LABEL: name}) for name in "ab")
        await self.live.create(node("n", more={GPU: "1"}), *pods)

    async def store(self, text):
        body = {"metadata": {"name": NAME}, "data": {"usage.json": text}}
        await self.client.create(CONFIG_MAP, body, self.namespace)

    async def stored(self):
        return (await self.client.get(CONFIG_MAP, NAME, self.namespace)).data["usage.json"]


@pytest.fixture
def teams(live):
    return Teams(live)


def asking(name, **fields):
    return pod(name, more={GPU: "1"}, schedulerName="moorage", **fields)


def history(**fields):
    return json.dumps(
        {"version": 1, "at": time.time(), "queues": {"a": {GPU: WEEK_OF_A_GPU}}} | fields
    )


def use_in(scheduler):
    return scheduler.engine.cluster.index(QueueLedger).to_store().queues


async def test_a_pod_with_no_queue_is_told_and_retried_when_its_namespace_joins_one(teams, sandbox):
    live, teams.queues = teams.live, [{"name": "a", "namespaceSelector": f"in={teams.namespace}"}]
    await live.create(node("n", more={GPU: "2"}), asking("p"), asking("q", labels={LABEL: "b"}))
    async with teams.run(sandbox.kubeconfig):
        condition = await live.refusal("p", "has no queue; ask your cluster's operator")
        assert condition.reason == "NoQueue"
        assert (await live.event("p", "FailedScheduling"))["note"] == condition.message
        joining = {"metadata": {"labels": {"in": live.namespace}}}
        await live.client.patch(NAMESPACE, live.namespace, joining)
        assert await live.node_of("p") == "n"
        assert (await live.refusal("q", "remove it, to use a")).reason == "NoQueue"


async def test_use_outlasts_a_leader_that_has_only_the_rights_that_it_needs(teams, sandbox):
    user = f"leader-{teams.namespace}"
    await grant_required(teams.client, user, parse_configuration(teams.document, "test"))
    kubeconfig = sandbox.kubeconfig_for(user)
    await teams.live.create(node("other", more={GPU: "1000"}))
    await teams.live.create(pod("hog", more={GPU: "1000"}, labels={LABEL: "a"}, nodeName="other"))
    async with teams.run(kubeconfig) as scheduler:
        await eventually(lambda: GPU in use_in(scheduler).get("a", {}))
    assert json.loads(await teams.stored())["queues"]["a"][GPU] > 0
    await teams.live.remove("hog")
    await teams.client.delete(NODE, "other")
    await teams.contend()
    async with teams.run(kubeconfig):
        assert await teams.live.node_of("b") == "n"
    async with connect(kubeconfig) as own:
        with pytest.raises(Forbidden):
            await own.create(CONFIG_MAP, {"metadata": {"name": "another"}}, teams.namespace)


@pytest.mark.parametrize(
    ("text", "why"),
    [("{", "damaged"), (history(at=-1), "damaged"), (history(version=2), "has version 2")],
    ids=["cut short", "out of range", "newer"],
)
async def test_what_cannot_be_read_is_left_alone(teams, sandbox, text, why):
    await teams.store(text)
    await teams.contend()
    with capture_logs() as logged:
        async with teams.run(sandbox.kubeconfig):
            assert await teams.live.node_of("a") == "n"
    [said] = (line["err"] for line in logged if "only in memory" in line["event"])
    assert why in said
    assert await teams.stored() == text


async def test_use_that_outgrows_the_config_map_leaves_it_as_it_was(teams, sandbox):
    await teams.store(text := history())
    with capture_logs() as logged:
        async with teams.run(sandbox.kubeconfig) as scheduler:
            many = {f"{n:063}": {GPU: 100.0} for n in range(13_000)}
            scheduler.engine.cluster.index(QueueLedger).restore(StoredUse(1, time.time(), many))
    assert [line for line in logged if "1048576" in line.get("err", "")]
    assert await teams.stored() == text


async def test_without_the_right_it_schedules_and_takes_the_history_up_later(
    teams, sandbox, monkeypatch
):
    monkeypatch.setattr(UseKeeper, "pause", 0.05)
    user, without = f"leader-{teams.namespace}", teams.document | {"scheduler": {}}
    await grant_required(teams.client, user, parse_configuration(without, "test"))
    await teams.store(text := history())
    await teams.contend()
    async with teams.run(sandbox.kubeconfig_for(user)):
        assert await teams.live.node_of("a") == "n"
        needed = required_permissions(parse_configuration(teams.document, "test"))
        rights = Account(user).grant([each for each in needed if each.name == NAME])
        await apply_rbac(teams.client, rights)

        async def written():
            return await teams.stored() != text

        await eventually(written)
    kept = json.loads(await teams.stored())["queues"]["a"][GPU]
    assert kept == pytest.approx(WEEK_OF_A_GPU, rel=0.001)


async def test_a_shadow_reads_and_never_writes(teams, sandbox, monkeypatch):
    await teams.store(text := history())
    restored = []
    monkeypatch.setattr(QueueLedger, "restore", lambda _, stored: restored.append(stored.queues))
    more = {"shadow": {"enabled": True}, "client": {"kubeconfig": str(sandbox.kubeconfig)}}
    manager = build(parse_configuration(teams.document | more, "test"))
    requests, task = record_requests(manager.client), asyncio.create_task(manager.run())
    await eventually(manager.leading.is_set)
    manager.stop()
    await task
    assert restored == [{"a": {GPU: WEEK_OF_A_GPU}}]
    assert {each.split()[0] for each in requests if "configmaps" in each} == {"get"}
    assert await teams.stored() == text


async def test_a_snapshot_is_simulated_in_the_clusters_order(teams, sandbox, tmp_path):
    await teams.store(history())
    await teams.contend()
    config, snapshot = tmp_path / "moorage.json", str(tmp_path / "snapshot.json")
    config.write_text(json.dumps(teams.document))

    async def run(*command):
        done = await asyncio.to_thread(CliRunner().invoke, app, [*command, f"--config={config}"])
        return done.stdout

    await run("snapshot", snapshot, f"--kubeconfig={sandbox.kubeconfig}")
    outcome = json.loads(await run("simulate", snapshot, "--output=json"))
    assert outcome["placements"] == {f"{teams.namespace}/b": "n"}
