"""Where nodes' usage comes from. Each source asks about all nodes at once."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Protocol
from urllib.parse import quote

import msgspec

from moorage.api.decode import decode
from moorage.api.meta import Model, ObjectMeta, parse_time
from moorage.api.quantity import Quantity, nanos
from moorage.kube.client import Client
from moorage.kube.errors import KubeError, NotFound
from moorage.kube.tls import build_context
from moorage.plugins.volcano.nodes.node_usage import Reading
from moorage.runtime.http_client import HttpClient, HttpError
from moorage.runtime.prometheus import Prometheus, PrometheusError
from moorage.runtime.prometheus_settings import PrometheusSettings, PrometheusTls
from moorage.runtime.urls import basic_authorization, without_credentials
from moorage.scheduler.volcano.usage_settings import ADAPTOR, PROMETHEUS, UsageSettings

_TIMEOUT = 60.0
_CPU_BUSY = '1 - avg by (instance) (irate(node_cpu_seconds_total{mode="idle"}[5m]))'
_MEMORY_USED = "1 - avg by (instance) (node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes)"
ADAPTOR_METRICS = ("node_cpu_usage_avg", "node_memory_usage_avg")
_ADAPTOR_VERSIONS = ("v1beta2", "v1beta1")
_MOST_HOSTS = 50_000  # below Elasticsearch's default limit on buckets


class UsageError(Exception):
    """The message holds no credential."""


class Source(Protocol):
    async def read(self, window: float) -> dict[str, Reading]:
        """By node name. Raises `UsageError`."""


def source_for(settings: UsageSettings, client: Client) -> Source:
    if settings.type == PROMETHEUS:
        return _Prometheus(settings)
    return _Adaptor(client) if settings.type == ADAPTOR else _Elasticsearch(settings)


# By node name: a fraction, and the Unix time at which it was measured.
_Fractions = Mapping[str, tuple[float, float]]


def _paired(cpu: _Fractions, memory: _Fractions) -> dict[str, Reading]:
    """A node that lacks either figure has no reading, since zero would make it look idle."""
    return {
        name: Reading(_percent(busy), _percent(memory[name][0]), min(at, memory[name][1]))
        for name, (busy, at) in cpu.items()
        if name in memory
    }


def _percent(fraction: float) -> float:
    return min(max(fraction * 100, 0.0), 100.0)


class _Prometheus:
    def __init__(self, settings: UsageSettings) -> None:
        tls = PrometheusTls(insecure=settings.insecure)
        self._api = Prometheus(
            PrometheusSettings(settings.address, tls=tls, timeout=f"{_TIMEOUT:g}s")
        )

    async def read(self, window: float) -> dict[str, Reading]:
        return _paired(await self._mean(_CPU_BUSY, window), await self._mean(_MEMORY_USED, window))

    async def _mean(self, fraction: str, window: float) -> _Fractions:
        try:
            samples = await self._api.query(
                f"avg_over_time(({fraction})[{math.ceil(window)}s:30s])"
            )
        except PrometheusError as error:
            raise UsageError(str(error)) from None
        now = time.time()
        return {sample.labels.get("instance", ""): (sample.value, now) for sample in samples}


class _MetricValue(Model, frozen=True):
    described_object: ObjectMeta = msgspec.field(default_factory=ObjectMeta)
    timestamp: str = ""
    value: Quantity = ""


class _MetricValues(Model, frozen=True):
    items: tuple[_MetricValue, ...] = ()

    def fractions(self) -> Iterator[tuple[str, tuple[float, float]]]:
        for item in self.items:
            with suppress(ValueError, OverflowError):  # one bad item leaves the others usable
                at = min(parse_time(item.timestamp), time.time())
                yield item.described_object.name, (nanos(item.value) / 1e9, at)


class _Adaptor:
    """The custom metrics API. The adaptor's own rules decide the window."""

    def __init__(self, client: Client) -> None:
        self._client = client

    async def read(self, window: float) -> dict[str, Reading]:
        cpu, memory = ADAPTOR_METRICS
        return _paired(await self._metric(cpu), await self._metric(memory))

    async def _metric(self, name: str) -> _Fractions:
        for version in _ADAPTOR_VERSIONS:
            path = f"/apis/custom.metrics.k8s.io/{version}/nodes/%2A/{name}"
            try:
                values = await self._client.read(path, _MetricValues, timeout=_TIMEOUT)
            except NotFound:
                continue
            except KubeError as error:
                raise UsageError(f"the custom metrics API: {error}") from None
            return dict(values.fractions())
        raise UsageError(f"the custom metrics API has no {name} for nodes; add it to the adaptor")


class _Average(msgspec.Struct):
    value: float | None = None


class _Host(msgspec.Struct):
    key: str
    cpu: _Average
    mem: _Average


class _Hosts(msgspec.Struct):
    buckets: list[_Host]


class _Shards(msgspec.Struct, frozen=True):
    failed: int = 0


class _Found(msgspec.Struct):
    timed_out: bool = False
    shards: _Shards = msgspec.field(default=_Shards(), name="_shards")
    aggregations: dict[str, _Hosts] = {}  # none if no index matches


class _Elasticsearch:
    def __init__(self, settings: UsageSettings) -> None:
        self._login = ""
        if settings.username:
            both = f"{settings.username}:{settings.password}"
            self._login = basic_authorization(both.encode(errors="replace"))
        self._name = without_credentials(settings.address)
        tls = build_context(None, None, None, insecure=settings.insecure)
        self._http = HttpClient(settings.address, _TIMEOUT, tls)
        index = quote(settings.index, safe="*,", errors="replace")
        self._url = f"{self._http.base}/{index}/_search"
        self._field = settings.hostname_field

    async def read(self, window: float) -> dict[str, Reading]:
        averages = {
            "cpu": {"avg": {"field": "host.cpu.usage"}},
            "mem": {"avg": {"field": "system.memory.actual.used.pct"}},
        }
        by_host = {"terms": {"field": self._field, "size": _MOST_HOSTS}, "aggs": averages}
        recent = {"range": {"@timestamp": {"gte": f"now-{math.ceil(window)}s", "lt": "now"}}}
        found = await self._search({"size": 0, "query": recent, "aggs": {"hosts": by_host}})
        if found.timed_out or found.shards.failed:
            raise self._error("the reply is partial", "the health of its shards")
        hosts, now = found.aggregations.get("hosts", _Hosts([])).buckets, time.time()
        return _paired(
            {host.key: (host.cpu.value, now) for host in hosts if host.cpu.value is not None},
            {host.key: (host.mem.value, now) for host in hosts if host.mem.value is not None},
        )

    async def _search(self, query: dict[str, Any]) -> _Found:
        try:
            status, body = await self._http.request(
                "POST", self._url, authorization=self._login, json=query
            )
        except HttpError as error:
            raise UsageError(f"Elasticsearch at {self._name}: {error}") from None
        if status in (401, 403):
            raise self._error(f"status {status}", "elasticsearch.username and its password")
        if status != 200:
            raise self._error(f"status {status}", "elasticsearch.index and hostnameFieldName")
        try:
            return decode(body, _Found)
        except (ValueError, RecursionError):
            raise self._error("unreadable reply", "metrics.address") from None

    def _error(self, problem: str, setting: str) -> UsageError:
        return UsageError(f"Elasticsearch at {self._name}: {problem}; check {setting}")
