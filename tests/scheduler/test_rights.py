"""The scheduler under a role that lacks something."""

import asyncio

import pytest

from moorage import app
from moorage.kube.reflector import Timing
from moorage.runtime import rights
from tests.support.builders import HOST, apart, node, pod, term
from tests.support.controllers import configuration
from tests.support.live import running
from tests.support.managers import readiness
from tests.support.roles import READ, grant_rules
from tests.support.waiting import eventually

LEAST = {READ: "pods nodes", "patch": "pods/status"}
BIND = {"create": "pods/binding"}
NO_QUOTAS = [{"plugins": {"CapacityScheduling": {"enabled": False}}}]  # their CRD may be installed


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr(rights, "_POLL_SECONDS", 0.05)
    monkeypatch.setattr(rights, "_NO_SECONDS", 0.05)
    monkeypatch.setattr("moorage.kube.informer.Informers.__init__.__kwdefaults__", {"timing": SOON})


SOON = Timing(first_backoff=0.05, longest_backoff=0.2, unserved_poll=0.5)


async def test_it_needs_only_pods_and_nodes_and_takes_up_a_later_right(sandbox, client, live):
    user = live.namespace
    await grant_rules(client, user, LEAST | BIND)
    choosy = apart(term(HOST, {"a": "b"}, namespaceSelector={"matchLabels": {"team": "a"}}))
    await live.create(node("n"), pod("plain"), pod("choosy", affinity=choosy))
    async with running(sandbox.kubeconfig_for(user), profiles=NO_QUOTAS) as scheduler:
        assert await live.node_of("plain") == "n"
        await live.refusal("choosy", "lacks the right to list and watch namespaces, which")
        await asyncio.wait_for(scheduler.manager.informers.catch_up(), 30)  # as a new leader does
        status, body = readiness(scheduler.manager)
        assert status == 200
        assert " namespaces, " in body

        await grant_rules(client, user, {"list watch": "namespaces"})
        assert await live.node_of("choosy") == "n"
        assert " namespaces, " not in readiness(scheduler.manager)[1]


async def test_it_is_not_ready_while_it_can_do_nothing(sandbox, client, live):
    user = live.namespace
    await grant_rules(client, user, {READ: "pods"})
    await live.create(node("n"), pod("p"))
    settings = configuration(
        client={"kubeconfig": str(sandbox.kubeconfig_for(user))},
        scheduler={"profiles": NO_QUOTAS},
        controllers={"run": []},
    )
    manager = app.build(settings)
    task = asyncio.create_task(manager.run())

    async def fails_for(what):
        line = f"[-]rights failed: it lacks the right to {what}\n"
        await eventually(lambda: line in readiness(manager)[1])
        assert readiness(manager)[0] == 500

    try:
        await fails_for("list and watch nodes and the right to create pods/binding")
        await grant_rules(client, user, LEAST)
        await fails_for("create pods/binding")
        await grant_rules(client, user, BIND, namespace=live.namespace)
        await eventually(lambda: readiness(manager)[0] == 200)
        assert await live.node_of("p") == "n"
    finally:
        manager.stop()
        await task


async def test_it_evicts_nothing_while_it_may_not_bind(sandbox, client, live):
    user = live.namespace
    await grant_rules(client, user, LEAST | {"list watch": "poddisruptionbudgets.policy"})
    await grant_rules(client, user, {"delete": "pods"})
    await live.create(node("n", "1"), pod("low", "1", nodeName="n", schedulerName="moorage"))
    async with running(sandbox.kubeconfig_for(user), profiles=NO_QUOTAS) as scheduler:
        await eventually(lambda: readiness(scheduler.manager)[0] == 500)
        await live.create(pod("urgent", "1", priorityClassName="system-node-critical"))
        await eventually(
            lambda: any(e.errors for e in scheduler.engine.state.queue.entries.values())
        )
        assert not (await live.pod("low")).metadata.deletion_timestamp

        async def evicted():
            return (await live.pod("low")).metadata.deletion_timestamp

        await grant_rules(client, user, BIND)
        await eventually(evicted)
