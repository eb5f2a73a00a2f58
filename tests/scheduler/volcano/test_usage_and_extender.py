"""Usage from a real Prometheus and extenders over real HTTP, beside a real API server."""

import asyncio
import time

import pytest
from aiohttp import web

from moorage.api.node import NODE
from moorage.api.pod import POD
from moorage.api.pod_group import VOLCANO_GROUP
from moorage.api.resource_quota import RESOURCE_QUOTA
from moorage.config.volcano import Conf
from moorage.files.strict import decode_settings
from moorage.plugins.volcano.framework.cycles import cycles_of
from moorage.plugins.volcano.nodes.node_usage import NodeUsage
from tests.support.builders import controlled, node, pod
from tests.support.live import Live, running
from tests.support.prometheus import prometheus_with_history
from tests.support.prometheus_history import counter, gauge
from tests.support.volcano import EVICTING, PLACING, conf, job, plugin
from tests.support.volcano_live import volcano_crds
from tests.support.waiting import eventually

PERIOD = 0.05


class Jobs(Live):
    async def submit(self, *args, **options):
        group, *pods = job(*args, namespace=self.namespace, **options)
        await self.client.create(VOLCANO_GROUP, group, self.namespace)
        await self.create(*pods)

    async def evicted(self, name):
        async def leaving():
            found = await self.pod(name)
            return found is None or found.metadata.deletion_timestamp

        await eventually(leaving)


@pytest.fixture
async def jobs(client, namespace):
    async with volcano_crds(client):
        yield Jobs(client, namespace)


def scheduling(sandbox, conf, **scheduler):
    volcano = {"conf": conf, "schedulePeriod": f"{PERIOD}s"}
    return running(sandbox.kubeconfig, volcano=volcano, **scheduler)


def extender(served, **arguments):
    verbs = {key: value for key, value in served.items() if key.endswith("Verb")}
    given = {"urlPrefix": served["urlPrefix"], "httpTimeout": "30s"} | verbs | arguments
    return plugin("extender", {f"extender.{key}": value for key, value in given.items()})


def sent(calls, verb):
    return [body for name, body in calls if name == verb]


def empty(_):
    return web.Response()


def exporter(name, busy, memory, hours=0.3):
    cores = ({"instance": name, "mode": "idle", "cpu": cpu} for cpu in "01")
    idle = (lambda age: 1 - busy(age)) if callable(busy) else 1 - busy
    return [
        *(counter("node_cpu_seconds_total", core, idle, hours=hours) for core in cores),
        gauge("node_memory_MemAvailable_bytes", {"instance": name}, 100 - memory, hours=hours),
        gauge("node_memory_MemTotal_bytes", {"instance": name}, 100, hours=hours),
    ]


async def test_usage_and_rescheduling_follow_prometheus(jobs, sandbox, prometheus_program):
    histories = [
        *exporter("hot", lambda age: 0.95 if age < 5.5 / 60 else 0.75, 30),
        *exporter("new", 0.1, 20, hours=0.05),
    ]
    await jobs.create(node("hot"), node("new", unschedulable=True))
    await jobs.submit("old", 1, pods={"nodeName": "hot"})
    await jobs.client.patch(POD, "old-t-0", controlled({"metadata": {}}), jobs.namespace)
    phase = {"status": {"phase": "Running"}}
    await jobs.client.patch(POD, "old-t-0", phase, jobs.namespace, subresource="status")
    params = {"thresholds": {"cpu": 30}, "targetThresholds": {"cpu": 90}}
    strategies = {"strategies": [{"name": "lowNodeUtilization", "params": params}]}
    with prometheus_with_history(prometheus_program, histories) as prometheus:
        metrics = {"metrics": {"type": "prometheus", "address": prometheus.url, "interval": "1h"}}
        async with scheduling(sandbox, conf("gang predicates usage") | metrics) as scheduler:
            usage = scheduler.engine.cluster.index(NodeUsage)
            readings = await eventually(lambda: usage.over(600))
            assert 84 < readings["hot"].cpu < 93
            assert readings["new"][:2] == pytest.approx((10, 20))
            await jobs.submit("j", 1)
            await jobs.refusal("j-t-0", "1 node(s) had CPU usage over 80%")

            scheduler.engine.reload(decode_settings(conf("predicates usage"), Conf, ""), "")
            assert await jobs.node_of("j-t-0") == "hot"

            uncordon = {"spec": {"unschedulable": False}}
            await jobs.client.patch(NODE, "new", uncordon)
            cluster = scheduler.engine.cluster
            await eventually(lambda: not cluster.nodes[cluster.rows["new"]].spec.unschedulable)
            moving = conf([plugin("rescheduling", strategies)], actions=f"{PLACING}, shuffle")
            scheduler.engine.reload(decode_settings(moving | metrics, Conf, ""), "")
            await jobs.evicted("old-t-0")
            assert usage.over(300)["hot"].cpu == pytest.approx(95)


async def test_each_extender_judges_nodes_for_its_own_pods(jobs, sandbox, serve):
    def predicate(body):
        refused = body["node"]["Name"] == "a" or body["task"]["Name"] == "never-t-0"
        return {"status": [{"Code": 0}, {"Code": 3, "Reason": "no thanks"}] if refused else None}

    served, calls = await serve(
        predicate=predicate, prioritize=lambda _: {"nodeScore": {"b": 0.2, "c": 0.4}}
    )
    kube, kube_calls = await serve(filter=lambda _: {"NodeNames": ["a"]})
    await jobs.create(*(node(name, more={"example.com/card": "2"}) for name in "abc"))
    async with scheduling(sandbox, conf(["gang", extender(served)]), extenders=[kube]):
        await jobs.submit("gang", 2)
        await jobs.submit("single", 1, 0)
        await jobs.submit("never", 1, 0)
        await jobs.create(pod("plain"))
        names = ("gang-t-0", "gang-t-1", "single-t-0", "plain")
        assert [await jobs.node_of(name) for name in names] == ["c", "c", "c", "a"]
        await jobs.refusal("never-t-0", "3 no thanks")
        before = len(calls)
        await eventually(lambda: len(calls) > before + 6)  # a refusal is asked about again
    assert {body["Pod"]["metadata"]["name"] for _, body in kube_calls} == {"plain"}
    assert "plain" not in {body["task"]["Name"] for _, body in calls}
    assert {each["Name"] for each in sent(calls, "prioritize")[0]["nodes"]} == {"b", "c"}
    last = [body for body in sent(calls, "predicate") if body["node"]["Name"] == "c"][-1]
    assert last["task"]["Job"] == f"{jobs.namespace}/never"
    assert last["task"]["Pod"]["spec"]["dnsPolicy"] == "ClusterFirst"
    assert last["node"]["Idle"] == {
        "MilliCPU": 1000,
        "Memory": 8 << 30,
        "ScalarResources": {"pods": 107, "example.com/card": 2000},
        "MaxTaskNum": 107,
    }


async def test_votes_are_asked_for_again_until_they_permit(jobs, sandbox, serve):
    says = {"status": -1, "overused": True, "ready": False}
    served, calls = await serve(
        jobEnqueueable=lambda _: {"status": says["status"]},
        queueOverused=lambda _: {"overused": says["overused"]},
        jobReady=lambda _: {"status": says["ready"]},
    )
    await jobs.create(node("a"))
    started = time.monotonic()
    async with scheduling(sandbox, conf(["gang", extender(served)])):
        await jobs.submit("j", 2, minResources={"cpu": "2"})
        await jobs.refusal("j-t-0", "the extender does not admit it")
        says["status"] = 1
        await jobs.refusal("j-t-0", "the extender finds Queue default overused")
        says["overused"] = False
        await jobs.refusal("j-t-0", "the extender does not find it ready")
        says["ready"] = True
        assert await jobs.node_of("j-t-1") == "a"
    assert len(calls) <= 3 * (2 + (time.monotonic() - started) / PERIOD)
    assert sent(calls, "queueOverused")[0]["queue"]["Queue"]["Spec"]["Weight"] == 1
    ready = sent(calls, "jobReady")[0]["job"]
    assert (ready["MinAvailable"], ready["PodGroup"]["name"]) == (2, "j")
    assert [task["NodeName"] for task in ready["TaskStatusIndex"]["2"].values()] == ["a", "a"]


async def test_it_chooses_the_victims_and_sees_their_node_without_them(jobs, sandbox, serve):
    def preemptable(body):
        return {"status": 1, "victims": [t for t in body["evictees"] if t["NodeName"] != "a"]}

    def predicate(body):
        fits = body["node"]["Name"] != "b" and not body["node"]["Tasks"]
        return {"status": "" if fits else "no thanks", "code": 2}

    served, _ = await serve(preemptable=preemptable, predicate=predicate)
    await jobs.create(*(node(name, "1") for name in "abc"))
    for name in "abc":
        await jobs.submit(name, 1, 0, pods={"nodeName": name})
    urgent = {"annotations": {"volcano.sh/preemptable": "false"}}
    tiers = conf(
        [extender(served)], [plugin("priority", enablePreemptable=False)], actions=EVICTING
    )
    async with scheduling(sandbox, tiers):
        await jobs.submit("urgent", 1, 0, pods=urgent)
        await jobs.evicted("c-t-0")
        await jobs.remove("c-t-0")
        assert await jobs.node_of("urgent-t-0") == "c"
    assert [(await jobs.pod(f"{name}-t-0")).metadata.deletion_timestamp for name in "ab"] == [
        "",
        "",
    ]


async def test_sessions_follow_changes_and_a_failed_one_refuses(jobs, sandbox, serve):
    opens = {"status": 500}
    served, calls = await serve(
        onSessionOpen=lambda _: web.Response(**opens),
        onSessionClose=empty,
        jobReady=lambda _: {"status": True},
    )
    await jobs.create(node("a", labels={"volcano.sh/revocable-zone": "night"}))
    await jobs.client.create(RESOURCE_QUOTA, {"metadata": {"name": "q"}}, jobs.namespace)
    async with scheduling(sandbox, conf(["gang", extender(served)])) as scheduler:
        await jobs.submit("j", 1)
        await jobs.refusal("j-t-0", "failed onSessionOpen: status 500")
        assert {verb for verb, _ in calls} == {"onSessionOpen"}
        opens["status"] = 200
        assert await jobs.node_of("j-t-0") == "a"
        await eventually(lambda: sent(calls, "onSessionOpen")[-1]["Nodes"]["a"]["Tasks"])

        async def falls_silent():
            handle, before = cycles_of(scheduler.engine).handle, len(calls)
            cycle = handle.cycle
            await eventually(lambda: handle.cycle > cycle + 5)
            return len(calls) == before

        await eventually(falls_silent)
    assert [verb for verb, _ in calls[-2:]] == ["onSessionClose", "onSessionOpen"]
    last = calls[-1][1]
    assert last["Jobs"][f"{jobs.namespace}/j"]["Allocated"]["MilliCPU"] == 1000
    assert "default" in last["Queues"]
    assert list(last["NamespaceInfo"][jobs.namespace]["QuotaStatus"]) == ["q"]
    assert list(last["RevocableNodes"]) == ["a"]


async def test_a_silent_extender_holds_up_only_what_it_is_asked_about(jobs, sandbox, serve):
    served, calls = await serve(jobEnqueueable=lambda _: asyncio.Event().wait())
    await jobs.create(node("a"))
    async with scheduling(sandbox, conf([extender(served)])):
        await jobs.submit("asked", 1, minResources={"cpu": "1"})
        await eventually(lambda: calls)
        await jobs.submit("free", 1)
        assert await jobs.node_of("free-t-0") == "a"
        assert (await jobs.pod("asked-t-0")).status.condition("PodScheduled") is None
    assert len(calls) == 1


@pytest.mark.parametrize("ignorable", [False, True])
async def test_a_failed_predicate_costs_one_call(jobs, sandbox, serve, ignorable):
    served, calls = await serve(predicate=lambda _: web.Response(status=500))
    await jobs.create(*map(node, "abc"))
    async with scheduling(sandbox, conf([extender(served, ignorable=ignorable)])) as scheduler:
        await jobs.submit("j", 1, 0)
        if ignorable:
            await jobs.node_of("j-t-0")
            assert len(calls) == 1
        else:
            await jobs.refusal("j-t-0", "failed predicate: status 500")
            [entry] = scheduler.engine.state.queue.entries.values()
            assert len(calls) <= entry.errors + 1


async def test_nodes_are_judged_only_for_pods_that_use_what_it_manages(jobs, sandbox, serve):
    served, calls = await serve(predicate=lambda _: {"status": "not here", "code": 2})
    await jobs.create(node("a"))
    async with scheduling(sandbox, conf([extender(served, managedResources=["a.io/b"])])):
        await jobs.submit("j", 1, 0)
        assert await jobs.node_of("j-t-0") == "a"
    assert calls == []


async def test_https_is_verified_unless_it_is_called_insecure(jobs, sandbox, serve, self_signed):
    served, calls = await serve(self_signed, predicate=lambda _: {})
    await jobs.create(node("a"))
    async with scheduling(sandbox, conf([extender(served)])):
        await jobs.submit("j", 1, 0)
        await jobs.refusal("j-t-0", "its certificate is not trusted")
    assert calls == []
    async with scheduling(sandbox, conf([extender(served, insecure=True)])):
        assert await jobs.node_of("j-t-0") == "a"
