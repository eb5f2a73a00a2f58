import pytest

from moorage.api.disruption import DISRUPTION_BUDGET
from moorage.api.katalyst.tide import GROUP, NODE_POOL, NODE_TYPE, RESERVE
from moorage.api.katalyst.tide import TIDE_NODE_POOL as POOL
from moorage.api.node import NODE
from moorage.api.pod import POD, UNFINISHED
from moorage.controllers.katalyst.tide.controller import Tide
from moorage.controllers.katalyst.tide.evictions import Evictions
from moorage.controllers.katalyst.tide.moves import decide
from moorage.kube import pages
from tests.controllers.katalyst.nodes import expect, read, set_metadata
from tests.controllers.katalyst.stock_role import STOCK_ROLES
from tests.controllers.katalyst.tide_world import (
    OFFLINE_TAINT,
    ONLINE_TAINT,
    REFUSED,
    batch,
    budget,
    members,
    pool,
    service,
)
from tests.controllers.outages import as_if_lists_were_long, refuse_reads
from tests.support.cluster import create_all
from tests.support.controllers import RBAC, Place, grant, through
from tests.support.managers import idle, readiness, writes
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def _short_delays(monkeypatch):
    monkeypatch.setattr(Tide, "delay", 0.01)
    monkeypatch.setattr(Tide, "lull", 0.02)
    monkeypatch.setattr(Evictions, "settle_seconds", 0.02)


@pytest.fixture
def decisions(monkeypatch):
    """Gains an entry for each pass that gets as far as weighing moves."""
    made = []

    def noting(*arguments):
        made.append(decide(*arguments))
        return made[-1]

    monkeypatch.setattr(f"{Tide.__module__}.decide", noting)
    return made


def as_user(sandbox, name):
    return {"client": {"kubeconfig": str(sandbox.kubeconfig_for(name))}}


async def expect_sides(client, wanted):
    """A letter a node, by name: n online, f offline, capital if reserved, - for neither."""

    def letter(labels):
        side = {"online": "n", "offline": "f"}.get(labels.get(NODE_TYPE), "-")
        return side.upper() if labels.get(RESERVE) == "true" else side

    async def reached():
        assert "".join(letter(each.metadata.labels) for each in await client.list(NODE)) == wanted
        return True

    await eventually(reached)


async def expect_event(client, name, reason, text):
    uid = (await client.get(POOL, name)).metadata.uid

    async def recorded():
        events = await Place(client, "default").events("Normal" if "Node" in reason else "Warning")
        ours = [e for e in events if (e["involvedObject"].get("uid"), e["reason"]) == (uid, reason)]
        return any(text in event["message"] for event in ours)

    await eventually(recorded)


async def test_the_worked_example(either_crds, katalyst, client, namespace, decisions):
    await create_all(client, NODE, members(6))
    await client.create(POOL, pool("10%", "25%"))
    async with katalyst("tide"):
        await expect_sides(client, "NfffnF")
        status = {
            "reserveNodes": {"onlineNodes": ["p0"], "offlineNodes": ["p5"]},
            "tideNodes": {"nodes": ["p4", "p3", "p2", "p1"]},
        }
        await expect(client, POOL, "p", "status", status)
        lent = await client.get(NODE, "p1")
        ours = {key: value for key, value in lent.metadata.labels.items() if GROUP in key}
        assert ours == {
            NODE_POOL: "p",
            NODE_TYPE: "offline",
            RESERVE: "false",
            f"{GROUP}/tide": "true",
        }
        assert [taint.key for taint in lent.spec.taints] == [OFFLINE_TAINT]

    # moorage's own scheduler refuses the pod, and then binds it.
    full = [service(name, "4", name, namespace=namespace) for name in ("p0", "p4")]
    await create_all(client, POD, full)
    async with katalyst("tide", top={"scheduler": {}}):
        await client.create(POD, service("waiting", "1", namespace=namespace), namespace)

        async def bound():
            return (await client.get(POD, "waiting", namespace)).spec.node_name

        assert await eventually(bound) == "p1"
        await expect_event(client, "p", "NodeTakenBack", f"pod {namespace}/waiting fits nowhere")
    taints = [{"key": ONLINE_TAINT, "value": "true", "effect": "NoExecute"}]
    await expect(client, NODE, "p1", "spec.taints", taints)

    # A new process writes nothing, and knows that the node has only just come back.
    await client.delete(POD, "waiting", namespace, grace_seconds=0)
    decisions.clear()
    async with katalyst("tide") as manager:
        await eventually(lambda: decisions)
        await idle(manager)
        assert writes(manager) == 0
        await expect_sides(client, "NnffnF")
        await client.delete(POOL, "p")
        await expect(client, POOL, "p", "metadata", None)
    for each in await client.list(NODE):
        assert GROUP not in repr(each)
        assert each.metadata.annotations == {}


async def test_a_budget_holds_a_node_until_it_allows_the_eviction(
    crds, katalyst, client, namespace
):
    kept = {"key": "own", "effect": "PreferNoSchedule", "timeAdded": "2020-01-01T00:00:00Z"}
    await create_all(client, NODE, members(2, taints=[kept]))
    await client.create(POOL, pool())
    await client.create(DISRUPTION_BUDGET, budget("offline", 0, namespace), namespace)
    async with katalyst(tide={"minOnlineTime": "100ms"}):
        await expect_sides(client, "fn")
        pods = [batch("job", "4", "p0"), service("full", "4", "p1"), service("waiting", "1")]
        await Place(client, namespace).create(*pods)
        await client.patch(POD, "waiting", {"status": REFUSED}, namespace, subresource="status")
        await expect_event(client, "p", "HeldByBudget", "Services need a node back")
        await expect_sides(client, "fn")
        allowed = {"status": {"disruptionsAllowed": 1}}
        await client.patch(DISRUPTION_BUDGET, "offline", allowed, namespace, subresource="status")
        await expect_sides(client, "nn")
        await Place(client, namespace).remove("job", "waiting")
        await expect_sides(client, "fn")
    assert (await read(client, NODE, "p0"))["spec"]["taints"][0] == kept


async def test_a_bad_pool_stops_no_other_and_a_leaver_is_released(crds, katalyst, client):
    await create_all(client, NODE, [*members(3), *members(1, "q")])
    await create_all(client, POOL, [pool(1), pool("ten", name="q")])
    async with katalyst("tide"):
        await expect_sides(client, "Nfn-")
        await expect_event(client, "q", "InvalidPool", "spec.nodeConfigs.reserve.online")
        await set_metadata(client, NODE, "p0", labels={"pool": None})
        await expect_sides(client, "-fN-")
        await expect(client, POOL, "p", "status.reserveNodes.onlineNodes", ["p2"])
        await client.patch(POOL, "p", {"spec": {"nodeConfigs": {"reserve": {"online": "all"}}}})
        await client.delete(POOL, "p")
        await expect_sides(client, "----")


async def test_a_node_that_refuses_writes_stops_and_misleads_nothing(
    crds, katalyst, client, sandbox, namespace, decisions
):
    await create_all(client, NODE, members(4))
    await client.create(POOL, pool())
    async with katalyst("tide"):
        await expect_sides(client, "fffn")
    await grant(client, namespace, [("*", "*", "get list watch"), (GROUP, "*", "patch")])
    rule = {"apiGroups": [""], "resources": ["nodes"], "verbs": ["patch"]}
    allow = [{"op": "add", "path": "/rules/-", "value": rule | {"resourceNames": ["p0", "p1"]}}]
    path = f"{RBAC}/clusterroles/{namespace}"
    await client.request("PATCH", path, allow, content_type="application/json-patch+json")
    await client.patch(POOL, "p", {"spec": pool(1, 1)["spec"]})
    decisions.clear()
    async with katalyst("tide", top=as_user(sandbox, namespace)):
        await eventually(lambda: decisions)
        assert decisions[0].move is None  # p3 is to be reserved, so no lent node need come back
        await expect_sides(client, "Fffn")


async def test_a_dry_run_changes_nothing(crds, katalyst, client, decisions):
    await create_all(client, NODE, members(3))
    await client.create(POOL, pool(1))
    async with katalyst("tide", top={"dryRun": True}) as manager:
        await eventually(lambda: decisions)
        await idle(manager)
        assert writes(manager) == 0
    await expect_sides(client, "---")


async def test_nodes_are_lent_and_taken_back_under_the_stock_role(
    crds, katalyst, client, sandbox, namespace
):
    await grant(client, namespace, STOCK_ROLES["0.5.0"])
    place = Place(client, namespace)
    await create_all(client, NODE, members(3))
    disk = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    await place.create(service("db", "1", "p0", volumes=disk), service("web", "2", "p1"))
    await place.create(service("api", "3", "p2"))
    await client.create(POOL, pool())
    async with katalyst("tide", top=as_user(sandbox, namespace)) as manager:
        await expect_sides(client, "nfn")  # p0 is the emptiest, but its pod needs forbidden kinds
        await place.remove("web")
        await place.create(batch("job", "4", "p1"), service("waiting", "4"))
        await client.patch(POD, "waiting", {"status": REFUSED}, namespace, subresource="status")
        await expect_sides(client, "nnn")
        await expect_event(client, "p", "NodeTakenBack", "pods to evict: 1")
        status, text = readiness(manager)
        assert status == 200
        assert "poddisruptionbudgets.policy (its moves ignore them)" in text


async def test_no_node_is_lent_while_the_watch_of_budgets_fails(
    crds, katalyst, client, proxy, decisions
):
    rule = proxy.answer("GET", "/poddisruptionbudgets$", 503, times=None)
    await create_all(client, NODE, members(2))
    await client.create(POOL, pool())
    async with katalyst("tide", top=through(proxy)):
        await eventually(lambda: rule.hits and len(decisions) > 2)
        await expect_sides(client, "nn")
        rule.remove()
        await expect_sides(client, "fn")


async def test_no_node_moves_while_the_pods_are_not_being_followed(
    crds, katalyst, client, namespace, proxy, monkeypatch
):
    as_if_lists_were_long(monkeypatch)
    await create_all(client, NODE, members(2))
    async with katalyst("tide", top=through(proxy)) as manager:
        rules = await refuse_reads(proxy, POD, 503)
        await eventually(lambda: manager.informers.of(POD, UNFINISHED).last_error)
        await client.create(POD, service("unseen", "4", "p0", namespace=namespace), namespace)
        await client.create(POOL, pool())
        await expect(client, POOL, "p", "status.tideNodes.nodes", ["p1", "p0"])
        await expect_sides(client, "nn")
        assert "where a pod fits" in readiness(manager)[1]
        for rule in rules:
            rule.remove()
        await expect_sides(client, "nf")


@pytest.mark.parametrize("refusal", ["of later pages", "of the role"])
async def test_a_kind_that_no_pod_depends_on_holds_nothing_up(
    crds, katalyst, client, proxy, monkeypatch, refusal
):
    if refusal == "of later pages":
        monkeypatch.setattr(pages, "PAGE_SIZE", 2)
        rule = proxy.answer("GET", "/namespaces$", 500, times=None)
        rule.applies = lambda request: "continue" in request.query
    else:
        rule = proxy.answer("GET", "/(namespaces|services|csinodes)$", 403, times=None)
    async with katalyst("tide", top=through(proxy)) as manager:
        await eventually(lambda: rule.hits)
        await create_all(client, NODE, members(2))
        await client.create(POOL, pool())
        await expect_sides(client, "fn")
        assert "where a pod fits" in readiness(manager)[1]
