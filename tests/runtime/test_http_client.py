"""Prometheus, Elasticsearch and extenders behind a proxy, which stands in for the service."""

import os
import socket

import pytest
from yarl import URL

from moorage.kube.proxies import proxy_from_environment
from moorage.runtime.prometheus import Prometheus, PrometheusError, PrometheusSettings
from moorage.scheduler.extenders.client import ExtenderClient, ExtenderError
from moorage.scheduler.extenders.settings import ExtenderSettings
from moorage.scheduler.volcano.usage_settings import usage_settings
from moorage.scheduler.volcano.usage_sources import UsageError, source_for
from tests.kube.support import base64, serving

BODY = b'{"status": "success", "data": {}}'
FAILURES = (PrometheusError, UsageError, ExtenderError)
LOGIN = f"Proxy-Authorization: Basic {base64('me:s3cret€'.encode())}"


async def prometheus(address):
    await Prometheus(PrometheusSettings(address)).query("up")


async def elasticsearch(address):
    await source_for(usage_settings({"type": "elasticsearch", "address": address}), None).read(60)


async def extender(address):
    client = ExtenderClient(ExtenderSettings(address))
    try:
        await client.send("filter", {})
    finally:
        await client.close()


each_client = pytest.mark.parametrize("ask", [prometheus, elasticsearch, extender])


@pytest.fixture(autouse=True)
def _no_proxy_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def answering(status, heads):
    async def handle(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(BODY), BODY))
        await reader.read()

    return handle


@each_client
async def test_a_request_goes_to_the_proxy_with_its_login(ask, monkeypatch):
    heads = []
    async with serving(answering(200, heads)) as port:
        monkeypatch.setenv("HTTP_PROXY", f"http://me:s3cret%E2%82%AC@127.0.0.1:{port}")
        await ask("http://service.test:9090")
    assert heads[0].split()[1].startswith("http://service.test:9090/")
    assert LOGIN in heads[0]


@each_client
async def test_loopback_is_reached_directly(ask, monkeypatch):
    proxied, direct = [], []
    async with serving(answering(200, proxied)) as proxy, serving(answering(200, direct)) as port:
        monkeypatch.setenv("HTTP_PROXY", f"http://me:s3cret@127.0.0.1:{proxy}")
        await ask(f"http://127.0.0.1:{port}")
    assert not proxied
    assert "Proxy-Authorization" not in direct[0]


@each_client
@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_refusal_names_the_proxy_and_no_credential(ask, scheme, monkeypatch):
    heads = []
    async with serving(answering(407, heads)) as port:
        monkeypatch.setenv(f"{scheme}_proxy", f"me:s3cret%E2%82%AC@127.0.0.1:{port}")
        with pytest.raises(FAILURES, match=f"127.0.0.1:{port}: the proxy answered 407") as caught:
            await ask(f"{scheme}://service.test")
    assert "s3cret" not in str(caught.value)
    assert heads[0].startswith("CONNECT") == (scheme == "https")
    assert LOGIN in heads[0]


@each_client
@pytest.mark.parametrize("kind", ["http", "socks5"])
async def test_a_proxy_that_is_down_is_named(ask, kind, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setenv("HTTP_PROXY", f"{kind}://me:s3cret@{place}")
        with pytest.raises(FAILURES, match=f"through the proxy {place}") as caught:
            await ask("http://service.test")
    assert "s3cret" not in str(caught.value)


@each_client
async def test_an_unusable_variable_is_named_and_not_quoted(ask, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "ftp://me:s3cret@127.0.0.1")
    with pytest.raises(FAILURES, match="HTTP_PROXY must be") as caught:
        await ask("http://service.test")
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("address", "proxied"),
    [
        ("http://prometheus.monitoring.svc:9090", False),
        ("http://extender:8888", False),
        ("http://192.0.2.7", False),
        ("http://localhost", False),
        ("http://[::1]", False),
        ("http://extender.test", True),
        ("http://198.51.100.7", True),
        ("https://extender.test", False),
    ],
)
def test_what_is_exempt(address, proxied, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://proxy.test")
    monkeypatch.setenv("NO_PROXY", ".svc, extender,192.0.2.0/24")
    assert bool(proxy_from_environment(URL(address))) == proxied
