"""Opening connections: DNS, proxies and TLS."""

import asyncio
import contextlib
import importlib
import os
import socket
import ssl
from collections.abc import Callable
from functools import partial
from typing import Any

import aiohttp
from aiohttp.http import HttpProcessingError
from yarl import URL

from moorage.errors import UserError
from moorage.kube.connection import Connection
from moorage.kube.errors import TimedOut, TlsError, TransportError
from moorage.kube.proxies import choose_proxy, is_socks, login_headers
from moorage.kube.wire import CUT_SHORT, NOT_HTTP, Wire

CONNECT_SECONDS = 10.0

_KEEPALIVE = (("TCP_KEEPIDLE", 30), ("TCP_KEEPINTVL", 5), ("TCP_KEEPCNT", 3))


class Dialer:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._proxy = proxy = choose_proxy(connection)
        self._http_proxy = proxy if proxy and not is_socks(proxy) else None
        self._new_connector = connector_factory(proxy, limit=0)
        self._connector: aiohttp.TCPConnector | None = None
        self._open: set[Wire] = set()
        self.proxy_headers = login_headers(self._http_proxy) if self._http_proxy else {}

    @property
    def proxy_reads_requests(self) -> bool:
        """With plain HTTP there is no tunnel."""
        return self._http_proxy is not None and not self._connection.uses_tls

    async def close(self) -> None:
        for wire in list(self._open):
            wire.close()
        if self._connector:
            await self._connector.close()

    async def dial(self, tls: ssl.SSLContext | None, timeout: float) -> Wire:
        self._connector = self._connector or self._new_connector()
        request = aiohttp.ClientRequest(
            "GET",
            URL(self._connection.server),
            loop=asyncio.get_running_loop(),
            ssl=tls or True,
            server_hostname=self._connection.tls_server_name or None,
            proxy=self._http_proxy and self._http_proxy.with_user(None),
            proxy_headers=self.proxy_headers,
        )
        limit = min(timeout, CONNECT_SECONDS)
        via = f" through the proxy {self._proxy.host_port_subcomponent}" if self._proxy else ""
        try:
            async with asyncio.timeout(limit):
                lease = await self._connector.connect(request, [], aiohttp.ClientTimeout())
        except TimeoutError:
            raise TimedOut(f"no connection{via} in {limit:g} s", may_have_been_sent=False) from None
        except Exception as error:  # the SOCKS connector has error types of its own
            failure = TlsError if isinstance(error, aiohttp.ClientSSLError) else TransportError
            message = f"cannot connect{via}: {explain(error)}"
            raise failure(message, may_have_been_sent=False) from None
        transport = lease.transport
        if transport is None or transport.is_closing():
            lease.close()
            raise TransportError("the connection closed at once", may_have_been_sent=False)
        _keep_alive(transport.get_extra_info("socket"))

        def release() -> None:
            self._open.discard(wire)
            lease.close()

        wire = Wire(transport, release)
        self._open.add(wire)
        return wire


def connector_factory(proxy: URL | None, *, limit: int) -> Callable[[], aiohttp.TCPConnector]:
    if proxy is None or not is_socks(proxy):
        return partial(aiohttp.TCPConnector, limit=limit)
    try:
        socks = importlib.import_module("aiohttp_socks")
    except ImportError:
        raise UserError("a socks5 proxy needs another package: pip install aiohttp-socks") from None
    return partial(
        socks.ProxyConnector,
        host=proxy.host,
        port=proxy.port or 1080,
        username=proxy.user,
        password=proxy.password,
        rdns=True,
        limit=limit,
    )


def _keep_alive(sock: Any) -> None:
    with contextlib.suppress(OSError):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in _KEEPALIVE:
            if hasattr(socket, option):
                sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)


def explain(error: BaseException) -> str:
    """Say what broke without aiohttp's own text, which can quote request headers."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        error = error.certificate_error
    elif isinstance(error, aiohttp.ClientConnectorError):
        error = error.os_error
    match error:
        case ssl.SSLCertVerificationError():
            return error.verify_message
        case ssl.SSLError():
            return f"TLS: {error.reason or error.strerror}"
        case socket.gaierror():
            return f"DNS: {error.strerror}"
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered {error.status}"
        case aiohttp.ServerDisconnectedError():
            return CUT_SHORT
        case HttpProcessingError():
            return NOT_HTTP
        case OSError() if error.errno and "SSL" not in str(error):
            return os.strerror(error.errno)
    return str(error) or type(error).__name__
