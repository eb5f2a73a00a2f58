import asyncio
import random
import socket
import time
from dataclasses import replace

import pytest
from yarl import URL

from moorage.errors import UserError
from moorage.kube.client import Client
from moorage.kube.connection import Connection
from moorage.kube.errors import ApiError, TimedOut, TransportError
from moorage.kube.kubeconfig import load_connection
from tests.kube.support import base64, serving

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
END_OF_HEAD = b"\r\n\r\n"


def plain_client(port, prefix="", **settings):
    return Client(Connection(f"http://127.0.0.1:{port}{prefix}", **settings), user_agent="test")


def answering(reply, heads=None, *, then_close=False):
    async def handle(reader, writer):
        while True:
            head = await reader.readuntil(END_OF_HEAD)
            if heads is not None:
                heads.append((writer, head.decode()))
            writer.write(reply)
            if then_close:
                return

    return handle


async def test_one_connection_serves_many_requests_under_the_path_prefix():
    heads = []
    async with serving(answering(OK, heads)) as port, plain_client(port, "/k8s/c-1") as client:
        for _ in range(3):
            assert await client.request("GET", "/api", params={"q": "a b&c", "no": ""}) == b"ok"
    assert len({connection for connection, _ in heads}) == 1
    assert heads[0][1].startswith("GET /k8s/c-1/api?q=a+b%26c HTTP/1.1")


async def test_a_connection_that_the_server_ends_is_not_reused():
    reply = OK.replace(b"OK\r\n", b"OK\r\nConnection: close\r\n")
    async with serving(answering(reply, then_close=True)) as port, plain_client(port) as client:
        assert [await client.request("POST", "/") for _ in range(3)] == [b"ok"] * 3


async def test_a_cancelled_request_never_lends_its_reply_to_the_next():
    arrived = asyncio.Event()

    async def handle(reader, writer):
        if b"/first" in await reader.readuntil(END_OF_HEAD):
            arrived.set()
            await reader.readuntil(END_OF_HEAD)
            writer.write(OK.replace(b"ok", b"no"))
        writer.write(OK)

    async with serving(handle) as port, plain_client(port) as client:
        first = asyncio.create_task(client.request("GET", "/first"))
        await arrived.wait()
        first.cancel()
        await asyncio.wait([first])
        assert await client.request("GET", "/second") == b"ok"


@pytest.mark.parametrize("reply", [b"", OK[:20], OK[:-1], b"HTTP/1.1 200 OK\r\n\r\nunending"])
async def test_a_stall_at_any_point_times_out(reply):
    async with serving(answering(reply)) as port, plain_client(port) as client:
        with pytest.raises(TimedOut):
            await client.request("POST", "/", timeout=0.1)


@pytest.mark.parametrize("reply", [b"", OK[:20], OK[:-1], b"SSH-2.0\r\n\r\n"])
async def test_a_cut_reply_is_never_a_success(reply):
    async with serving(answering(reply, then_close=True)) as port, plain_client(port) as client:
        with pytest.raises(TransportError) as raised:
            await client.request("POST", "/")
    assert raised.value.may_have_committed


@pytest.mark.parametrize(
    "reply",
    [
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n",
        b"HTTP/1.0 200 OK\r\n\r\nok",
        b"HTTP/1.1 100 Continue\r\n\r\n" + OK,
        OK + b"rubbish",
    ],
    ids=["in chunks", "ended by the close", "after an interim reply", "with rubbish after it"],
)
async def test_a_body_is_read_however_it_is_framed(reply):
    async with serving(answering(reply, then_close=True)) as port, plain_client(port) as client:
        assert await client.request("POST", "/") == b"ok"


async def test_a_reply_that_nobody_asked_for_answers_no_request():
    unasked = b"HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n"
    heads = []
    async with serving(answering(OK + unasked, heads)) as port, plain_client(port) as client:
        assert [await client.request("POST", "/") for _ in range(2)] == [b"ok"] * 2
    assert len({connection for connection, _ in heads}) == 2


@pytest.mark.parametrize("first_timeout", [0.5, 600])
async def test_each_request_on_a_connection_has_its_own_timeout(first_timeout):
    async def handle(reader, writer):
        await reader.readuntil(END_OF_HEAD)
        writer.write(OK)
        await reader.read()

    async with serving(handle) as port, plain_client(port) as client:
        await client.request("POST", "/", timeout=first_timeout)
        started = time.monotonic()
        with pytest.raises(TimedOut):
            await client.request("POST", "/", timeout=0.7)
    assert time.monotonic() - started > 0.65


async def test_a_stream_that_is_read_late_loses_nothing_and_holds_back_its_sender():
    body = random.Random(0).randbytes(32 * 2**20)
    writers = []

    async def handle(reader, writer):
        await reader.readuntil(END_OF_HEAD)
        writers.append(writer)
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        await reader.read()

    async with serving(handle) as port, plain_client(port) as client:
        stream = await client.stream("/", {})
        for _ in range(1000):
            await asyncio.sleep(0)
        assert writers[0].transport.get_write_buffer_size()
        pieces = []
        while piece := await stream.read(30):
            pieces.append(piece)
    assert b"".join(pieces) == body


async def test_closing_the_client_ends_its_requests():
    heads = []
    async with serving(answering(b"", heads)) as port:
        async with plain_client(port) as client:
            request = asyncio.create_task(client.request("POST", "/"))
            while not heads:
                await asyncio.sleep(0)
        with pytest.raises(TransportError):
            await request


async def test_redirects_are_not_followed():
    reply = b"HTTP/1.1 307 Moved\r\nLocation: /there\r\nContent-Length: 0\r\n\r\n"
    async with serving(answering(reply)) as port, plain_client(port) as client:
        with pytest.raises(ApiError, match="307"):
            await client.request("GET", "/")


async def test_a_refused_connection_sent_nothing():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        async with plain_client(unused.getsockname()[1]) as client:
            with pytest.raises(TransportError) as raised:
                await client.request("POST", "/")
            assert not raised.value.may_have_committed
            with pytest.raises(UserError, match=r"cannot reach .*Connection refused"):
                await client.check_reachable()


async def test_some_other_web_server_is_named_as_such():
    async with serving(answering(OK)) as port, plain_client(port) as client:
        with pytest.raises(UserError, match="does not answer as Kubernetes does"):
            await client.check_reachable()


async def test_plain_http_through_a_proxy_uses_whole_urls():
    heads = []
    async with (
        serving(answering(OK, heads)) as port,
        plain_client(port, proxy_url=f"http://u:p@127.0.0.1:{port}") as client,
    ):
        await client.request("GET", "/api")
    assert heads[0][1].startswith(f"GET http://127.0.0.1:{port}/api ")
    assert f"Proxy-Authorization: Basic {base64(b'u:p')}" in heads[0][1]


async def relay(reader, writer, sandbox):
    async def copy(source, sink):
        try:
            while data := await source.read(65536):
                sink.write(data)
        finally:
            sink.close()

    server = URL(sandbox.url)
    from_server, to_server = await asyncio.open_connection(server.host, server.port)
    await asyncio.gather(copy(reader, to_server), copy(from_server, writer))


def through(proxy_url, sandbox):
    connection = replace(load_connection(str(sandbox.kubeconfig)), proxy_url=proxy_url)
    return Client(connection, user_agent="test")


async def test_https_tunnels_through_a_proxy(sandbox):
    async def handle(reader, writer):
        head = (await reader.readuntil(END_OF_HEAD)).decode()
        if head.startswith("CONNECT ") and base64(b"u:right") in head:
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await relay(reader, writer, sandbox)
        else:
            writer.write(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")

    async with serving(handle) as port:
        async with through(f"http://u:right@127.0.0.1:{port}", sandbox) as client:
            assert (await client.check_reachable()).git_version.startswith("v1.")
        async with through(f"http://u:hunter2@127.0.0.1:{port}", sandbox) as client:
            with pytest.raises(UserError, match="the proxy answered 407") as raised:
                await client.check_reachable()
    assert "hunter2" not in str(raised.value)


async def test_https_tunnels_through_socks(sandbox):
    pytest.importorskip("aiohttp_socks")
    asked = []

    async def handle(reader, writer):
        _, methods = await reader.readexactly(2)
        await reader.readexactly(methods)
        writer.write(b"\x05\x00")
        asked.append(int.from_bytes((await reader.readexactly(10))[-2:]))
        writer.write(b"\x05\x00\x00\x01" + bytes(6))
        await relay(reader, writer, sandbox)

    async with serving(handle) as port, through(f"socks5://127.0.0.1:{port}", sandbox) as client:
        assert (await client.check_reachable()).git_version.startswith("v1.")
    assert asked == [URL(sandbox.url).port]
