"""The proxy is driven with plain aiohttp, since moorage's client would hide faults by retrying."""

import asyncio
import json
import ssl

import aiohttp
import pytest

from tests.support.proxy import FaultProxy
from tests.support.waiting import eventually

WATCH = {"watch": "true", "resourceVersion": "0"}


def session_for(sandbox, proxy, tmp_path):
    pair = sandbox.authority.client("anyone")
    (tmp_path / "client.pem").write_bytes(pair.certificate + pair.key)
    context = ssl.create_default_context(cafile=sandbox.ca_file)
    context.load_cert_chain(tmp_path / "client.pem")
    return aiohttp.ClientSession(proxy.url, connector=aiohttp.TCPConnector(ssl=context))


@pytest.fixture
async def http(sandbox, proxy, tmp_path):
    async with session_for(sandbox, proxy, tmp_path) as session:
        yield session


@pytest.fixture
def maps(namespace):
    return f"/api/v1/namespaces/{namespace}/configmaps"


def named(name):
    return {"metadata": {"name": name}}


async def status(request):
    async with request as reply:
        return reply.status


async def test_requests_pass_through_and_are_recorded(proxy, http, maps):
    assert await status(http.post(maps, json=named("a"))) == 201
    assert await status(http.get(f"{maps}/b")) == 404
    [request] = proxy.seen("POST", "configmaps$")
    assert (request.json(), request.status) == (named("a"), 201)


async def test_an_answer_applies_as_often_as_asked_and_commits_nothing(proxy, http, maps):
    rule = proxy.answer("POST", "configmaps", 429, retry_after=7, times=2)
    assert await status(http.get(maps)) == 200
    for _ in range(2):
        async with http.post(maps, json=named("a")) as reply:
            assert (reply.status, reply.headers["Retry-After"]) == (429, "7")
    assert await status(http.post(maps, json=named("a"))) == 201
    assert rule.hits == 2


@pytest.mark.parametrize(("fault", "afterwards"), [("drop_reply", 200), ("drop_request", 404)])
async def test_only_a_dropped_reply_commits(proxy, http, maps, fault, afterwards):
    getattr(proxy, fault)("POST", "configmaps")
    with pytest.raises(aiohttp.ClientConnectionError):
        await http.post(maps, json=named("a"))
    assert await status(http.get(f"{maps}/a")) == afterwards


async def test_a_delayed_write_lands_after_its_sender_has_left(proxy, http, maps):
    rule = proxy.delay("POST", "configmaps", 1)
    sender = asyncio.create_task(status(http.post(maps, json=named("a"))))
    await eventually(lambda: rule.hits)
    assert sender.cancel()
    await eventually(lambda: proxy.seen("POST")[0].status == 201)


async def test_a_silent_watch_stays_open_until_it_is_cut(proxy, http, maps):
    silent = await http.get(maps, params=WATCH)
    assert proxy.silence_watches("pods") == 0
    assert proxy.silence_watches("configmaps") == 1
    async with http.get(maps, params=WATCH) as later:
        await status(http.post(maps, json=named("a")))
        assert json.loads(await later.content.readline())["type"] == "ADDED"
        assert proxy.cut_watches() == 2
    with pytest.raises(aiohttp.ClientPayloadError):
        await silent.content.readline()
    assert silent.content.total_bytes == 0


@pytest.mark.parametrize(("as_event", "code"), [(False, 410), (True, 200)])
async def test_only_a_resumed_watch_expires(proxy, http, maps, as_event, code):
    rule = proxy.expire_watch("configmaps", as_event=as_event)
    await status(http.get(maps, params=WATCH))
    assert rule.hits == 0
    async with http.get(maps, params={"watch": "true", "resourceVersion": "5"}) as reply:
        body = await reply.json()
    assert reply.status == code
    assert (body["object"] if as_event else body)["code"] == 410


async def test_the_proxy_has_only_its_users_rights(sandbox, tmp_path):
    with FaultProxy(sandbox, "system:kube-scheduler") as proxy:
        async with session_for(sandbox, proxy, tmp_path) as http:
            assert await status(http.get("/api/v1/nodes")) == 200
            assert await status(http.get("/api/v1/secrets")) == 403


async def test_a_watch_from_the_latest_version_starts_on_a_quiet_kind(http, maps):
    await status(http.post(maps, json=named("a")))
    async with http.get("/api/v1/services", params={"watch": "true"}) as reply:
        assert json.loads(await reply.content.readline())["type"] == "ADDED"
