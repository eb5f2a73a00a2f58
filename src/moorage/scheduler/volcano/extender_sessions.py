"""Calls to a Volcano extender, each made inside a session that has shown it the cluster."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

import structlog

from moorage.plugins.volcano.extender import CLOSE, OPEN, Service
from moorage.scheduler.extenders.client import ExtenderClient, ExtenderError
from moorage.scheduler.extenders.settings import ExtenderSettings, ExtenderTls
from moorage.scheduler.volcano.extender_wire import Json, Wire

T = TypeVar("T")

_QUIET_SECONDS = 30.0  # between log lines about one verb

log = structlog.get_logger()


class Sessions:
    """A session stays open until the cluster has changed and `renew` is called."""

    def __init__(self, wire: Wire, in_force: Callable[[], Service | None]) -> None:
        self._wire = wire
        self._in_force = in_force
        self._clients: dict[ExtenderSettings, ExtenderClient] = {}
        self._turning = asyncio.Lock()
        self._service: Service | None = None  # that the present session is with
        self._failure = ""  # why it did not open
        self._changed = False
        self._quiet_until: dict[str, float] = {}

    def note_change(self, *_: object) -> None:
        self._changed = True

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()

    def error(self, service: Service, hook: str, problem: str) -> ExtenderError:
        return self._logged(hook, self._client(service).error(service.verbs[hook], problem))

    async def call(self, service: Service, hook: str, request: Json, reply: type[T]) -> T:
        """Raises `ExtenderError`."""
        async with self._turning:
            if self._service != (current := self._in_force()):
                await self._turn(current, await self._opening(current))
        if self._failure and not service.ignorable:
            raise ExtenderError(self._failure, ignorable=False)
        try:
            return await self._client(service).call(service.verbs[hook], request, reply)
        except ExtenderError as error:
            raise self._logged(hook, error) from None

    async def renew(self) -> None:
        service, before = self._in_force(), self._service
        if service != before or (service and (self._changed or self._failure)):
            opening = await self._opening(service)
            async with self._turning:
                if self._service is before:  # or a call has just done it
                    await self._turn(service, opening)

    async def _opening(self, service: Service | None) -> Json:
        self._changed = False
        return await self._wire.session() if service and OPEN in service.verbs else {}

    async def _turn(self, service: Service | None, opening: Json) -> None:
        if not self._failure:
            await self._tell(self._service, CLOSE, {})
        self._failure = await self._tell(service, OPEN, opening)
        self._service = service

    async def _tell(self, service: Service | None, hook: str, request: Json) -> str:
        """Returns what went wrong, if anything."""
        try:
            if service and hook in service.verbs:
                await self._client(service).send(service.verbs[hook], request)
        except ExtenderError as error:
            return str(self._logged(hook, error))
        return ""

    def _client(self, service: Service) -> ExtenderClient:
        """Those of earlier confs are kept, since calls may still be using them."""
        settings = ExtenderSettings(
            service.url_prefix,
            tls_config=ExtenderTls(insecure=service.insecure),
            http_timeout=f"{service.timeout:f}s",
            ignorable=service.ignorable,
        )
        if settings not in self._clients:
            self._clients[settings] = ExtenderClient(settings)
        return self._clients[settings]

    def _logged(self, hook: str, error: ExtenderError) -> ExtenderError:
        if time.monotonic() >= self._quiet_until.get(hook, 0.0):
            self._quiet_until[hook] = time.monotonic() + _QUIET_SECONDS
            log.warning("A call to the extender failed", err=str(error), ignorable=error.ignorable)
        return error
