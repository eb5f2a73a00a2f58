"""The three sources of usage, and their settings."""

import json
import time
from contextlib import asynccontextmanager

import msgspec
import pytest
from aiohttp import test_utils, web

from moorage.api.meta import format_time
from moorage.config.volcano import Conf
from moorage.errors import UserError
from moorage.files.strict import decode_settings
from moorage.runtime.serving.redaction import redact
from moorage.runtime.urls import basic_authorization
from moorage.scheduler.volcano.usage_settings import usage_settings
from moorage.scheduler.volcano.usage_sources import UsageError, source_for
from tests.support.cluster import connect

LOGIN = {"elasticsearch.username": "me", "elasticsearch.password": "hunter2"}


@asynccontextmanager
async def answering(reply):
    """Gives its address, and each request's path, headers and body."""
    seen = []

    async def handle(request):
        seen.append((request.path, request.headers, await request.read()))
        answer = reply(request.path)
        return web.Response(status=answer) if isinstance(answer, int) else web.json_response(answer)

    async with test_utils.RawTestServer(handle) as server:
        yield str(server.make_url("")), seen


async def read(metrics, client=None):
    return await source_for(usage_settings(metrics), client).read(600)


@pytest.mark.parametrize("reply", [{"timed_out": True}, {"_shards": {"total": 2, "failed": 1}}])
async def test_a_partial_reply_of_elasticsearch_is_an_error(reply):
    async with answering(lambda _: reply) as (url, _):
        with pytest.raises(UsageError, match="the reply is partial"):
            await read({"type": "elasticsearch", "address": url})


async def test_elasticsearch():
    buckets = [
        {"key": "a", "cpu": {"value": 0.25}, "mem": {"value": 1.5}},
        {"key": "half", "cpu": {"value": None}, "mem": {"value": 0.5}},
    ]
    async with answering(lambda _: {"aggregations": {"hosts": {"buckets": buckets}}}) as (
        url,
        seen,
    ):
        own = {"elasticsearch.hostnameFieldName": "node", "elasticsearch.index": "beat?s-*"}
        readings = await read({"type": "elasticsearch", "address": url} | LOGIN | own)
    assert readings == {"a": pytest.approx((25, 100, time.time()), abs=0, rel=1e-7)}
    [(path, headers, body)] = seen
    assert path == "/beat?s-*/_search"
    assert headers["Authorization"] == basic_authorization(b"me:hunter2")
    assert json.loads(body)["aggs"]["hosts"]["terms"]["field"] == "node"
    assert json.loads(body)["query"]["range"]["@timestamp"]["gte"] == "now-600s"


@pytest.mark.parametrize(
    ("reply", "message"),
    [(401, "401; check elasticsearch.username"), (404, "check elasticsearch.index"), ([], "reply")],
)
async def test_elasticsearch_failures_hold_no_password(reply, message):
    async with answering(lambda _: reply) as (url, _):
        with pytest.raises(UsageError, match=message) as caught:
            await read({"type": "elasticsearch", "address": url.replace("//", "//me:hunter2@")})
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("version", ["v1beta2", "v1beta1"])
async def test_the_custom_metrics_api(version, tmp_path):
    then = int(time.time()) - 100

    def item(name, value):
        return {"describedObject": {"name": name}, "timestamp": format_time(then), "value": value}

    base = f"/apis/custom.metrics.k8s.io/{version}/nodes/*"
    replies = {
        f"{base}/node_cpu_usage_avg": {"items": [item("bad", "?"), item("a", "250m")]},
        f"{base}/node_memory_usage_avg": {"items": [item("bad", "1"), item("a", "0.5")]},
    }
    async with answering(lambda path: replies.get(path, 404)) as (url, _):
        kubeconfig = {
            "current-context": "x",
            "contexts": [{"name": "x", "context": {"cluster": "x"}}],
            "clusters": [{"name": "x", "cluster": {"server": url}}],
        }
        (tmp_path / "config").write_text(json.dumps(kubeconfig))
        async with connect(tmp_path / "config") as client:
            assert await read({"type": "prometheus_adaptor"}, client) == {"a": (25, 50, then)}
            replies.clear()
            with pytest.raises(UsageError, match="has no node_cpu_usage_avg"):
                await read({"type": "prometheus_adaptor"}, client)


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ({"type": "prometheus_adapter"}, r"metrics\.type: .*prometheus_adaptor"),
        ({"type": "prometheus"}, r"metrics\.address must be a URL"),
        ({"type": "elasticsearch", "address": "me:hunter2@host"}, r"metrics\.address"),
        ({"interval": "30"}, r"metrics\.interval"),
        ({"interval": "0s"}, r"metrics\.interval"),
        ({"tls.insecureSkipVerify": "yes"}, "insecureSkipVerify must be"),
        ({"elasticsearch.password": ["hunter2"]}, "metrics"),
    ],
)
def test_bad_settings(metrics, message):
    with pytest.raises(UserError, match=f"my.conf.*{message}") as caught:
        decode_settings({"metrics": metrics}, Conf, "my.conf")
    assert "hunter2" not in str(caught.value)


def test_the_password_is_never_shown():
    conf = Conf(metrics={"type": "elasticsearch", "address": "http://me:hunter2@host"} | LOGIN)
    shown = redact(msgspec.to_builtins(conf))
    assert shown["metrics"]["elasticsearch.username"] == "me"
    assert "hunter2" not in f"{shown} {conf} {usage_settings(conf.metrics)}"
