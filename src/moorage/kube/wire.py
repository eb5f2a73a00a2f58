"""One open HTTP/1.1 connection: a request goes out, and its reply comes back."""

import asyncio
import math
import time
from collections.abc import Callable

import httptools

from moorage.kube.warnings import note_warning

CUT_SHORT = "the connection closed before the answer was complete"
NOT_HTTP = "the answer was not HTTP"

_MOST_UNREAD_BYTES = 2**20  # of a stream, before its sender is made to wait


class Broken(Exception):
    """The connection is closed, and no more of the reply will come."""


class Silent(Broken):
    """It was closed because the time for an answer ran out."""


class Wire(asyncio.Protocol):
    """Takes over a connected transport. `release` is called once, when it is closed."""

    def __init__(self, transport: asyncio.Transport, release: Callable[[], None]) -> None:
        self.code = 0
        self.retry_after = ""
        self.date = b""
        self._closed = False
        self._transport = transport
        self._release = release
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._expecting = False
        self._streaming = False
        self._delimited = False  # by a length or by chunks; otherwise the body ends at the close
        self._pieces: list[bytes] = []
        self._unread = 0
        self._failure: Broken | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._deadline = self._alarm_at = math.inf
        self._alarm: asyncio.TimerHandle | None = None
        transport.set_protocol(self)

    @property
    def usable(self) -> bool:
        return not self._closed and not self._transport.is_closing()

    def send(self, request: bytes, timeout: float, *, streaming: bool) -> asyncio.Future[None]:
        """Wait on the result for the whole reply, or with `streaming` for the head of a 200."""
        self.code, self.retry_after, self.date = 0, "", b""
        self._expecting, self._streaming, self._delimited = True, streaming, False
        self._transport.write(request)
        return self._wait(timeout)

    def take_body(self) -> bytes:
        """What has come since the last call."""
        body = b"".join(self._pieces)
        self._pieces.clear()
        return body

    async def read(self, timeout: float) -> bytes:
        """The next bytes of a stream, or none at its clean end."""
        if not self._pieces and self._expecting:
            if self._failure:
                raise self._failure
            await self._wait(timeout)
        if self._unread > _MOST_UNREAD_BYTES and not self._closed:
            self._transport.resume_reading()
        self._unread = 0
        return self.take_body()

    def close(self, failure: Broken | None = None) -> None:
        """Whoever waits for a reply, or for more of one, gets `failure`."""
        if self._closed:
            return
        self._closed = True
        self._failure = failure or Broken(CUT_SHORT)
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_exception(self._failure)
        if self._alarm:
            self._alarm.cancel()
        self._transport.abort()  # a polite TLS shutdown would wait on a peer that may be dead
        self._release()

    def _wait(self, timeout: float) -> asyncio.Future[None]:
        # One alarm that is put off when it rings costs far less than a timer for each request.
        self._deadline = time.monotonic() + timeout
        if self._deadline < self._alarm_at:
            self._set_alarm()
        self._waiter = self._loop.create_future()
        return self._waiter

    def _set_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm_at = self._deadline
        self._alarm = self._loop.call_later(self._deadline - time.monotonic(), self._ring)

    def _ring(self) -> None:
        if self._waiter is None or self._waiter.done():
            self._alarm_at = math.inf
        elif self._deadline > self._alarm_at:
            self._set_alarm()
        else:
            self.close(Silent())

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    # The event loop calls these two.

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.close(Broken(NOT_HTTP))

    def connection_lost(self, exc: Exception | None) -> None:
        if exc is None and self.code and not self._delimited and not self._closed:
            self._expecting = False
            self._wake()
        failure = Broken(CUT_SHORT)
        failure.__cause__ = exc
        self.close(failure)
        # A wire is in reference cycles, and a quiet process may collect none for hours.
        del self._transport  # which has some 200 kB of TLS buffers

    # The parser calls the rest. What they raise comes out of `feed_data` as its own error.

    def on_message_begin(self) -> None:
        if not self._expecting:  # such as a 408 while idle, which must not answer the next request
            raise Broken

    def on_header(self, name: bytes, value: bytes) -> None:
        match name.lower():
            case b"content-length":
                self._delimited = True
            case b"transfer-encoding" if value.lower().endswith(b"chunked"):
                self._delimited = True
            case b"retry-after":
                self.retry_after = value.decode("latin-1").strip()
            case b"date":
                self.date = value
            case b"warning":
                note_warning(value)

    def on_headers_complete(self) -> None:
        code = self._parser.get_status_code()
        if code >= 200:  # a lower one only says that the answer is on its way
            self.code = code
            self._streaming = self._streaming and code == 200
            if self._streaming:
                self._wake()

    def on_body(self, piece: bytes) -> None:
        self._pieces.append(piece)
        if self._streaming:
            before, self._unread = self._unread, self._unread + len(piece)
            if before <= _MOST_UNREAD_BYTES < self._unread:
                self._transport.pause_reading()
            self._wake()

    def on_message_complete(self) -> None:
        if self.code:
            self._expecting = False
            self._wake()
            if not self._parser.should_keep_alive():
                self.close()
