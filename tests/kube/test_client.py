import asyncio
import json

import pytest

from moorage.api.pod import POD
from moorage.kube import pages
from moorage.kube.errors import (
    AlreadyExists,
    ApiError,
    Conflict,
    Forbidden,
    NotFound,
    TimedOut,
    TransportError,
    WriteRefused,
)
from moorage.kube.sender import MAX_RESENDS
from tests.kube.support import CONFIG_MAP, ConfigMap, Recorder, client_for, config_map
from tests.support.waiting import eventually

MAPS = "/configmaps"


async def names(client, namespace, **selectors):
    return [each.metadata.name for each in await client.list(CONFIG_MAP, namespace, **selectors)]


async def test_create_read_update_delete(client, namespace):
    await client.create(CONFIG_MAP, config_map("a", k="é"), namespace)
    with pytest.raises(AlreadyExists):
        await client.create(CONFIG_MAP, config_map("a"), namespace)
    first = await client.get(CONFIG_MAP, "a", namespace)
    assert first.data == {"k": "é"}
    await client.update(CONFIG_MAP, "a", ConfigMap(first.metadata, {"k": "2"}), namespace)
    with pytest.raises(Conflict) as conflict:
        await client.update(CONFIG_MAP, "a", first, namespace)
    assert not conflict.value.may_have_committed
    with pytest.raises(Conflict):
        await client.delete(CONFIG_MAP, "a", namespace, uid="another")
    await client.delete(CONFIG_MAP, "a", namespace, uid=first.metadata.uid)
    with pytest.raises(NotFound, match='configmaps "a" not found'):
        await client.get_raw(CONFIG_MAP, "a", namespace)


@pytest.mark.parametrize(
    ("patch_type", "body"),
    [
        ("merge", {"data": {"k": "new"}}),
        ("strategic", b'{"data": {"k": "new"}}'),
        ("json", [{"op": "replace", "path": "/data/k", "value": "new"}]),
    ],
)
async def test_patch(client, namespace, patch_type, body):
    await client.create(CONFIG_MAP, config_map("a", k="old", other="kept"), namespace)
    reply = await client.patch(CONFIG_MAP, "a", body, namespace, patch_type=patch_type)
    assert json.loads(reply)["data"] == {"k": "new", "other": "kept"}


async def test_binding_and_deleting_a_pod(client, namespace):
    pod = {"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c", "image": "i"}]}}
    binding = {"metadata": {"name": "p"}, "target": {"name": "n"}}
    await client.create(POD, pod, namespace)
    await client.create(POD, binding, namespace, name="p", subresource="binding")
    assert (await client.get(POD, "p", namespace)).spec.node_name == "n"
    with pytest.raises(Conflict):
        await client.create(POD, binding, namespace, name="p", subresource="binding")
    await client.delete(POD, "p", namespace, grace_seconds=0)
    assert await client.list(POD, namespace) == []


@pytest.mark.parametrize("name", ["", ".", "..", "a/..", "a?x=1", "a#b", "%61", "a b\r\nX: y"])
async def test_an_odd_name_never_reaches_another_object(client, namespace, name):
    await client.create(CONFIG_MAP, config_map("a"), namespace)
    with pytest.raises(ApiError):
        await client.delete(CONFIG_MAP, name, namespace)
    assert await names(client, namespace) == ["a"]


async def test_lists_are_paged_and_start_over_when_a_token_expires(
    client, namespace, proxy, monkeypatch
):
    monkeypatch.setattr(pages, "PAGE_SIZE", 2)
    for name in "abcde":
        await client.create(CONFIG_MAP, config_map(name), namespace)
    async with client_for(proxy.kubeconfig) as proxied:
        assert await names(proxied, namespace) == list("abcde")
        assert len(proxy.seen("GET")) == 3
        assert await names(proxied, namespace, field_selector="metadata.name!=c") == list("abde")
        expiry = proxy.answer("GET", MAPS, 410, times=0)
        expiry.applies, expiry.times = lambda request: "continue" in request.query, 1
        assert await names(proxied, namespace) == list("abcde")
    assert expiry.hits == 1
    assert proxy.requests[-1].query == {}


async def test_a_403_names_the_verb_and_resource(sandbox):
    async with client_for(sandbox.kubeconfig_for("nobody")) as nobody:
        with pytest.raises(Forbidden, match='allowed to create pods/binding in namespace "shop"'):
            await nobody.create(POD, {}, "shop", name="p", subresource="binding")


async def test_requests_carry_only_the_needed_headers(proxy, namespace):
    async with client_for(proxy.kubeconfig) as client:
        await client.create(CONFIG_MAP, config_map("a"), namespace)
    headers = proxy.requests[0].headers
    assert headers.pop("User-Agent") == "moorage-test/1"
    assert set(headers) == {"Host", "Accept", "Content-Type", "Content-Length"}


async def test_retry_after_resends_any_verb_and_retries_pay(proxy, namespace):
    observer = Recorder()
    proxy.answer("POST", MAPS, 429, retry_after=0, times=2)
    async with client_for(proxy.kubeconfig, observer=observer, qps=1000, burst=1) as client:
        await client.create(CONFIG_MAP, config_map("a"), namespace)
    assert observer.finished == [("POST", 429), ("POST", 429), ("POST", 201)]
    assert observer.retried == [("POST", 429)] * 2
    assert observer.throttled == ["POST"] * 3


@pytest.mark.parametrize(
    ("code", "retry_after", "sends", "may_have_committed"),
    [
        (429, 0, MAX_RESENDS + 1, False),
        (429, None, 1, False),
        (429, "0.5", 1, False),
        (409, 0, 1, False),
        (504, None, 1, True),
    ],
)
async def test_when_resending_stops(proxy, code, retry_after, sends, may_have_committed):
    rule = proxy.answer("POST", MAPS, code, retry_after=retry_after, times=None)
    async with client_for(proxy.kubeconfig) as client:
        with pytest.raises(ApiError) as raised:
            await client.create(CONFIG_MAP, config_map("a"), "default")
    assert (raised.value.code, rule.hits) == (code, sends)
    assert raised.value.may_have_committed == may_have_committed


@pytest.mark.parametrize(("first", "unknown"), [(429, False), (500, True)])
async def test_a_refusal_after_an_unknown_outcome_proves_nothing(proxy, first, unknown):
    proxy.answer("POST", MAPS, first, retry_after=0)
    proxy.answer("POST", MAPS, 409)
    async with client_for(proxy.kubeconfig) as client:
        with pytest.raises(Conflict) as raised:
            await client.create(CONFIG_MAP, config_map("a"), "default")
    assert raised.value.may_have_committed == unknown


async def test_a_broken_connection_resends_a_read_but_not_a_write(proxy, namespace):
    proxy.drop_reply("POST", MAPS)
    proxy.drop_reply("GET", MAPS)
    async with client_for(proxy.kubeconfig) as client:
        with pytest.raises(TransportError) as raised:
            await client.create(CONFIG_MAP, config_map("a"), namespace)
        assert raised.value.may_have_committed
        assert await names(client, namespace) == ["a"]
    assert [request.method for request in proxy.requests] == ["POST", "GET", "GET"]


async def test_a_write_that_times_out_may_still_commit(proxy, client, namespace):
    proxy.delay("POST", MAPS, 1.5)
    async with client_for(proxy.kubeconfig) as proxied:
        await proxied.check_reachable()
        path = f"/api/v1/namespaces/{namespace}/configmaps"
        with pytest.raises(TimedOut) as raised:
            await proxied.request("POST", path, config_map("late"), timeout=0.05)
    assert raised.value.may_have_committed
    assert await eventually(lambda: names(client, namespace)) == ["late"]


class Gate:
    def __init__(self, allowed):
        self.allowed = allowed

    def __call__(self):
        if not self.allowed():
            raise WriteRefused("not the leader")


@pytest.mark.parametrize(("code", "unknown"), [(429, False), (503, True)])
async def test_the_guard_is_asked_again_before_a_resend(proxy, code, unknown):
    proxy.answer("POST", MAPS, code, retry_after=0)
    async with client_for(proxy.kubeconfig, guard=Gate(lambda: not proxy.requests)) as client:
        with pytest.raises(WriteRefused) as raised:
            await client.create(CONFIG_MAP, config_map("a"), "default")
    assert len(proxy.requests) == 1
    assert raised.value.may_have_committed == unknown


@pytest.mark.parametrize("waiting_for", ["a connection", "the rate limiter"])
async def test_the_guard_is_asked_after_every_wait(proxy, namespace, waiting_for):
    gate = Gate(lambda: True)
    async with client_for(proxy.kubeconfig, guard=gate, qps=2, burst=1) as client:
        if waiting_for == "the rate limiter":
            await names(client, namespace)
        write = asyncio.create_task(client.create(CONFIG_MAP, config_map("a"), namespace))
        await asyncio.sleep(0)
        gate.allowed = lambda: False
        with pytest.raises(WriteRefused):
            await write
    assert proxy.seen("POST") == []


async def test_a_dry_run_holds_back_every_write_but_still_asks_questions(proxy, namespace):
    async with client_for(proxy.kubeconfig, dry_run=True, guard=Gate(lambda: False)) as client:
        await client.create(CONFIG_MAP, config_map("a"), namespace)
        await client.update(CONFIG_MAP, "a", config_map("a"), namespace)
        await client.patch(CONFIG_MAP, "a", {}, namespace)
        await client.delete(CONFIG_MAP, "a", namespace)
        assert proxy.requests == []
        assert await names(client, namespace) == []
        review = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
        assert b"userInfo" in await client.request("POST", review, {})
