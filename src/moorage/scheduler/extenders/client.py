"""HTTP to one extender."""

import base64
import ssl
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from moorage.api.decode import convert
from moorage.errors import UserError
from moorage.kube.errors import CredentialError
from moorage.kube.tls import build_context, read_pem
from moorage.runtime.http_client import HttpClient, HttpError
from moorage.runtime.urls import without_credentials
from moorage.scheduler.extenders.settings import ExtenderSettings, ExtenderTls

T = TypeVar("T")

_FROM_A_GATEWAY = (502, 503, 504)


class ExtenderError(Exception):
    def __init__(self, message: str, *, ignorable: bool, may_have_acted: bool = False) -> None:
        super().__init__(message)
        self.ignorable = ignorable
        self.may_have_acted = may_have_acted


class ExtenderClient:
    def __init__(self, settings: ExtenderSettings) -> None:
        self.settings = settings
        self.name = without_credentials(settings.url_prefix)
        try:
            tls = _tls_context(settings.tls_config)
        except (CredentialError, ValueError) as error:
            raise UserError(f"the tlsConfig of the extender at {self.name}: {error}") from None
        server_name = settings.tls_config.server_name
        self._http = HttpClient(
            settings.url_prefix, settings.timeout, tls, server_name, keep_alive=True
        )
        self._prefix = self._http.url.geturl().rstrip("/")

    async def close(self) -> None:
        await self._http.close()

    def error(self, verb: str, problem: str, *, may_have_acted: bool = False) -> ExtenderError:
        return ExtenderError(
            f"extender {self.name} failed {verb}: {problem}",
            ignorable=self.settings.ignorable,
            may_have_acted=may_have_acted,
        )

    async def call(self, verb: str, request: dict[str, Any], reply: type[T]) -> T:
        """Reply keys match in any letter case, so `reply` names them in lower case."""
        body = await self.send(verb, request)
        try:
            return convert(lower_keys(msgspec.json.decode(body)), reply)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise self.error(verb, f"unreadable reply: {error}", may_have_acted=True) from None

    async def send(self, verb: str, request: dict[str, Any]) -> bytes:
        url = f"{self._prefix}/{verb}"
        try:
            status, body = await self._http.request("POST", url, json=request)
        except HttpError as error:
            raise self.error(verb, str(error), may_have_acted=error.may_have_acted) from None
        if status != 200:
            unknown = status in _FROM_A_GATEWAY
            raise self.error(verb, f"status {status}", may_have_acted=unknown)
        return body


def lower_keys(value: Any) -> Any:
    """Lower the keys of an object, or of each object in a list. Nested keys may be node names."""
    if isinstance(value, list):
        return [lower_keys(item) for item in value]
    return {key.lower(): item for key, item in value.items()} if isinstance(value, dict) else value


def _tls_context(tls: ExtenderTls) -> ssl.SSLContext:
    def pem(data: str, file: str) -> bytes | None:
        return base64.b64decode(data) if data else read_pem(Path(file) if file else None)

    return build_context(
        pem(tls.ca_data, tls.ca_file),
        pem(tls.cert_data, tls.cert_file),
        pem(tls.key_data, tls.key_file),
        insecure=tls.insecure,
    )
