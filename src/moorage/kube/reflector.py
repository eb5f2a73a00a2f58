"""List, then watch, for ever: what keeps a store equal to the API server."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

import msgspec
import structlog

from moorage.api.access import Access
from moorage.api.meta import Kind, Object
from moorage.kube.client import Client
from moorage.kube.discovery import is_absent, is_served
from moorage.kube.errors import (
    ApiError,
    Forbidden,
    Gone,
    KubeError,
    MalformedReply,
    NotFound,
    TimedOut,
)
from moorage.kube.pacing import Backoff
from moorage.kube.pages import Slices, decode_or_skip, identify, read_pages
from moorage.kube.paths import collection_path, with_query
from moorage.kube.store import Store
from moorage.kube.watch import Event, Watch

log = structlog.get_logger()

T = TypeVar("T", bound=Object)

_SHORTEST_HEALTHY_WATCH_SECONDS = 1.0


class Timing(msgspec.Struct, frozen=True):
    """An informer's waits, in seconds."""

    first_backoff: float = 0.8
    longest_backoff: float = 30.0
    silence: float = 75.0  # a watch is then taken for dead; bookmarks come about every 60 s
    unserved_poll: float = 5.0
    settle: float = 0.25  # a fresh watch is then taken to have replayed its backlog


class Reflector(Generic[T]):
    def __init__(self, client: Client, kind: Kind[T], store: Store[T], timing: Timing) -> None:
        self.selectors: dict[str, str] = {}
        self.version = ""  # everything up to here has reached the store; empty if a list is due
        self.served = True
        self.access = Access.READABLE
        self.on_access: list[Callable[[Access], None]] = []
        self.is_dispensable = kind.may_be_forbidden
        self.synced = asyncio.Event()
        self.settled = asyncio.Event()  # synced, or else forbidden and done without
        self.whole = asyncio.Event()  # clear while a list is on its way into the store
        self.whole.set()
        self.watch: Watch | None = None
        self.backing_off = False
        self.last_error = ""
        self.failures = 0
        self._client = client
        self._kind = kind
        self._store = store
        self._timing = timing
        self._activate = asyncio.Event()

    def reconnect(self) -> None:
        """Cut any wait short, and let the next `watch` be one that is requested after this call."""
        self._activate.set()
        if self.watch:
            self.watch.close()
            self.watch = None

    async def run(self) -> None:
        backoff = Backoff(self._timing.first_backoff, self._timing.longest_backoff)
        while True:
            self._activate.clear()
            just_listed = not self.version
            try:
                if just_listed:
                    await self._list()
                await self._follow()
            except KubeError as error:
                wait = await self._recover(error, backoff, just_listed)
                self.backing_off = True
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(wait):
                        await self._activate.wait()
                self.backing_off = False

    async def _recover(self, error: KubeError, backoff: Backoff, just_listed: bool) -> float:
        """Return how long to wait before trying again."""
        kind = repr(self._kind)
        if isinstance(error, Forbidden):
            await self._note_refusal(error)
        elif self._kind.optional and isinstance(error, NotFound):
            self._set_access(Access.UNSERVED)
        forbidden = self._kind.may_be_forbidden and isinstance(error, Forbidden)
        # A refusal that comes after a list has worked is a passing fault, and must empty nothing.
        passing = forbidden and self.synced.is_set() and self._store.objects
        if not passing and await is_absent(self._client, self._kind, error):
            self.version = self.last_error = ""
            await self._replace({}, {})
            if self.served and self.access is Access.UNSERVED:
                log.info("Waiting for a kind that the cluster does not serve", kind=kind)
            self.served = False
            self.synced.set()
            self.settled.set()
            return self._timing.unserved_poll
        if _needs_relist(error):
            self.version = ""
            if isinstance(error, Gone) and not just_listed:
                log.info("The watch fell too far behind; listing again", kind=kind)
                return 0
        self.last_error = str(error)
        self.failures += 1
        if self.is_dispensable and isinstance(error, Forbidden):
            self.settled.set()
            return min(backoff.next(), self._timing.unserved_poll)
        wait = backoff.next()
        log.warning("Cannot list or watch", kind=kind, error=str(error), retry_in=round(wait, 1))
        return wait

    async def _note_refusal(self, error: Forbidden) -> None:
        """Authorisation comes before routing, so the kind may not even exist."""
        access = Access.FORBIDDEN
        if self._kind.optional:
            try:
                access = access if await is_served(self._client, self._kind) else Access.UNSERVED
            except KubeError:
                access = access if self.access is Access.READABLE else self.access
        if self.is_dispensable and access is Access.FORBIDDEN and access is not self.access:
            kind = repr(self._kind)
            log.warning("Going on without a kind that may not be read", kind=kind, err=str(error))
        self._set_access(access)

    def _set_access(self, access: Access) -> None:
        if access is not self.access:
            self.access = access
            for handler in self.on_access:
                handler(access)

    async def _list(self) -> None:
        target = with_query(collection_path(self._kind), self.selectors)
        known = self._store.objects
        listed: dict[str, T] = {}
        raw: dict[str, bytes] = {}

        def start() -> None:
            listed.clear()
            raw.clear()

        def take(data: msgspec.Raw) -> None:
            new = decode_or_skip(self._kind, data)
            named = identify(data) if new is None else new
            key = named.key
            old = known.get(key)
            if (
                old is not None
                and old.metadata.uid == named.metadata.uid
                and (new is None or old.metadata.resource_version == new.metadata.resource_version)
            ):
                listed[key] = old  # so that a relist holds no second copy of the cluster
            elif new is not None:
                listed[key] = new
                kept = self._store.raw_to_keep(new, data)
                if not self.synced.is_set():
                    # Until `synced`, absence proves nothing, so handlers may hear of each at once.
                    self.whole.clear()
                    self._store.put(new, kept)
                elif kept is not None:
                    raw[key] = kept

        async def fetch(paging: Mapping[str, str | int]) -> bytes:
            # Only the first page pays: 150,000 pods at 5 requests a second would take a minute.
            first = "continue" not in paging
            return await self._client.request("GET", target, params=paging, throttled=first)

        version = await read_pages(fetch, start, take)
        if not version:
            raise MalformedReply("the list has no resourceVersion to watch from")
        if self.access is Access.UNSERVED:
            log.info("The cluster now serves a kind", kind=repr(self._kind))
        self.served = True
        await self._replace(listed, raw)
        self.version = version
        self.synced.set()
        self.settled.set()

    async def _replace(self, listed: dict[str, T], raw: dict[str, bytes]) -> None:
        store, slices = self._store, Slices()
        self.whole.clear()
        for key in list(store.objects):
            if key not in listed:
                store.remove(key)
            if slices.used_up():
                await slices.pause()
        for key, new in listed.items():
            if store.objects.get(key) is not new:
                store.put(new, raw.get(key))
            if slices.used_up():
                await slices.pause()
        self.whole.set()

    async def _follow(self) -> None:
        self._activate.clear()
        since, started = self.version, time.monotonic()
        watch = await Watch.open(self._client, self._kind, self.selectors, since)
        try:
            if self._activate.is_set():
                return
            self.watch, self.last_error = watch, ""
            if self.is_dispensable and self.access is Access.FORBIDDEN:
                log.info("A kind may now be read", kind=repr(self._kind))
            self._set_access(Access.READABLE)  # not at the list, which a role may allow alone
            while (lines := await watch.next_lines(self._timing.silence)) is not None:
                slices = Slices()
                for line in lines:
                    if line:
                        self._apply(watch.parse(line))
                    if slices.used_up():
                        await slices.pause()
        except TimedOut:
            log.info("The watch went silent; opening another", kind=repr(self._kind))
            self._client.drop_idle_connections()
            return
        finally:
            self.watch = None
            watch.close()
        brief = time.monotonic() - started < _SHORTEST_HEALTHY_WATCH_SECONDS
        if brief and self.version == since and not self._activate.is_set():
            raise KubeError("the watch ended at once")

    def _apply(self, event: Event) -> None:
        store = self._store
        new = None
        if event.type in ("ADDED", "MODIFIED"):
            new = decode_or_skip(self._kind, event.object)
        if new is not None:
            store.put(new, store.raw_to_keep(new, event.object))
            self.version = new.metadata.resource_version
            return
        named = identify(event.object)
        old = store.objects.get(named.key)
        # An undecodable update leaves the last good state of the same object in place.
        if old is not None and (event.type == "DELETED" or old.metadata.uid != named.metadata.uid):
            store.remove(named.key)
        self.version = named.metadata.resource_version or self.version


def _needs_relist(error: KubeError) -> bool:
    if isinstance(error, Gone | NotFound | MalformedReply):
        return True
    causes = error.details.get("causes") or () if isinstance(error, ApiError) else ()
    return any(cause.get("reason") == "ResourceVersionTooLarge" for cause in causes)
