"""HTTP to one extender."""

import base64
import ssl
from pathlib import Path
from typing import Any, TypeVar

import aiohttp
import msgspec

from moorage.api.decode import convert
from moorage.errors import UserError
from moorage.kube.errors import CredentialError
from moorage.kube.tls import build_context, read_pem
from moorage.runtime.outside import ProxyFailure, Route
from moorage.runtime.urls import split_login, without_credentials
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
        url, login = split_login(settings.url_prefix)
        self.name = without_credentials(settings.url_prefix)
        self._prefix = url.geturl().rstrip("/")
        self._route = Route(self._prefix)
        self._headers = {"Content-Type": "application/json"}
        if login:
            self._headers["Authorization"] = login
        try:
            self._tls = _tls_context(settings.tls_config)
        except (CredentialError, ValueError) as error:
            raise UserError(f"the tlsConfig of the extender at {self.name}: {error}") from None
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._session:
            await self._session.close()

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
        self._session = self._session or self._route.session(self.settings.timeout)
        try:
            status, body = await self._route.send(
                self._session,
                "POST",
                f"{self._prefix}/{verb}",
                data=msgspec.json.encode(request),
                headers=self._headers,
                ssl=self._tls,
                server_hostname=self.settings.tls_config.server_name or None,
            )
        except ProxyFailure as error:
            raise self.error(verb, str(error)) from None
        except aiohttp.ClientConnectorCertificateError as error:
            why = getattr(error.certificate_error, "verify_message", error.certificate_error)
            problem = f"its certificate is not trusted: {why}; check its CA and its name"
            raise self.error(verb, problem) from None
        except aiohttp.ClientConnectorError as error:
            raise self.error(verb, str(error)) from None
        except TimeoutError:
            problem = f"no answer within {self.settings.timeout:g}s"
            raise self.error(verb, problem, may_have_acted=True) from None
        except aiohttp.ClientError as error:
            raise self.error(verb, type(error).__name__, may_have_acted=True) from None
        except ValueError as error:  # such as a serverName that TLS cannot send
            raise self.error(verb, f"cannot make the request: {type(error).__name__}") from None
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
