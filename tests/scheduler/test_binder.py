"""Bindings that are refused, or whose outcome is unknown, on a real API server."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from moorage.api.node import NODE
from moorage.api.pod import POD
from moorage.kube.errors import ApiError
from moorage.runtime.election import LEASE
from moorage.runtime.manager import Manager
from moorage.runtime.tasks import TaskDied
from moorage.scheduler.binder import Binder
from tests.support.admission import policy_against_bindings, webhook_on_bindings
from tests.support.builders import container, node, pod
from tests.support.gates import GatedProxy
from tests.support.live import Live, running
from tests.support.waiting import eventually

BINDINGS = ("POST", "/binding$")
NO_RETRY = {"initialBackoff": "1h", "maxBackoff": "1h"}
ETCD_LIMIT = 1536 * 1024


@pytest.fixture
def proxy(sandbox):
    with GatedProxy(sandbox) as started:
        yield started


@pytest.fixture
def in_doubt(live, proxy):
    """The pod's first binding is lost on its way to `a`, and its resend waits at `resends`.

    The watch is silent, so only the binder can find out what happens next.
    """

    @asynccontextmanager
    async def start(*, top=None, **metadata):
        await live.create(node("a"), node("b", unschedulable=True))
        first = proxy.hold(*BINDINGS, times=1, hang_up=True)
        resends = proxy.hold(*BINDINGS)
        async with running(proxy.kubeconfig, top=top, **NO_RETRY) as scheduler:
            manifest = pod("web", "3")
            manifest["metadata"].update(metadata)
            await live.create(manifest)
            await resends.holding()
            await eventually(lambda: proxy.silence_watches("/pods$"))
            scheduler.first, scheduler.resends = first, resends
            assert occupied(scheduler) == ["a"]
            yield scheduler

    return start


def occupied(scheduler):
    cluster = scheduler.engine.cluster
    return [cluster.names[row] for row in cluster.pod_rows.values()]


def scheduled(scheduler):
    labels = {"result": "scheduled", "profile": "moorage"}
    return scheduler.manager.registry.get_sample_value("scheduler_schedule_attempts_total", labels)


async def settle(scheduler):
    scheduler.resends.open()
    await eventually(lambda: not scheduler.engine.state.tracker.assumed)


async def test_a_resend_names_the_same_pod_and_node(in_doubt, live, proxy):
    async with in_doubt() as scheduler:
        scheduler.resends.open()
        await live.event("web", "Scheduled")
        first, second = proxy.seen(*BINDINGS)
        assert first.json() == second.json()
        assert first.json()["metadata"]["uid"] == (await live.pod("web")).metadata.uid
        assert (second.status, occupied(scheduler), scheduled(scheduler)) == (201, ["a"], 1)


async def test_a_conflict_with_our_own_binding_is_success(in_doubt, live, proxy):
    async with in_doubt() as scheduler:
        scheduler.first.open()
        await live.node_of("web")
        await settle(scheduler)
        assert [request.status for request in proxy.seen(*BINDINGS)] == [201, 409]
        assert (occupied(scheduler), scheduled(scheduler)) == (["a"], 1)


async def test_a_pod_bound_elsewhere_counts_there(in_doubt, live):
    async with in_doubt() as scheduler:
        binding = {"metadata": {"name": "web"}, "target": {"name": "b"}}
        await live.client.create(POD, binding, live.namespace, name="web", subresource="binding")
        await settle(scheduler)
        assert (occupied(scheduler), scheduled(scheduler)) == (["b"], 0)


@pytest.mark.parametrize("fate", ["gone", "replaced", "terminating"])
async def test_a_pod_that_cannot_be_bound_any_more_frees_its_room(in_doubt, live, fate):
    async with in_doubt(finalizers=["example.com/keep"] * (fate == "terminating")) as scheduler:
        await live.remove("web")
        if fate == "replaced":
            await live.create(pod("web", "3"))
        await settle(scheduler)
        assert (occupied(scheduler), scheduled(scheduler)) == ([], 0)
        assert fate == "gone" or (await live.pod("web")).spec.node_name == ""


async def test_a_read_that_shows_no_node_frees_nothing(live, proxy):
    """The resends are refused outright, yet the first send lands in the end."""
    await live.create(node("a"), pod("first", "3"))
    late = proxy.hold("POST", "/first/binding$", times=1, hang_up=True)
    refused = proxy.answer("POST", "/first/binding$", 403, times=None)
    async with running(proxy.kubeconfig) as scheduler:
        await eventually(lambda: refused.hits >= 2 and proxy.seen("GET", "/pods/first$"))
        await live.create(pod("second", "3"))
        await live.refusal("second", "Insufficient cpu")
        late.open()
        await live.event("first", "Scheduled")  # the watch settled it
        assert (occupied(scheduler), scheduled(scheduler)) == (["a"], 1)


async def test_doubt_ends_once_the_first_send_must_be_dead(live, proxy, monkeypatch):
    monkeypatch.setattr(Binder, "doubt_seconds", 0.3)
    await live.create(node("a"), pod("web"))
    proxy.drop_request(*BINDINGS)
    proxy.answer(*BINDINGS, 403, times=None)
    async with running(proxy.kubeconfig, **NO_RETRY) as scheduler:
        await live.refusal("web", "injected 403")
        assert occupied(scheduler) == []


async def test_a_refusal_is_reported_even_if_the_pod_may_not_be_read(live, proxy):
    await live.create(node("a"), pod("web"))
    proxy.answer(*BINDINGS, 403, times=None)
    proxy.answer("GET", "/pods/web$", 403, times=None)
    async with running(proxy.kubeconfig, **NO_RETRY) as scheduler:
        await live.refusal("web", "not allowed to create pods/binding")
        assert occupied(scheduler) == []


async def test_a_policys_refusal_is_shown_frees_the_room_and_is_retried(live, sandbox):
    await live.create(node("a"))
    async with running(sandbox.kubeconfig, initialBackoff="200ms", maxBackoff="200ms") as scheduler:
        async with policy_against_bindings(live.client, live.namespace, "not during the freeze"):
            await live.create(pod("web", "3"))
            condition = await live.refusal("web", "not during the freeze")
            await eventually(lambda: occupied(scheduler) == [])
        assert await live.node_of("web") == "a"
    assert condition.reason == "SchedulerError"
    assert condition.message.startswith('running Bind plugin "DefaultBinder": ')


@pytest.mark.parametrize("verdict", ["fail", 401, 429, 503])
async def test_a_webhooks_no_is_final_whatever_its_code(live, sandbox, verdict):
    await live.create(node("a"), pod("web"))
    async with webhook_on_bindings(sandbox, live.client, live.namespace) as webhook:
        webhook.verdict = verdict
        async with running(sandbox.kubeconfig, **NO_RETRY) as scheduler:
            await live.refusal("web", "bindings.example.com")
            assert occupied(scheduler) == []


async def test_a_broken_webhook_in_one_namespace_holds_up_no_other(live, sandbox):
    elsewhere = Live(live.client, "default")
    await live.create(node("a"), pod("first"))
    async with webhook_on_bindings(sandbox, live.client, live.namespace) as webhook:
        webhook.verdict = "fail"
        async with running(sandbox.kubeconfig, maxBindingsInFlight=2, **NO_RETRY):
            await live.refusal("first", "failed calling webhook")
            webhook.verdict = "hang"
            await live.create(*(pod(f"stuck-{number}") for number in range(8)))
            await eventually(lambda: webhook.hanging == 2)
            await elsewhere.create(pod("web"))
            assert await elsewhere.node_of("web") == "a"
            assert webhook.hanging == 2
            assert (await live.pod("stuck-0")).status.conditions == ()
            webhook.let_go.set()


async def test_a_pod_too_large_to_store_with_its_node_is_refused(live, sandbox):
    def padded(size):
        env = [{"name": "PADDING", "value": "x" * size}]
        return pod("huge", containers=[container(env=env)])

    size = ETCD_LIMIT - 500
    while True:
        try:
            await live.create(padded(size))
            break
        except ApiError as error:
            if "too large" not in str(error):
                raise
            size -= 150
    await live.create(node(".".join(["n" * 60] * 4), labels={"kubernetes.io/hostname": "a"}))
    async with running(sandbox.kubeconfig, **NO_RETRY) as scheduler:
        assert "too large" in (await live.event("huge", "FailedScheduling"))["note"]
        assert occupied(scheduler) == []


async def test_a_waiting_binding_is_not_sent_to_a_smaller_node_of_the_same_name(live, proxy):
    await live.create(node("a"), pod("first"), pod("second", "3"))
    gate = proxy.hold(*BINDINGS)
    async with running(proxy.kubeconfig, maxBindingsInFlight=1) as scheduler:
        await gate.holding()
        await eventually(lambda: occupied(scheduler) == ["a", "a"])
        await live.client.delete(NODE, "a")
        await live.create(node("a", "1"))
        await eventually(lambda: 1000 in scheduler.engine.cluster.resources["cpu"].allocatable)
        gate.open()
        await live.refusal("second", "Insufficient cpu")
    assert proxy.seen("POST", "/second/binding$") == []


async def test_a_stop_settles_a_doubt_before_it_releases_the_lease(in_doubt, live, proxy):
    async with in_doubt(top=election(live)) as scheduler:
        outage = proxy.answer(*BINDINGS, 503, times=2)
        scheduler.manager.stop()
        scheduler.resends.open()
    writes = [(r.method, r.status) for r in proxy.seen(path="/binding$|/leases/moorage$")]
    assert outage.hits == 2
    assert writes.index(("POST", 201)) < len(writes) - 1
    assert await holder(live) == ""


async def test_a_stop_that_cannot_settle_a_doubt_keeps_the_lease(in_doubt, live, monkeypatch):
    monkeypatch.setattr(Manager, "stop_seconds", 0.3)
    with pytest.raises(TaskDied, match="scheduler did not stop"):
        async with in_doubt(top=election(live)):
            pass
    assert await holder(live) != ""


async def test_a_stop_sends_no_binding_that_was_only_waiting(live, proxy):
    await live.create(node("a"), pod("first"), pod("second"))
    gate = proxy.hold(*BINDINGS)
    async with running(proxy.kubeconfig, maxBindingsInFlight=1) as scheduler:
        await gate.holding()
        await eventually(lambda: len(occupied(scheduler)) == 2)
        scheduler.manager.stop()
        await asyncio.sleep(0)
        gate.open()
    assert [request.status for request in proxy.seen(*BINDINGS)] == [201]


def election(live):
    return {"leaderElection": {"enabled": True, "leaseNamespace": live.namespace}}


async def holder(live):
    return (await live.client.get(LEASE, "moorage", live.namespace)).holder
