"""Extenders over real HTTP, beside a real API server."""

import asyncio
import base64
import ssl

import pytest
from aiohttp import web

from moorage.api.node import NODE
from moorage.api.pod import POD
from moorage.sandbox.credentials import Authority
from moorage.scheduler.binder import Binder
from moorage.scheduler.extenders.queues import batch_size
from tests.support.builders import node, pod
from tests.support.cluster import create_all
from tests.support.live import running
from tests.support.waiting import eventually

CARD = "example.com/card"
MANAGED = [{"name": CARD, "ignoredByScheduler": True}]


def allow(*names):
    return lambda body: {"nodenames": [name for name in body["NodeNames"] if name in names]}


async def never(_):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("nodes", "percentage", "size"),
    [(50, 0, 100), (1000, 0, 420), (5000, 0, 500), (5000, 30, 1500)],
)
def test_batch_size(nodes, percentage, size):
    assert batch_size(nodes, percentage) == size


async def test_filter_and_prioritize_with_names(live, sandbox, serve):
    settings, calls = await serve(
        filter=allow("b", "c"), prioritize=lambda _: [{"host": "c", "Score": 10}]
    )
    await live.create(node("a", "64"), node("b", "8"), node("c", "4"), pod("p", "1"))
    async with running(sandbox.kubeconfig, extenders=[settings]):
        assert await live.node_of("p") == "c"
    (_, asked), (_, scored) = calls
    assert (sorted(asked["NodeNames"]), asked["Nodes"]) == (["a", "b", "c"], None)
    assert sorted(scored["NodeNames"]) == ["b", "c"]
    assert asked["Pod"]["spec"]["dnsPolicy"] == "ClusterFirst"  # whole, not only what we read


async def test_whole_nodes_are_sent_and_scored_on_our_own_state(live, sandbox, serve):
    settings, calls = await serve(filter=lambda body: {"Nodes": body["Nodes"]})
    await live.create(
        node("busy", "8"), node("idle"), pod("old", "7", nodeName="busy"), pod("p", "1")
    )
    async with running(sandbox.kubeconfig, extenders=[settings | {"nodeCacheCapable": False}]):
        assert await live.node_of("p") == "idle"
    assert calls[0][1]["NodeNames"] is None
    assert all("capacity" in item["status"] for item in calls[0][1]["Nodes"]["items"])


async def test_refusals_are_reported_and_any_change_brings_a_retry(live, sandbox, serve):
    reply = {
        "FailedNodes": {"a": "busy", "b": "busy"},
        "FailedAndUnresolvableNodes": {"b": "broken"},
    }
    settings, _ = await serve(filter=lambda _: reply)
    await live.create(node("a"), node("b"), pod("p"))
    async with running(sandbox.kubeconfig, extenders=[settings]):
        condition = await live.refusal("p", "0/2 nodes are available: 1 broken, 1 busy.")
        assert "1 Preemption is not helpful" in condition.message
        reply["NodeNames"] = ["a"]
        await live.create(pod("unrelated", nodeName="b"))
        assert await live.node_of("p") == "a"


async def test_it_goes_on_past_the_sampled_nodes(live, sandbox, client, serve):
    settings, calls = await serve(filter=allow("worst"))
    await create_all(client, NODE, [node(f"n{i}", "64") for i in range(120)] + [node("worst", "2")])
    await live.create(pod("p", "1"))
    async with running(sandbox.kubeconfig, extenders=[settings]):
        assert await live.node_of("p") == "worst"
    assert [len(body["NodeNames"]) for _, body in calls] == [100, 21]


FAULTS = {
    "no answer within": never,
    "status 500": lambda _: web.Response(status=500),
    "unreadable reply": lambda _: web.Response(text="<html>"),
    "out of cards": lambda _: {"Error": "out of cards"},
    "which it was not sent": lambda _: {"NodeNames": ["stranger"]},
}


@pytest.mark.parametrize("problem", FAULTS)
async def test_a_failure_fails_the_attempt_unless_ignorable(live, sandbox, serve, problem):
    settings, _ = await serve(filter=FAULTS[problem])
    settings["urlPrefix"] = settings["urlPrefix"].replace("//", "//user:secret@")
    settings["httpTimeout"] = "100ms" if FAULTS[problem] is never else "30s"
    await live.create(node("a"), pod("p"))
    async with running(sandbox.kubeconfig, extenders=[settings]):
        condition = await live.refusal("p", problem)
    assert condition.reason == "SchedulerError"
    assert "secret" not in condition.message
    async with running(sandbox.kubeconfig, extenders=[settings | {"ignorable": True}]):
        assert await live.node_of("p") == "a"


async def test_a_slow_extender_delays_only_its_own_pods_and_its_answer_is_checked_again(
    live, sandbox, serve
):
    release = asyncio.Event()

    async def slow(body):
        await release.wait()
        return {"NodeNames": body["NodeNames"]}

    settings, calls = await serve(filter=slow)
    settings |= {"managedResources": MANAGED, "httpTimeout": "2m"}
    await live.create(node("a"), pod("managed", "3", more={CARD: "1"}))
    async with running(sandbox.kubeconfig, extenders=[settings]):
        await eventually(lambda: calls)
        await live.create(pod("plain", "3"))
        assert await live.node_of("plain") == "a"
        release.set()
        await live.refusal("managed", "Insufficient cpu")
        await live.remove("plain")
        assert await live.node_of("managed") == "a"
    assert {body["Pod"]["metadata"]["name"] for _, body in calls} == {"managed"}


async def test_an_extender_binds(live, proxy, serve):
    async def bind(body):
        binding = {"metadata": {"name": body["PodName"]}, "target": {"name": body["Node"]}}
        await live.client.create(
            POD, binding, body["PodNamespace"], name=body["PodName"], subresource="binding"
        )
        return {}

    settings, calls = await serve(bind=bind)
    await live.create(node("a"), pod("p"))
    async with running(proxy.kubeconfig, extenders=[settings]):
        await live.event("p", "Scheduled")
    assert calls[0][1]["PodUID"] == (await live.pod("p")).metadata.uid
    assert not proxy.seen("POST", "/binding")


async def test_a_refused_bind_falls_back_only_if_ignorable(live, sandbox, serve):
    settings, _ = await serve(bind=lambda _: {"error": "no card"})
    await live.create(node("a"), pod("p"))
    async with running(sandbox.kubeconfig, extenders=[settings]):
        await live.refusal("p", "no card")
    async with running(sandbox.kubeconfig, extenders=[settings | {"ignorable": True}]):
        assert await live.node_of("p") == "a"


async def test_a_bind_that_timed_out_keeps_its_room(live, proxy, serve, monkeypatch):
    monkeypatch.setattr(Binder, "doubt_seconds", 600)
    settings, calls = await serve(bind=never)
    settings |= {"managedResources": MANAGED, "httpTimeout": "50ms"}
    await live.create(node("a"), pod("managed", "3", more={CARD: "1"}))
    async with running(proxy.kubeconfig, extenders=[settings]):
        await eventually(lambda: calls and proxy.seen("GET", "/pods/managed"))
        await live.create(pod("plain", "3"))
        await live.refusal("plain", "Insufficient cpu")
        await live.remove("managed")
        assert await live.node_of("plain") == "a"


@pytest.mark.parametrize("by_uid", [True, False])
async def test_an_extender_narrows_the_preemption_candidates(live, sandbox, serve, by_uid):
    def only_b(body):
        pods = body["NodeNameToMetaVictims" if by_uid else "NodeNameToVictims"]["b"]["Pods"]
        uids = [{"UID": each["UID"] if by_uid else each["metadata"]["uid"]} for each in pods]
        return {"NodeNameToMetaVictims": {"b": {"Pods": uids}}}

    settings, _ = await serve(preempt=only_b)
    cheap, dear = [pod("x", "4", nodeName="a")], [pod(n, "2", nodeName="b") for n in "yz"]
    urgent = pod("urgent", "4", priorityClassName="system-cluster-critical")
    await live.create(node("a"), node("b"), *cheap, *dear, urgent)
    async with running(sandbox.kubeconfig, extenders=[settings | {"nodeCacheCapable": by_uid}]):
        await live.event("y", "Preempted")
        await live.event("z", "Preempted")
    assert (await live.pod("urgent")).status.nominated_node_name == "b"
    assert not (await live.pod("x")).metadata.deletion_timestamp


async def test_nobody_is_evicted_from_a_node_that_a_filter_refuses(live, sandbox, serve):
    settings, _ = await serve(filter=allow("b"))
    cheap, dear = [pod("x", "4", nodeName="a")], [pod(n, "2", nodeName="b") for n in "yz"]
    urgent = pod("urgent", "4", priorityClassName="system-cluster-critical")
    await live.create(node("a"), node("b"), *cheap, *dear, urgent)
    async with running(sandbox.kubeconfig, extenders=[settings]):
        await live.event("y", "Preempted")
    assert not (await live.pod("x")).metadata.deletion_timestamp


async def test_tls_verifies_both_ways(live, sandbox, serve, tmp_path):
    authority = Authority()
    server, identity = authority.loopback_server(), authority.client("scheduler")
    (tmp_path / "server.pem").write_bytes(server.certificate + server.key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.pem")
    tls.load_verify_locations(cadata=authority.certificate.decode())
    tls.verify_mode = ssl.CERT_REQUIRED
    settings, _ = await serve(tls, filter=allow("a"))

    def trusting(ca):
        pems = {"caData": ca, "certData": identity.certificate, "keyData": identity.key}
        encoded = {key: base64.b64encode(pem).decode() for key, pem in pems.items()}
        return [settings | {"enableHTTPS": True, "tlsConfig": encoded}]

    await live.create(node("a"), pod("p"))
    async with running(sandbox.kubeconfig, extenders=trusting(Authority().certificate)):
        await live.refusal("p", "its certificate is not trusted")
    async with running(sandbox.kubeconfig, extenders=trusting(authority.certificate)):
        assert await live.node_of("p") == "a"
