"""Queries to a Prometheus-compatible API."""

import re
import ssl
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import msgspec
import numpy as np
from numpy.typing import NDArray

from moorage.api.duration import seconds
from moorage.errors import UserError
from moorage.kube.errors import CredentialError
from moorage.kube.tls import build_context, read_pem
from moorage.runtime.http_client import HttpClient, HttpError
from moorage.runtime.prometheus_settings import TOKEN, PrometheusSettings, PrometheusTls
from moorage.runtime.urls import basic_authorization, redact_address

_MAX_ERROR_LENGTH = 300
_MAX_QUERY_IN_URL = 2000  # escaping may triple it, and gateways often stop at 8 KiB
_REMARK = "PromQL info:"  # some versions list these as warnings, though nothing is left out
_ADDRESS = re.compile(r"(?<=://)\S+")


class PrometheusError(Exception):
    """A query failed. The message holds no credential."""


class Sample(NamedTuple):
    labels: dict[str, str]
    value: float


class Series(NamedTuple):
    labels: dict[str, str]
    times: NDArray[np.float64]  # Unix seconds, ascending
    values: NDArray[np.float64]


class _Result(msgspec.Struct):
    metric: dict[str, str] = {}
    value: tuple[float, str] | None = None
    values: msgspec.Raw = msgspec.Raw(b"[]")  # left as text, so that one series is open at a time


class _Data(msgspec.Struct):
    result: list[_Result] | None = None


class _Reply(msgspec.Struct):
    status: str
    data: _Data | None = None
    error: str = ""
    warnings: list[str] | None = None  # a store did not answer, or samples were dropped
    is_partial: bool = msgspec.field(default=False, name="isPartial")  # VictoriaMetrics' way


_decode_points = msgspec.json.Decoder(list[tuple[float, str]]).decode


class Prometheus:
    """Each query has a connection of its own, so there is nothing to close.

    Every failure is a `PrometheusError`, and so is a partial reply. Values that are NaN or infinite
    are left out.
    """

    def __init__(self, settings: PrometheusSettings) -> None:
        self.settings = settings
        self.name = settings.name
        is_https = urlsplit(settings.address).scheme == "https"
        try:
            tls = _tls_context(settings.tls) if is_https else None
        except CredentialError as error:
            problem = _in_own_words(str(error), settings.tls)
            raise UserError(f"the tls of Prometheus at {self.name}: {problem}") from None
        timeout = seconds(settings.timeout)
        self._http = HttpClient(settings.address, timeout, tls, settings.tls.server_name)
        self._params = dict(parse_qsl(self._http.url.query))

    def selector(self, metric: str, *matchers: str) -> str:
        """`metric{matchers}` with the base filter. `promql` makes matchers from users' text."""
        base = self.settings.base_filter.strip().removesuffix(",")
        return f"{metric}{{{','.join(filter(None, (*matchers, base)))}}}"

    async def query(self, expression: str, at: float | None = None) -> list[Sample]:
        """Evaluate an instant vector at a Unix time, or else now."""
        when = {} if at is None else {"time": f"{at:.3f}"}
        results = await self._results("query", query=expression, **when)
        try:
            samples = [Sample(each.metric, float(each.value[1])) for each in results if each.value]
        except ValueError as error:
            raise self._error(f"unreadable reply: {error}") from None
        return [sample for sample in samples if np.isfinite(sample.value)]

    async def query_range(
        self, expression: str, start: float, end: float, step: float
    ) -> list[Series]:
        """Both ends are included. Prometheus refuses more than 11,000 steps."""
        span = {"start": f"{start:.3f}", "end": f"{end:.3f}", "step": f"{step:.3f}"}
        results = await self._results("query_range", query=expression, **span)
        try:
            return [series for series in map(_series, results) if len(series.times)]
        except ValueError as error:
            raise self._error(f"unreadable reply: {error}") from None

    async def _results(self, path: str, **params: str) -> list[_Result]:
        status, body = await self._send(path, params)
        if status in (401, 403):  # a gateway's page may repeat the credential
            raise self._error(f"status {status}; check the credentials")
        try:
            reply = msgspec.json.decode(body, type=_Reply)
        except (ValueError, RecursionError):
            raise self._error(f"status {status} without a query result") from None
        if status != 200 or reply.status != "success" or reply.data is None:
            raise self._error(f"status {status}: {reply.error or 'no result'}")
        warnings = [each for each in reply.warnings or () if not each.startswith(_REMARK)]
        if warnings or reply.is_partial:
            raise self._error(": ".join(["the reply is partial", *warnings[:1]]))
        return reply.data.result or []

    async def _send(self, path: str, params: dict[str, str]) -> tuple[int, bytes]:
        if not self.settings.address:
            raise PrometheusError("no Prometheus address is set")
        method, content = "GET", {"params": self._params | params}
        if len(params["query"]) > _MAX_QUERY_IN_URL:
            method, content = "POST", {"params": self._params, "data": params}
        url, login = f"{self._http.base}/api/v1/{path}", self._authorization()
        try:
            return await self._http.request(method, url, authorization=login, **content)
        except HttpError as error:
            raise self._error(str(error)) from None

    def _authorization(self) -> str:
        settings = self.settings
        if settings.username:
            login = f"{settings.username}:{settings.password}"
            return basic_authorization(login.encode(errors="surrogateescape"))
        token = settings.bearer_token.strip()
        if file := settings.bearer_token_file:
            try:
                token = Path(file).read_text(errors="replace").strip()
            except OSError as error:
                raise self._error(f"cannot read {file}: {error.strerror}") from None
            if not TOKEN.fullmatch(token):
                raise self._error(f"{file} must hold one token and nothing else")
        return f"Bearer {token}" if token else ""

    def _error(self, problem: str) -> PrometheusError:
        # The server's words may quote the address of a store behind it.
        problem = _ADDRESS.sub(lambda found: redact_address(found[0]), problem)
        return PrometheusError(f"Prometheus at {self.name}: {problem[:_MAX_ERROR_LENGTH]}")


def _series(result: _Result) -> Series:
    points = _decode_points(result.values)
    times = np.array([time for time, _ in points], np.float64)
    values = np.array([float(value) for _, value in points], np.float64)
    finite = np.isfinite(values)
    return Series(result.metric, times[finite], values[finite])


def _in_own_words(problem: str, tls: PrometheusTls) -> str:
    """The loader names the fields of a kubeconfig."""
    names = {
        "certificate-authority": f"caFile {tls.ca_file}",
        "client-certificate": f"certFile {tls.cert_file}",
        "client-key": f"keyFile {tls.key_file}",
    }
    return " ".join(names.get(word, word) for word in problem.split(" "))


def _tls_context(tls: PrometheusTls) -> ssl.SSLContext:
    files = (tls.ca_file, tls.cert_file, tls.key_file)
    ca, certificate, key = (read_pem(Path(file)) if file else None for file in files)
    return build_context(ca, certificate, key, insecure=tls.insecure)
