"""Recording events: cheap for the caller, and sent in the gaps between more urgent writes."""

import asyncio
import contextlib
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge

from moorage.kube import errors
from moorage.kube.client import Client
from moorage.runtime import logs
from moorage.runtime.correlation import Correlator, Event, EventType, Reference
from moorage.runtime.event_api import CORE, EventApi, EventWriter

_TICK_SECONDS = 0.05
_TRICKLE_SECONDS = 0.25  # between events that give way: each costs the server about a binding
_SWEEP_SECONDS = 30
_WARNING_INTERVAL_SECONDS = 60

log = structlog.get_logger()


@dataclass(frozen=True)
class EventLimits:
    capacity: int = 100_000
    concurrency: int = 32
    patience: float = 60  # seconds that an event gives way for
    tries: int = 12
    retry_pause: float = 10


class EventRecorder:
    def __init__(
        self,
        client: Client,
        controller: str,
        registry: CollectorRegistry,
        *,
        api: EventApi = "events.k8s.io/v1",
        limits: EventLimits | None = None,
    ) -> None:
        """`api` is tried first, and the other one is used if the role refuses it."""
        self._controller = controller
        self._limits = limits or EventLimits()
        self._writer = EventWriter(client, api)
        self._dry_run = client.dry_run
        self._queue: deque[Event] = deque()
        self._wake = asyncio.Event()
        self._urgent_work: list[Callable[[], bool]] = []
        self._senders = 0
        self._set_aside = 0
        self._flushing = False
        self._paused_until = self._quiet_until = self._next_drip = 0.0
        Gauge("moorage_events_pending", "Events not yet written.", registry=registry).set_function(
            lambda: self.pending
        )
        self._written = Counter("moorage_events_written", "Event writes.", registry=registry)
        dropped = Counter("moorage_events_dropped", "Events lost.", ["cause"], registry=registry)
        self._dropped = {
            cause: dropped.labels(cause) for cause in ("full", "spam", "rejected", "unreachable")
        }
        self._correlator = Correlator(on_spam=self._dropped["spam"].inc)

    @property
    def pending(self) -> int:
        return len(self._queue) + self._senders + self._set_aside

    def record(
        self,
        regarding: Reference,
        type: EventType,
        reason: str,
        action: str,
        note: str,
        *,
        related: Reference | None = None,
        controller: str = "",
        once: bool = False,
    ) -> None:
        """Queue an event. `controller` replaces the recorder's own name as its reporter.

        With `once`, the caller knows that it will never recur, so it is not remembered.
        """
        if logs.enabled(3):
            key = f"{regarding.namespace}/{regarding.name}".lstrip("/")
            logs.verbose(
                3, "Event", kind=regarding.kind, object=key, type=type, reason=reason, note=note
            )
        if len(self._queue) + self._set_aside >= self._limits.capacity:
            self._drop("full", f"more than {self._limits.capacity} are waiting")
            return
        now = time.time()
        occurrence = Event(
            regarding, related, type, reason, action, note, controller or self._controller, now, now
        )
        if once:
            self._enqueue(occurrence)
        elif event := self._correlator.observe(occurrence, write_repeats=self._writer.kind is CORE):
            self._enqueue(event)

    def give_way(self, busy: Callable[[], bool]) -> None:
        """Send only a trickle while `busy()` is true, as it is while bindings are in flight.

        Events that are too old, or that have nearly filled the buffer, go regardless.
        """
        self._urgent_work.append(busy)

    async def run(self) -> None:
        """Send events until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._sweep())
            while True:
                while not self._queue:
                    self._wake.clear()
                    await self._wake.wait()
                for _ in range(self._senders_wanted()):
                    self._senders += 1
                    tasks.create_task(self._send_from(self._queue.popleft()))
                await asyncio.sleep(_TICK_SECONDS)

    async def flush(self, timeout: float) -> None:
        """Beside `run`: send what waits at full speed, for at most `timeout` seconds."""
        self._flushing, self._paused_until = True, 0
        for event in self._correlator.due(math.inf):
            self._enqueue(event)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while self.pending:
                    await asyncio.sleep(_TICK_SECONDS / 5)
        self._flushing = False
        if self.pending:
            log.warning("Some events were not written in time", events=self.pending)

    def _enqueue(self, event: Event) -> None:
        event.queued_at = time.monotonic()
        self._queue.append(event)
        self._wake.set()

    def _senders_wanted(self) -> int:
        if self._at_full_speed():
            return min(len(self._queue), self._limits.concurrency - self._senders)
        now = time.monotonic()
        if self._senders or now < max(self._paused_until, self._next_drip):
            return 0
        self._next_drip = now + _TRICKLE_SECONDS
        return 1

    def _at_full_speed(self) -> bool:
        now = time.monotonic()
        if not self._queue or now < self._paused_until:
            return False
        return (
            self._flushing
            or len(self._queue) >= 0.9 * self._limits.capacity
            or now - (self._queue[0].queued_at or now) >= self._limits.patience
            or not any(busy() for busy in self._urgent_work)
        )

    async def _send_from(self, first: Event) -> None:
        try:
            await self._send(first)
            while self._at_full_speed():
                await self._send(self._queue.popleft())
                if self._dry_run:  # in which sending never waits
                    await asyncio.sleep(0)
        finally:
            self._senders -= 1

    async def _send(self, event: Event) -> None:
        try:
            await self._writer.write(event)
        except errors.KubeError as error:
            event.tries += 1
            passing = _may_pass(error)
            if passing and event.tries < self._limits.tries:
                self._retry_later(event, error)
                return
            event.queued_at, event.tries = None, 0
            if not errors.namespace_has_gone(error):  # then nobody is left to read it
                self._drop("unreachable" if passing else "rejected", str(error))
            return
        self._written.inc()
        event.queued_at, event.tries, event.written_at = None, 0, time.time()
        repeated_meanwhile = event.count > event.written_count
        write_repeats = self._flushing or self._writer.kind is CORE
        if repeated_meanwhile and self._correlator.repeat(event, write_repeats=write_repeats):
            self._enqueue(event)

    def _retry_later(self, event: Event, error: errors.KubeError) -> None:
        pause = self._limits.retry_pause
        # A 500 may be this event's alone, as when its namespace has a broken webhook.
        if isinstance(error, errors.ApiError) and error.code == 500:
            self._set_aside += 1
            asyncio.get_running_loop().call_later(pause, self._take_back, event)
        else:
            self._paused_until = time.monotonic() + pause
            self._queue.appendleft(event)
            self._wake.set()

    def _take_back(self, event: Event) -> None:
        self._set_aside -= 1
        self._enqueue(event)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            for event in self._correlator.due(time.time()):
                self._enqueue(event)

    def _drop(self, cause: str, why: str) -> None:
        self._dropped[cause].inc()
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _WARNING_INTERVAL_SECONDS
            log.warning("Dropping events", cause=cause, err=why)


def _may_pass(error: errors.KubeError) -> bool:
    if isinstance(error, errors.ApiError):
        return error.code == 429 or error.code >= 500
    return isinstance(error, errors.TransportError | errors.CredentialError | errors.WriteRefused)
