"""HTTP/1.1 to one server over kept-alive connections.

No client library's session is used: each costs more CPU than the rest of a request, and sends from
another task or thread, whereas the write guard must run with nothing between it and the wire.
"""

import ssl
import time
from collections.abc import Callable

import msgspec
from yarl import URL

from moorage.kube.connection import Connection
from moorage.kube.credentials import Identity
from moorage.kube.dialer import Dialer, explain
from moorage.kube.errors import TimedOut, TransportError
from moorage.kube.wire import Broken, Silent, Wire

IDLE_SECONDS = 30.0  # below the idle limits of the API server and of cloud load balancers


class Stream:
    """A body that is read as it arrives. Whoever opened it closes it."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._closed = False

    async def read(self, timeout: float) -> bytes:
        """Return the next bytes, or none at a clean end or once closed."""
        if self._closed:
            return b""
        try:
            return await self._wire.read(timeout)
        except Broken as error:
            if self._closed:
                return b""
            raise _failure(error, f"silent for {timeout:g} s") from None

    def close(self) -> None:
        """End the stream, also for a `read` that is waiting."""
        self._closed = True
        self._wire.close()


class Reply(msgspec.Struct, gc=False):
    code: int
    body: bytes = b""
    retry_after: str = ""
    stream: Stream | None = None
    date: bytes = b""


class Transport:
    def __init__(self, connection: Connection, user_agent: str) -> None:
        url = URL(connection.server)
        self._dialer = Dialer(connection)
        self._idle: list[tuple[Wire, ssl.SSLContext | None, float]] = []  # and when it expires
        self._closed = False
        self._prefix = url.raw_path.rstrip("/")
        headers = [
            ("Host", url.host_port_subcomponent),
            ("User-Agent", " ".join(user_agent.split())),
            ("Accept", "application/json"),
            *connection.impersonation,
        ]
        if self._dialer.proxy_reads_requests:
            self._prefix = connection.server
            headers += self._dialer.proxy_headers.items()
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in headers)

    async def close(self) -> None:
        self._closed = True
        await self._dialer.close()

    def drop_idle(self) -> None:
        while self._idle:
            self._idle.pop()[0].close()

    async def send(
        self,
        method: str,
        target: str,
        body: bytes,
        content_type: str,
        identity: Identity,
        timeout: float,
        guard: Callable[[], None] | None = None,
        streaming: bool = False,
    ) -> Reply:
        """Make one attempt. With `streaming`, a 200 reply carries a stream in place of a body."""
        head = f"{method} {self._prefix}{target} HTTP/1.1\r\n{self._headers}"
        if identity.authorization:
            head += f"Authorization: {identity.authorization}\r\n"
        if method != "GET":
            head += f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n"
        request = f"{head}\r\n".encode() + body
        if self._closed:
            raise TransportError("the client is closed", may_have_been_sent=False)
        wire = self._reuse(identity.tls) or await self._dialer.dial(identity.tls, timeout)
        try:
            if guard:
                guard()
            await wire.send(request, timeout, streaming=streaming)
        except Broken as error:
            self.drop_idle()  # whatever broke this connection has probably broken them too
            raise _failure(error, f"no answer in {timeout:g} s") from None
        except BaseException:
            wire.close()
            raise
        if streaming and wire.code == 200:
            return Reply(200, stream=Stream(wire))
        self._idle.append((wire, identity.tls, time.monotonic() + IDLE_SECONDS))
        return Reply(wire.code, wire.take_body(), wire.retry_after, date=wire.date)

    def _reuse(self, tls: ssl.SSLContext | None) -> Wire | None:
        idle, now = self._idle, time.monotonic()
        while idle and idle[0][2] < now:
            idle.pop(0)[0].close()
        while idle:
            wire, its_tls, _ = idle.pop()
            if its_tls is tls and wire.usable:
                return wire
            wire.close()
        return None


def _failure(error: Broken, silence: str) -> TransportError:
    if isinstance(error, Silent):
        return TimedOut(silence, may_have_been_sent=True)
    return TransportError(explain(error.__cause__ or error), may_have_been_sent=True)
