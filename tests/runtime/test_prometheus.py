import json
import ssl
import time
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from moorage.errors import UserError
from moorage.runtime import promql
from moorage.runtime.prometheus import (
    Prometheus,
    PrometheusError,
    PrometheusSettings,
    PrometheusTls,
)
from moorage.sandbox.credentials import Authority
from tests.support.prometheus import prometheus_with_history
from tests.support.prometheus_history import gauge

SECRET = "s3cret"
ODD_TEXT = 'a"b\\c}{.*|é\n'


@pytest.fixture(scope="module")
def history(prometheus_program):
    series = [
        gauge("odd", {"text": ODD_TEXT}, 1, hours=1),
        gauge("odd", {"text": "plain"}, 2, hours=1),
    ]
    with prometheus_with_history(prometheus_program, series) as server:
        yield {"address": server.url}


@asynccontextmanager
async def answering(body, status=200, tls=None):
    """Gives its host and port, and the requests that it has had."""
    seen = []

    async def answer(request):
        seen.append(request)
        return web.Response(text=body, status=status, headers={"Location": "/elsewhere"})

    app = web.Application()
    app.router.add_route("*", "/{any:.*}", answer)
    server = Server(app, host="127.0.0.1")
    await server.start_server(ssl=tls)
    try:
        yield f"127.0.0.1:{server.port}", seen
    finally:
        await server.close()


async def test_text_stays_text_in_a_query(history):
    prometheus = Prometheus(PrometheusSettings(**history))
    pattern = promql.escape_regex(ODD_TEXT)
    for matcher, wanted in [
        (promql.equals("text", ODD_TEXT), [1]),
        (promql.differs("text", ODD_TEXT), [2]),
        (promql.matches("text", pattern), [1]),
        (promql.mismatches("text", pattern), [2]),
        (promql.matches("text", promql.escape_regex("p.*")), []),
        (promql.equals("text", '"} or odd{text="plain'), []),
        (promql.matches("text", "x|" * 5000 + "plain"), [2]),  # too long for a URL
    ]:
        found = await prometheus.query(prometheus.selector("odd", matcher), time.time() - 600)
        assert [each.value for each in found] == wanted


async def test_a_range_has_both_ends_the_base_filter_and_only_numbers(history):
    prometheus = Prometheus(PrometheusSettings(**history, base_filter='text="plain", '))
    [series] = await prometheus.query_range("vector(1)", 60, 180, 60)
    assert (list(series.times), list(series.values)) == ([60, 120, 180], [1, 1, 1])
    assert await prometheus.query_range("vector(1) / 0", 60, 180, 60) == []
    [sample] = await prometheus.query(prometheus.selector("odd"), time.time() - 600)
    assert sample.labels["text"] == "plain"
    with pytest.raises(PrometheusError, match=r"status 400: .*parse error"):
        await prometheus.query("odd{")


@pytest.mark.parametrize(
    ("login", "settings", "header"),
    [
        ("", {}, None),
        ("", {"username": "me", "password": SECRET}, "Basic bWU6czNjcmV0"),
        (f"me:{SECRET}@", {}, "Basic bWU6czNjcmV0"),
        ("", {"bearer_token": f"{SECRET}\n"}, f"Bearer {SECRET}"),
    ],
)
async def test_a_login_is_sent_and_never_shown(login, settings, header):
    async with answering(f"bad login {SECRET}", 401) as (place, seen):
        made = PrometheusSettings(f"http://{login}{place}/prom/?token={SECRET}", **settings)
        with pytest.raises(PrometheusError, match="status 401; check the credentials") as caught:
            await Prometheus(made).query("up")
    [request] = seen
    assert (request.path, request.query["token"]) == ("/prom/api/v1/query", SECRET)
    assert request.headers.get("Authorization") == header
    assert SECRET not in f"{caught.value} {made!r}"


@pytest.mark.parametrize(
    ("body", "status", "complaint"),
    [
        ("<html>", 200, "status 200 without a query result"),
        ("", 302, "status 302 without a query result"),
        ('{"status":"error","error":"too many samples"}', 422, "status 422: too many samples"),
        ('{"status":"success","data":{"result":[{"values":[[1,"x"]]}]}}', 200, "unreadable reply"),
        ('{"status":"success","data":{"result":[{"values":[1]}]}}', 200, "unreadable reply"),
    ],
)
async def test_a_bad_reply_is_an_error_that_says_so(body, status, complaint):
    async with answering(body, status) as (place, seen):
        prometheus = Prometheus(PrometheusSettings(f"http://{place}"))
        with pytest.raises(PrometheusError, match=complaint):
            await prometheus.query_range("up", 0, 60, 60)
    assert len(seen) == 1
    with pytest.raises(PrometheusError, match="cannot connect"):
        await prometheus.query("up")


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"address": "prometheus:9090"}, "address must be a URL"),
        ({"address": f"http://me:{SECRET}/x@host"}, "address must be a URL"),
        ({"password": SECRET}, "password needs a username"),
        ({"username": "me", "bearer_token": SECRET}, "only one of"),
        ({"bearer_token": f"{SECRET}\nHost: x"}, "one word"),
        ({"timeout": "0s"}, "more than 0"),
        ({"base_filter": "cluster=east"}, "baseFilter must be label matchers"),
        ({"base_filter": 'a="b"} or up{c="d"'}, "baseFilter must be label matchers"),
    ],
)
def test_bad_settings_are_refused(settings, complaint):
    with pytest.raises(ValueError, match=complaint) as caught:
        PrometheusSettings(**settings)
    assert SECRET not in str(caught.value)


@pytest.fixture
def pem(tmp_path):
    """Paths by name."""
    authority = Authority()
    server, client = authority.loopback_server(), authority.client("me")
    files = {
        "ca": authority.certificate,
        "stranger": Authority().certificate,
        "server": server.certificate + server.key,
        "cert": client.certificate,
        "key": client.key,
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    return {name: str(tmp_path / name) for name in [*files, "absent"]}


async def test_tls_verifies_both_ends_before_a_login_is_sent(pem):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem["ca"])
    context.load_cert_chain(pem["server"])
    context.verify_mode = ssl.CERT_REQUIRED
    ca, identity = {"ca_file": pem["ca"]}, {"cert_file": pem["cert"], "key_file": pem["key"]}
    reply = '{"status":"success","data":{"result":[{"value":[0,"7"]}]}}'
    async with answering(reply, tls=context) as (place, seen):

        def ask(tls):
            made = PrometheusSettings(f"https://{place}", "me", SECRET, tls=PrometheusTls(**tls))
            return Prometheus(made).query("up")

        for tls, complaint in [
            (identity, "not trusted.*check its CA"),
            (identity | {"ca_file": pem["stranger"]}, "not trusted.*check its CA"),
            (identity | ca | {"server_name": "another"}, "mismatch.*check its CA and its name"),
            (ca, "^Prometheus at https://"),
        ]:
            with pytest.raises(PrometheusError, match=complaint) as caught:
                await ask(tls)
            assert SECRET not in str(caught.value)
        assert not seen
        for tls in (ca, ca | {"server_name": "localhost"}, {"insecure": True}):
            assert [each.value for each in await ask(identity | tls)] == [7]


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"ca_file": "absent"}, r"cannot read \S+absent"),
        ({"ca_file": "key"}, r"caFile \S+key holds no valid PEM"),
        ({"cert_file": "cert", "key_file": "ca"}, r"keyFile \S+ca must be a PEM private key"),
        ({"cert_file": "ca", "key_file": "key"}, r"certFile \S+ca must .* matches keyFile \S+key"),
    ],
)
def test_a_bad_tls_file_is_named_with_its_field(pem, files, complaint):
    tls = PrometheusTls(**{field: pem[name] for field, name in files.items()})
    with pytest.raises(UserError, match=complaint):
        Prometheus(PrometheusSettings("https://127.0.0.1", tls=tls))


def reply_with(**fields):
    result = [{"metric": {}, "value": [1, "2"], "values": [[1, "2"]]}]
    return json.dumps({"status": "success", "data": {"result": result}, **fields})


@pytest.mark.parametrize(
    "fields",
    [
        {"isPartial": True},
        {"warnings": [f"remote_read: http://me:{SECRET}@store/read?token={SECRET} is down"]},
        {"warnings": ["PromQL info: not a counter", "PromQL warning: samples were dropped"]},
    ],
)
async def test_a_partial_reply_is_an_error(fields):
    async with answering(reply_with(**fields)) as (place, _):
        prometheus = Prometheus(PrometheusSettings(f"http://{place}"))
        for query in (prometheus.query("up"), prometheus.query_range("up", 0, 1, 1)):
            with pytest.raises(PrometheusError, match="the reply is partial") as caught:
                await query
            assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    "fields",
    [
        {"isPartial": False, "warnings": None},
        {"infos": ["PromQL info: not a counter"]},
        {"warnings": ["PromQL info: not a counter"]},
    ],
)
async def test_a_remark_leaves_a_reply_whole(fields):
    async with answering(reply_with(**fields)) as (place, _):
        assert await Prometheus(PrometheusSettings(f"http://{place}")).query("up") == [({}, 2)]
