"""HTTP to a service other than the API server, through the proxy that the environment names."""

from typing import Any

import aiohttp
from yarl import URL

from moorage.errors import UserError
from moorage.kube.dialer import connector_factory, explain
from moorage.kube.proxies import is_socks, login_headers, proxy_from_environment

_CONNECTIONS = 100


class ProxyFailure(Exception):
    """The request did not get past the proxy. The message holds no credential."""


class Route:
    """The way to one service. An unusable proxy variable fails its requests, and nothing else."""

    def __init__(self, address: str) -> None:
        url, proxy, self._fault = URL(address), None, ""
        try:
            proxy = proxy_from_environment(url)
            self._new_connector = connector_factory(proxy, limit=_CONNECTIONS)
        except UserError as error:
            self._new_connector, self._fault = aiohttp.TCPConnector, str(error)
        self._proxy = proxy
        self._headers: dict[str, str] = {}
        self._options: dict[str, Any] = {"allow_redirects": False}
        if proxy and not is_socks(proxy):
            self._options["proxy"] = proxy.with_user(None)
            if url.scheme == "https":  # the login opens the tunnel, and must not go through it
                self._options["proxy_headers"] = login_headers(proxy)
            else:
                self._headers = login_headers(proxy)

    def session(self, timeout: float) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=self._new_connector(),
            headers=self._headers,
            timeout=aiohttp.ClientTimeout(timeout),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def send(
        self, session: aiohttp.ClientSession, method: str, url: str, **options: Any
    ) -> tuple[int, bytes]:
        """The status and the body. Raises `ProxyFailure`, or what aiohttp does."""
        if self._fault:
            raise ProxyFailure(self._fault)
        try:
            async with session.request(method, url, **self._options, **options) as response:
                status, body = response.status, await response.read()
        except Exception as error:
            if self._proxy and _is_the_proxys(error):
                raise self._failure(self._proxy, explain(error)) from None
            raise
        if self._proxy and status == 407:
            raise self._failure(self._proxy, "the proxy answered 407")
        return status, body

    def _failure(self, proxy: URL, problem: str) -> ProxyFailure:
        return ProxyFailure(
            f"cannot connect through the proxy {proxy.host_port_subcomponent}: {problem}; "
            "check its variable, or add the host to NO_PROXY"
        )


def _is_the_proxys(error: Exception) -> bool:
    if isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.ClientHttpProxyError):
        return True
    return "socks" in type(error).__module__  # that package is optional, so it is not imported
