"""The life of a pod on a real API server."""

from moorage.api.node import NODE
from moorage.api.pod import POD
from tests.support.builders import HOST, apart, node, pod, taint, term
from tests.support.live import running
from tests.support.waiting import eventually


async def test_binds_its_own_pods_and_says_so(live, sandbox):
    await live.create(node("a"), pod("theirs", schedulerName="other"), pod("ours", "1"))
    async with running(sandbox.kubeconfig) as scheduler:
        assert await live.node_of("ours") == "a"
        event = await live.event("ours", "Scheduled")
        await eventually(lambda: not scheduler.engine.state.tracker.assumed)
    assert event["note"] == f"Successfully assigned {live.namespace}/ours to a"
    assert (event["type"], event["action"]) == ("Normal", "Binding")
    assert event["reportingController"] == "moorage"
    theirs = await live.pod("theirs")
    assert (theirs.spec.node_name, theirs.status.conditions) == ("", ())


async def test_a_refused_pod_gets_its_condition_and_event(live, sandbox):
    await live.create(node("a", taints=[taint("gpu")]), node("b"), pod("big", "9"))
    async with running(sandbox.kubeconfig):
        condition = await live.refusal("big")
        event = await live.event("big", "FailedScheduling")
    assert (condition.reason, condition.observed_generation) == ("Unschedulable", 1)
    assert condition.message.startswith(
        "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) had untolerated taint(s). "
    )
    assert (event["type"], event["note"]) == ("Warning", condition.message)


async def test_a_pod_with_an_absurd_request_stops_no_other(live, sandbox):
    await live.create(node("a"), pod("absurd", "1e9999"), pod("plain", "1"))
    async with running(sandbox.kubeconfig):
        await live.refusal("absurd", "Insufficient cpu")
        assert await live.node_of("plain") == "a"


async def test_each_helpful_change_brings_a_retry(live, sandbox):
    """With a backoff of an hour, only a wake-up can explain a binding."""
    async with running(sandbox.kubeconfig, initialBackoff="1h", maxBackoff="1h"):
        await live.create(pod("first", "3"))
        await live.refusal("first", "no nodes available")
        await live.create(node("a", unschedulable=True))
        await live.refusal("first", "were unschedulable")
        await live.client.patch(NODE, "a", {"spec": {"unschedulable": False}})
        assert await live.node_of("first") == "a"

        await live.create(pod("second", "3"))
        await live.refusal("second", "Insufficient cpu")
        done = {"status": {"phase": "Succeeded"}}
        await live.client.patch(POD, "first", done, live.namespace, subresource="status")
        assert await live.node_of("second") == "a"


async def test_pods_of_other_schedulers_count(live, sandbox):
    foreign = {"nodeName": "a", "schedulerName": "other"}
    await live.create(
        node("a"),
        pod("hermit", "3", affinity=apart(term(HOST, {"app": "web"})), **foreign),
        pod("big", "2"),
        pod("web", labels={"app": "web"}),
    )
    async with running(sandbox.kubeconfig):
        await live.refusal("big", "Insufficient cpu")
        await live.refusal("web", "existing pods anti-affinity")
        await live.remove("hermit")
        assert [await live.node_of("big"), await live.node_of("web")] == ["a", "a"]


async def test_a_gated_pod_is_left_alone_until_its_gates_go(live, sandbox):
    await live.create(node("a"), pod("gated", schedulingGates=[{"name": "example.com/wait"}]))
    async with running(sandbox.kubeconfig):
        await live.create(pod("later"))
        await live.node_of("later")
        assert (await live.refusal("gated")).reason == "SchedulingGated"
        await live.client.patch(POD, "gated", {"spec": {"schedulingGates": None}}, live.namespace)
        assert await live.node_of("gated") == "a"


async def test_a_node_selector_limits_it_to_a_pool(live, sandbox):
    await live.create(node("outside", "64"), node("inside", labels={"pool": "batch"}))
    await live.create(pod("fits", "3"), pod("large", "8"))
    async with running(sandbox.kubeconfig, nodeSelector="pool=batch"):
        assert await live.node_of("fits") == "inside"
        await live.refusal("large", "0/1 nodes are available: 1 Insufficient cpu.")


async def test_a_restart_rewrites_no_condition(live, proxy):
    await live.create(node("a"), pod("big", "9"))
    for _ in range(2):
        async with running(proxy.kubeconfig) as scheduler:
            await live.refusal("big")
            await eventually(lambda: scheduler.engine.state.queue.sizes()["unschedulable"])
    assert len(proxy.seen("PATCH", "/pods/big/status")) == 1


async def test_new_numbers_reach_the_condition_but_make_no_new_event(live, proxy):
    await live.create(node("a"), pod("big", "9"))
    async with running(proxy.kubeconfig):
        await live.refusal("big", "1 Insufficient cpu")
        await live.create(node("b"))
        await live.refusal("big", "2 Insufficient cpu")
        await live.create(node("c", "64", unschedulable=True))
        await live.refusal("big", "were unschedulable")
    notes = [request.json()["note"][:3] for request in proxy.seen("POST", "/events$")]
    assert notes == ["0/1", "0/3"]


async def test_a_dry_run_decides_and_writes_nothing(live, proxy):
    await live.create(node("a"), pod("fits", "3"), pod("large", "9"))
    async with running(proxy.kubeconfig, top={"dryRun": True}) as scheduler:
        await eventually(lambda: scheduler.engine.state.queue.sizes()["unschedulable"])
        assert [p.node for p in scheduler.engine.state.tracker.assumed.values()] == ["a"]
    assert {request.method for request in proxy.requests} == {"GET", "WATCH"}
