"""HTTP to a service other than the API server: Prometheus, Elasticsearch or an extender."""

import ssl
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from moorage.errors import UserError
from moorage.kube.dialer import connector_factory, explain
from moorage.kube.proxies import is_socks, login_headers, proxy_from_environment
from moorage.runtime.urls import split_login

_CONNECTIONS = 100


class HttpError(Exception):
    """No answer came. The message holds no credential."""

    def __init__(self, message: str, *, may_have_acted: bool = False) -> None:
        super().__init__(message)
        self.may_have_acted = may_have_acted  # the request may have reached the service


class HttpClient:
    """It sends the login in the address, and goes through the proxy that the environment names.

    An unusable proxy variable fails its requests, and nothing else. Only a client with
    `keep_alive` holds connections between requests, and must be closed.
    """

    def __init__(
        self,
        address: str,
        timeout: float,
        tls: ssl.SSLContext | None,
        server_name: str = "",
        *,
        keep_alive: bool = False,
    ) -> None:
        self.url, self._login = split_login(address)
        self.base = self.url._replace(query="", fragment="").geturl().rstrip("/")
        self._timeout, self._keep_alive = timeout, keep_alive
        self._session: aiohttp.ClientSession | None = None
        proxy, self._fault = None, ""
        try:
            proxy = proxy_from_environment(URL(self.base))
            self._new_connector = connector_factory(proxy, limit=_CONNECTIONS)
        except UserError as error:
            self._fault = str(error)
        self._proxy = proxy
        self._headers: dict[str, str] = {}
        self._options: dict[str, Any] = {"allow_redirects": False}
        if tls:
            self._options |= {"ssl": tls, "server_hostname": server_name or None}
        if proxy and not is_socks(proxy):
            self._options["proxy"] = proxy.with_user(None)
            if self.url.scheme == "https":  # the login opens the tunnel, and must not go through it
                self._options["proxy_headers"] = login_headers(proxy)
            else:
                self._headers = login_headers(proxy)

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def request(
        self, method: str, url: str, *, authorization: str = "", json: Any = None, **content: Any
    ) -> tuple[int, bytes]:
        """The status and the body, or `HttpError`. `content` is aiohttp's `params` and `data`."""
        if self._fault:
            raise HttpError(self._fault)
        login = authorization or self._login
        headers = self._headers | ({"Authorization": login} if login else {})
        session = self._session or self._new_session()
        if self._keep_alive:
            self._session = session
        try:
            if json is not None:
                headers["Content-Type"] = "application/json"
                content["data"] = msgspec.json.encode(json)
            sent = session.request(method, url, headers=headers, **self._options, **content)
            async with sent as response:
                status, body = response.status, await response.read()
        except Exception as error:
            if self._proxy and _is_the_proxys(error):
                raise _proxy_failure(self._proxy, explain(error)) from None
            if isinstance(error, aiohttp.ClientError | TimeoutError | ValueError):
                raise self._failure(error) from None
            raise
        finally:
            if not self._keep_alive:
                await session.close()
        if self._proxy and status == 407:
            raise _proxy_failure(self._proxy, "the proxy answered 407")
        return status, body

    def _new_session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=self._new_connector(),
            timeout=aiohttp.ClientTimeout(self._timeout),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    def _failure(self, error: Exception) -> HttpError:
        """aiohttp's own texts may quote the request, so they are left out."""
        match error:
            case aiohttp.ClientConnectorCertificateError():
                return HttpError(
                    f"its certificate is not trusted: {explain(error)}; check its CA and its name"
                )
            case aiohttp.ClientConnectorError():
                return HttpError(f"cannot connect: {explain(error)}")
            case TimeoutError():
                return HttpError(f"no answer within {self._timeout:g}s", may_have_acted=True)
            case aiohttp.ClientError():
                return HttpError(type(error).__name__, may_have_acted=True)
        # Such as a server name that TLS cannot send.
        return HttpError(f"cannot make the request: {type(error).__name__}")


def _proxy_failure(proxy: URL, problem: str) -> HttpError:
    return HttpError(
        f"cannot connect through the proxy {proxy.host_port_subcomponent}: {problem}; "
        "check its variable, or add the host to NO_PROXY"
    )


def _is_the_proxys(error: Exception) -> bool:
    if isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.ClientHttpProxyError):
        return True
    return "socks" in type(error).__module__  # that package is optional, so it is not imported
