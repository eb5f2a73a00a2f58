import asyncio
import copy

import pytest

from moorage.api.decode import convert
from moorage.api.disruption import DISRUPTION_BUDGET
from moorage.api.katalyst.nodes import CNR
from moorage.api.katalyst.qos import QOS_LEVEL
from moorage.api.node import NODE
from moorage.api.pod import POD, UNFINISHED, Pod
from moorage.controllers.katalyst.lifecycle.agent_health import AgentHealth
from moorage.controllers.katalyst.lifecycle.agents import Agents, must_pause
from moorage.controllers.katalyst.lifecycle.marks import new_condition
from moorage.controllers.katalyst.lifecycle.settings import AgentHealthSettings
from moorage.controllers.katalyst.lifecycle.turns import Turns
from moorage.crds import crd_manifests
from tests.controllers.katalyst.nodes import (
    add_node,
    add_pod,
    create,
    expect,
    set_metadata,
    set_status,
)
from tests.controllers.outages import refuse_reads
from tests.support.builders import container, node, pod
from tests.support.controllers import through
from tests.support.crds import use_crds
from tests.support.live import Live
from tests.support.managers import idle, samples, total, writes
from tests.support.waiting import eventually

AGENT = {"app": "katalyst-agent"}
RECLAIMED = {QOS_LEVEL: "reclaimed_cores"}
OLD_TAINT = {"key": "node.kubernetes.io/unschedulable", "effect": "NoScheduleForReclaimedTasks"}
TAINT = OLD_TAINT | {"effect": "NoSchedule", "qosLevel": "reclaimed_cores"}
QUICK = {
    "enabled": True,
    "checkPeriod": "20ms",
    "unhealthyPeriod": "40ms",
    "taintQps": 50,
    "evictQps": 50,
}


def statuses(**ready):
    rest = {"image": "app:1", "imageID": "", "restartCount": 0}
    return [{"name": name, "ready": value, **rest} for name, value in ready.items()]


def agent_pod(labels=AGENT, condition="True", **ready):
    manifest = pod("p", labels=labels, containers=[container("a"), container("b")])
    conditions = [{"type": "Ready", "status": condition}]
    status = {"containerStatuses": statuses(**ready), "conditions": conditions}
    return convert(manifest | {"status": status}, Pod)


@pytest.mark.parametrize(
    ("pods", "state"),
    [
        ([], "NotFound"),
        ([agent_pod({}, a=True, b=True)], "NotFound"),
        ([agent_pod()], "NotReady"),
        ([agent_pod(a=True, b=False)], "NotReady"),
        ([agent_pod(condition="False", a=True, b=True)], "NotReady"),
        ([agent_pod(), agent_pod(a=True, b=True)], None),
    ],
)
def test_an_agents_state(pods, state):
    assert Agents(AgentHealthSettings()).down(pods).get("katalyst-agent") == state


def test_each_agent_has_its_period_and_a_change_of_state_restarts_it():
    settings = AgentHealthSettings(agents={"a": "a", "b": "b"}, agent_periods={"b": "1m"})
    agents = Agents(settings)
    nodes = {"n1": {"a": "NotFound"}, "n2": {"b": "NotFound"}, "n3": {}}
    assert [agents.overdue(nodes, now) for now in (0, 60, 61)] == [set(), set(), {"n2"}]
    nodes["n2"] = {"b": "NotReady"}
    assert [agents.overdue(nodes, now) for now in (600, 601)] == [set(), {"n1"}]
    assert [agents.overdue(each, 700) for each in ({}, nodes)] == [set(), set()]


@pytest.mark.parametrize(
    ("unhealthy", "nodes", "paused"),
    [(0, 0, False), (2, 2, False), (3, 15, False), (3, 14, True), (21, 100, True)],
)
def test_the_brake(unhealthy, nodes, paused):
    assert must_pause(unhealthy, nodes, 0.2) is paused


def test_turns_come_at_the_rate_in_the_order_asked():
    now = 0
    turns = Turns(0.1, lambda: now)
    assert [turns.wait(key) for key in "abcb"] == [0, 10, 20, 10]
    now = 10
    assert [turns.wait(key) for key in "abc"] == [20, 0, 10]
    now = 500
    for key in "ac":
        turns.leave(key)
    assert [turns.wait(key) for key in "ca"] == [0, 10]


def test_a_condition_names_at_most_ten_pods():
    message = new_condition({"a": "NotReady"}, "Evicting", list("abcdefghijkl")).message
    assert message == "a is NotReady. Evicting a, b, c, d, e, f, g, h, i, j and 2 more."


class Fleet:
    """Five nodes. n1 holds the pods `batch`, which is reclaimed, and `web`."""

    def __init__(self, client, namespace):
        self.client, self.namespace = client, namespace

    async def build(self, *without_agent):
        names = [f"n{number}" for number in range(1, 6)]
        await asyncio.gather(
            *(add_node(self.client, name, labels={"name": name}) for name in names),
            *(self.start_agent(name) for name in names if name not in without_agent),
            add_pod(self.client, self.namespace, "batch", "n1", annotations=RECLAIMED),
            add_pod(self.client, self.namespace, "web", "n1"),
        )

    async def start_agent(self, name):
        await add_pod(self.client, self.namespace, f"agent-{name}", name, labels=AGENT)
        await self.set_status(f"agent-{name}", containerStatuses=statuses(main=True))

    async def set_status(self, name, **status):
        await self.client.patch(POD, name, {"status": status}, self.namespace, subresource="status")

    async def evicted(self):
        pods = await self.client.list(POD, self.namespace)
        return [each.metadata.name for each in pods if each.metadata.deletion_timestamp]

    async def expect_n1(self, reason, ending, *others):
        message = f"katalyst-agent is NotFound. {ending}".replace("NS", self.namespace)
        ours = {"type": "AgentsHealthy", "status": "False", "reason": reason, "message": message}
        await expect(self.client, CNR, "n1", "status.conditions", [*others, ours])

    async def tainted(self):
        return [each.key for each in await self.client.list(CNR) if each.spec.taints]


@pytest.fixture
def fleet(client, namespace):
    return Fleet(client, namespace)


async def test_the_worked_example(either_crds, client, katalyst, fleet):
    await fleet.build("n1")
    await add_pod(client, fleet.namespace, "elsewhere", "n2", annotations=RECLAIMED)
    taint = {"key": "theirs", "value": "v", "effect": TAINT["effect"]}
    condition = {"type": "Theirs", "status": "True", "lastHeartbeatTime": "2024-01-01T00:00:00Z"}
    await create(client, CNR, "n1", spec={"taints": [taint]})
    await set_status(client, "n1", conditions=[condition])
    async with katalyst(lifecycle={"agentHealth": QUICK | {"evict": True}}) as manager:
        await fleet.expect_n1(
            "NoReclaimedPods", "No reclaimed_cores pod is left to evict.", condition
        )
        await expect(
            client, CNR, "n1", "spec.taints", [taint, TAINT if either_crds == "own" else OLD_TAINT]
        )
        assert (await fleet.evicted(), await fleet.tainted()) == (["batch"], ["n1"])
        assert total(manager, "agent_ready_total", agentName="katalyst-agent") == 4
        assert total(manager, "agent_not_found_total") == 1
        assert total(manager, "agent_deployed_node_total") == 5
        assert total(manager, "agent_ready_rate", agentName="katalyst-agent") == 0.8
        assert total(manager, "agent_not_found", nodeName="n1") == 1
        assert total(manager, "health_state", status="Normal", threshold="0.2") == 2
        assert total(manager, "evicted_reclaimed_pod_count", status="success", name="n1") >= 1
        await fleet.start_agent("n1")
        await expect(client, CNR, "n1", "spec.taints", [taint])
        await expect(client, CNR, "n1", "status.conditions", [condition])
        assert not samples(manager, "agent_not_found")
        await idle(manager)  # a write is counted once its reply is read
        for metric in ("tainted_cnr_count", "untainted_cnr_count"):
            assert total(manager, metric, status="success", name="n1") == 1


@pytest.mark.usefixtures("crds")
@pytest.mark.parametrize("taint", [OLD_TAINT, TAINT], ids=["without levels", "levels required"])
async def test_the_taint_has_the_form_that_the_crd_takes(client, katalyst, fleet, taint):
    [manifest] = (m for m in crd_manifests(["katalyst"]) if m["metadata"]["name"] == repr(CNR))
    manifest = copy.deepcopy(manifest)
    spec = manifest["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    fields = {field: {"type": "string"} for field in taint}
    spec["properties"]["taints"]["items"] |= {"properties": fields, "required": list(taint)}
    await use_crds(client, [manifest], f"fields-{len(taint)}")
    await fleet.build("n1")
    theirs = taint | ({"qosLevel": "shared_cores"} if taint is TAINT else {"effect": "NoSchedule"})
    await create(client, CNR, "n1", spec={"taints": [theirs]})
    async with katalyst(lifecycle={"agentHealth": QUICK}):
        await expect(client, CNR, "n1", "spec.taints", [theirs, taint])
        await fleet.start_agent("n1")
        await expect(client, CNR, "n1", "spec.taints", [theirs])


async def looks(manager, count):
    """Wait until unhealthy nodes have been reconciled so many more times."""

    def done():
        return total(manager, "controller_runtime_reconcile_total", controller="agent-health")

    wanted = done() + count
    await eventually(lambda: done() >= wanted)


@pytest.mark.usefixtures("crds")
async def test_without_the_setting_it_says_what_it_would_evict_and_a_restart_changes_nothing(
    client, katalyst, fleet
):
    await fleet.build("n1")
    await add_pod(client, fleet.namespace, "alias", "n1", annotations={"tier": "spare"})
    qos = {"aliases": {"reclaimed_cores": {"tier": "spare"}}}
    async with katalyst(lifecycle={"agentHealth": QUICK, "qos": qos}):
        await fleet.expect_n1(
            "EvictionOff",
            "Would evict NS/alias, NS/batch; --healthz-evict or agentHealth.evict allows that.",
        )
        await expect(client, CNR, "n1", "spec.taints", [TAINT])
    patient = QUICK | {"unhealthyPeriod": "1h"}
    async with katalyst(lifecycle={"agentHealth": patient, "qos": qos}) as restarted:
        await looks(restarted, 3)
        assert writes(restarted) == 0
    assert (await fleet.evicted(), await fleet.tainted()) == ([], ["n1"])


@pytest.mark.usefixtures("crds")
async def test_a_wide_outage_pauses_both_actions_until_it_narrows(katalyst, fleet):
    await fleet.build("n1", "n2", "n3")
    async with katalyst(lifecycle={"agentHealth": QUICK | {"evict": True}}) as manager:
        await fleet.expect_n1("Paused", "Would evict NS/batch, but too many nodes are unhealthy.")
        await looks(manager, 6)
        assert (await fleet.evicted(), await fleet.tainted()) == ([], [])
        assert total(manager, "health_state", status="PartialDisruption") == 2
        await fleet.start_agent("n3")
        assert await eventually(fleet.evicted) == ["batch"]
        await eventually(lambda: total(manager, "tainted_cnr_count") == 2)
        assert await fleet.tainted() == ["n1", "n2"]


@pytest.mark.usefixtures("crds")
async def test_a_budget_spares_its_pod_alone(client, katalyst, fleet):
    await fleet.build("n1")
    labels, namespace = {"app": "kept"}, fleet.namespace
    await add_pod(client, namespace, "a-kept", "n1", annotations=RECLAIMED, labels=labels)
    await fleet.set_status(
        "a-kept", phase="Running", conditions=[{"type": "Ready", "status": "True"}]
    )
    spec = {"minAvailable": 1, "selector": {"matchLabels": labels}}
    await client.create(DISRUPTION_BUDGET, {"metadata": {"name": "b"}, "spec": spec}, namespace)
    status = {"status": {"observedGeneration": 1, "currentHealthy": 1, "desiredHealthy": 1}}
    await client.patch(DISRUPTION_BUDGET, "b", status, namespace, subresource="status")
    health = QUICK | {"evict": True}
    async with katalyst(lifecycle={"agentHealth": health}) as manager:
        await fleet.expect_n1("EvictionRefused", "Could not evict NS/a-kept; the log says why.")
        await looks(manager, 4)
        assert await fleet.evicted() == ["batch"]
        assert total(manager, "evicted_reclaimed_pod_count", status="failed") >= 1
        await client.delete(DISRUPTION_BUDGET, "b", namespace)
        await fleet.expect_n1("NoReclaimedPods", "No reclaimed_cores pod is left to evict.")
    assert await fleet.evicted() == ["a-kept", "batch"]


@pytest.mark.usefixtures("crds")
@pytest.mark.parametrize(
    ("brake", "tainted"),
    [({"taintQps": 0.001}, 1), ({"taintQps": 0}, 0), ({"taintThreshold": 0}, 0)],
)
async def test_only_a_tainted_nodes_pods_are_evicted(client, katalyst, fleet, brake, tainted):
    names = ("n2", "n3", "n4")
    await fleet.build(*names)
    for name in names:
        await add_pod(client, fleet.namespace, name, name, annotations=RECLAIMED)

    async def reasons():
        found = [each.reason for cnr in await client.list(CNR) for each in cnr.status.conditions]
        assert sorted(found) == ["NoReclaimedPods"] * tainted + ["NotTainted"] * (3 - tainted)
        return True

    health = QUICK | {"evict": True, "taintThreshold": 1, "evictThreshold": 1} | brake
    async with katalyst(lifecycle={"agentHealth": health}):
        await eventually(reasons)
    assert await fleet.evicted() == await fleet.tainted()


@pytest.mark.usefixtures("crds")
async def test_its_own_dry_run_only_counts_and_only_selected_nodes(client, katalyst, fleet):
    await fleet.build("n1", "n2", "n3", "n4")
    health = QUICK | {"evict": True, "dryRun": True, "nodeSelector": "name!=n2"}
    async with katalyst(lifecycle={"agentHealth": health | {"evictThreshold": 1}}) as manager:
        await eventually(lambda: total(manager, "health_state", status="PartialDisruption"))
        assert total(manager, "agent_not_found_total") == 3
        assert total(manager, "workqueue_adds_total", controller="agent-health") == 0
    assert await fleet.evicted() == []


@pytest.mark.usefixtures("crds")
async def test_a_node_that_leaves_the_selection_is_released_before_the_next_check(
    client, katalyst, fleet, monkeypatch
):
    monkeypatch.setattr(AgentHealth, "retry_seconds", 0.02)
    await fleet.build("n1", "n2", "n3", "n4", "n5")
    await set_metadata(client, NODE, "n3", labels={"skip": "yes"})  # while nothing ran
    await set_metadata(client, NODE, "n4", labels={"theirs": "yes"})
    await set_metadata(client, NODE, "n5", labels={"skip": "yes"})
    for name in ("n1", "n2", "n3", "n4"):
        await create(client, CNR, name, spec={"taints": [OLD_TAINT if name == "n3" else TAINT]})
        await set_status(client, name, conditions=[{"type": "AgentsHealthy", "status": "False"}])
    await create(client, CNR, "n5", spec={"taints": [TAINT]})  # no condition, so not moorage's
    health = QUICK | {"checkPeriod": "1h", "nodeSelector": "!skip", "evict": True}
    shard = {"labelSelector": "!theirs"}
    async with katalyst(lifecycle={"agentHealth": health}, controllers=shard):
        await fleet.expect_n1("NoReclaimedPods", "No reclaimed_cores pod is left to evict.")
        await set_metadata(client, NODE, "n1", labels={"skip": "yes"})
        await set_metadata(client, NODE, "n2", labels={"theirs": "yes"})
        for name in ("n1", "n2", "n3"):
            await expect(client, CNR, name, "status.conditions", None)
    assert await fleet.tainted() == ["n4", "n5"]


@pytest.mark.usefixtures("crds")
async def test_nothing_is_done_while_the_pods_are_not_being_followed(
    client, katalyst, fleet, proxy
):
    await fleet.build("n1")
    health = QUICK | {"evict": True, "nodeSelector": "checked"}
    async with katalyst(lifecycle={"agentHealth": health}, top=through(proxy)) as manager:
        await refuse_reads(proxy, POD, 503)
        await eventually(lambda: manager.informers.of(POD, UNFINISHED).last_error)
        await fleet.start_agent("n1")
        await set_metadata(client, NODE, "n1", labels={"checked": "yes"})
        await looks(manager, 3)
    assert (await fleet.evicted(), await fleet.tainted()) == ([], [])


@pytest.mark.usefixtures("crds")
async def test_the_scheduler_beside_it_holds_reclaimed_pods_back_until_recovery(
    client, katalyst, fleet
):
    await add_node(client, "n1", status=node("n1")["status"])
    live, waiting = Live(client, fleet.namespace), pod("batch")
    waiting["metadata"]["annotations"] = RECLAIMED
    async with katalyst(lifecycle={"agentHealth": QUICK}, top={"scheduler": {}}) as manager:
        cnrs = manager.informers.of(CNR).store
        await eventually(lambda: "n1" in cnrs and cnrs["n1"].spec.taints)
        await live.create(waiting)
        await live.refusal("batch", "tainted against reclaimed_cores pods")
        await fleet.start_agent("n1")
        assert await live.node_of("batch") == "n1"
