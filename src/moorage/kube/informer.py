"""Live, local copies of the cluster's objects."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Generic, TypeVar

from moorage.api.access import Access
from moorage.api.meta import Kind, Object
from moorage.kube.catch_up import catch_up
from moorage.kube.client import Client
from moorage.kube.reflector import Reflector, Timing
from moorage.kube.store import Handler, Store

T = TypeVar("T", bound=Object)

_RECOVERY_SECONDS = 5.0
_DEFAULT_TIMING = Timing()


class Informer(Generic[T]):
    """Every object of one kind that matches the selectors, across all namespaces."""

    def __init__(
        self,
        client: Client,
        kind: Kind[T],
        *,
        field_selector: str = "",
        label_selector: str = "",
        keep_raw: Callable[[T], bool] | None = None,
        timing: Timing = _DEFAULT_TIMING,
    ) -> None:
        self.kind = kind
        self._client = client
        self._timing = timing
        self._started = False
        self._recovered_from = 0  # failures
        self._store: Store[T] = Store()
        self._reflector = Reflector(client, kind, self._store, timing)
        self._reflector.selectors = _selectors(field_selector, label_selector)
        if keep_raw:
            self._store.keep_raw.append(keep_raw)
        self.store: Mapping[str, T] = self._store.objects  # by `Object.key`

    @property
    def served(self) -> bool:
        """False while the cluster lacks an optional kind."""
        return self._reflector.served

    @property
    def access(self) -> Access:
        """While it is `FORBIDDEN`, the store is empty or stale, and proves nothing."""
        return self._reflector.access

    @property
    def is_dispensable(self) -> bool:
        """Whether the process goes on while the kind is forbidden."""
        return self._reflector.is_dispensable

    @property
    def synced(self) -> bool:
        return self._reflector.synced.is_set()

    @property
    def settled(self) -> bool:
        """Whether it is synced, or else forbidden and done without."""
        return self._reflector.settled.is_set()

    @property
    def whole(self) -> bool:
        """False while a list is going into the store, which then lacks objects that exist.

        That happens again after `synced`, as when an optional kind vanishes or comes back.
        """
        return self._reflector.whole.is_set()

    @property
    def last_error(self) -> str:
        """Why the informer is not following the cluster just now; empty while it is."""
        return self._reflector.last_error

    @property
    def may_be_behind(self) -> bool:
        """From a failure until `recover`: a watch that is open again has yet to replay."""
        return self._recovered_from != self._reflector.failures

    def raw(self, key: str) -> bytes | None:
        """The JSON of an object that `keep_raw` chose. It may lack `kind` and `apiVersion`."""
        return self._store.raw.get(key)

    def subscribe(self, handler: Handler[T]) -> None:
        """Call `handler(old, new)` for what is already known, then for each change.

        `old` is None for an add and `new` for a delete; a new UID under an old name is a delete,
        then an add. Handlers must not block, and one that raises ends `run`.
        """
        self._store.subscribe(handler)

    def unsubscribe(self, handler: Handler[T]) -> None:
        self._store.unsubscribe(handler)

    def do_without(self, handler: Callable[[Access], None]) -> None:
        """Let the process start while the kind is forbidden, and tell `handler` of its `access`."""
        self._reflector.is_dispensable = True
        self._reflector.on_access.append(handler)
        if self.access is not Access.READABLE:
            handler(self.access)

    def widen(
        self,
        *,
        field_selector: str = "",
        label_selector: str = "",
        keep_raw: Callable[[T], bool] | None = None,
    ) -> None:
        """Cover a further user's needs too: a selector on which users differ is dropped."""
        current, wanted = self._reflector.selectors, _selectors(field_selector, label_selector)
        shared = {name: text for name, text in current.items() if wanted.get(name) == text}
        new_raw = keep_raw is not None and keep_raw not in self._store.keep_raw
        if self._started and (shared != current or new_raw):
            raise RuntimeError(f"the informer for {self.kind!r} cannot widen once it has started")
        self._reflector.selectors = shared
        if keep_raw and new_raw:
            self._store.keep_raw.append(keep_raw)

    async def run(self) -> None:
        """Follow the cluster until cancelled. Failures back off and never give up."""
        self._started = True
        await self._reflector.run()

    async def wait_synced(self) -> None:
        """Return once the first list has reached every handler, or is done without."""
        await self._reflector.settled.wait()

    async def recover(self) -> None:
        """If it follows the cluster again after a failure, wait a while for what it missed."""
        if self.may_be_behind and self.synced and not self.last_error:
            failures = self._reflector.failures
            with suppress(TimeoutError):
                await asyncio.wait_for(self.catch_up(), _RECOVERY_SECONDS)
                self._recovered_from = failures

    async def catch_up(self) -> None:
        """Return once handlers have heard of all that the API server held at this call."""
        await self.wait_synced()
        await catch_up(self._client, self.kind, self._reflector, self._timing)


class Informers:
    """One informer a kind for the whole process. Ask for each before `run`."""

    def __init__(self, client: Client, *, timing: Timing = _DEFAULT_TIMING) -> None:
        self._client = client
        self._timing = timing
        self._started = False
        self._by_kind: dict[Kind[Any], Informer[Any]] = {}

    def of(
        self,
        kind: Kind[T],
        field_selector: str = "",
        keep_raw: Callable[[T], bool] | None = None,
        *,
        label_selector: str = "",
    ) -> Informer[T]:
        """The result may hold more than the selectors ask for, if others need more."""
        informer = self._by_kind.get(kind)
        if informer is None:
            if self._started:
                raise RuntimeError(f"{kind!r} must be asked for before the informers start")
            informer = self._by_kind[kind] = Informer(
                self._client,
                kind,
                field_selector=field_selector,
                label_selector=label_selector,
                timing=self._timing,
            )
        informer.widen(
            field_selector=field_selector, label_selector=label_selector, keep_raw=keep_raw
        )
        return informer

    @property
    def synced(self) -> bool:
        return all(informer.settled for informer in self._by_kind.values())

    def all(self) -> list[Informer[Any]]:
        return list(self._by_kind.values())

    async def run(self) -> None:
        """Run until cancelled, even with no informers."""
        self._started = True
        async with asyncio.TaskGroup() as group:
            for kind, informer in self._by_kind.items():
                group.create_task(informer.run(), name=f"informer {kind!r}")
            await asyncio.Event().wait()

    async def wait_synced(self) -> None:
        for informer in self.all():
            await informer.wait_synced()

    async def catch_up(self) -> None:
        async with asyncio.TaskGroup() as group:
            for informer in self.all():
                group.create_task(informer.catch_up())


async def wait_whole(*informers: Informer[Any]) -> None:
    """Return at a moment when all are `whole`. They stay so until the caller's next `await`."""
    while partial := [informer for informer in informers if not informer.whole]:
        await partial[0]._reflector.whole.wait()


def _selectors(field_selector: str, label_selector: str) -> dict[str, str]:
    named = {"fieldSelector": field_selector, "labelSelector": label_selector}
    return {name: text for name, text in named.items() if text}
