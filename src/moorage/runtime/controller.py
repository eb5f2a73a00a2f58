"""A controller: changes to objects become keys, and workers reconcile each key."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

import structlog

from moorage.api import selectors
from moorage.api.meta import Kind, Object
from moorage.kube import errors
from moorage.kube.informer import Informer, wait_whole
from moorage.runtime import logs
from moorage.runtime.manager import Manager
from moorage.runtime.workqueue import WorkQueue

Key = TypeVar("Key", bound=Hashable)
T = TypeVar("T", bound=Object)

log = structlog.get_logger()


@dataclass(frozen=True)
class Requeue:
    """Reconcile the key again: after so many seconds, or with none, after its backoff."""

    after: float | None = None


class TerminalError(Exception):
    """Retrying can't help. The key is reconciled again only when something changes."""


class Unfinished(Exception):
    """The work can't be done yet. It counts as an error and is retried, but it is no bug."""


def own_key(obj: Object) -> tuple[str]:
    return (obj.key,)


class Controller(Generic[Key]):
    """Adds itself to the manager. `reconcile` reads the current state, whatever changed.

    If it raises, the key is retried with backoff, and other keys go on.
    """

    def __init__(
        self,
        manager: Manager,
        name: str,
        reconcile: Callable[[Key], Awaitable[Requeue | None]],
        *,
        workers: int = 1,
        resync_seconds: float = 10 * 3600,
    ) -> None:
        self.queue: WorkQueue[Key] = WorkQueue(manager.controller_metrics.queue(name))
        self._manager, self._name, self._reconcile = manager, name, reconcile
        self._workers, self._resync_seconds = workers, resync_seconds
        self._metrics = manager.controller_metrics.reconcile(name)
        self._metrics.max_workers.set(workers)
        self._resyncs: list[Callable[[], None]] = []
        self._followed: set[object] = set()
        self._leading = False
        manager.add(name, self)

    def watch(
        self,
        kind: Kind[T],
        keys: Callable[[T], Iterable[Key]],
        *,
        label_selector: str = "",
        changed: Callable[[T, T], bool] | None = None,
    ) -> Informer[T]:
        """Queue `keys` of an object, before and after each update that passes `changed`.

        The informer is shared, so its store may hold objects outside `label_selector`.
        """
        selector = selectors.parse(label_selector)
        informer = self._manager.informers.of(kind, label_selector=label_selector)
        self._follow(informer, keys, selector, changed)
        return informer

    async def watch_discovered(
        self, api_version: str, kind_name: str, model: type[T], keys: Callable[[T], Iterable[Key]]
    ) -> Informer[T] | None:
        """Watch a kind that is first named at run time. None means that it isn't served yet."""
        informer = await self._manager.discovered.of(api_version, kind_name, model)
        if informer is not None and (informer, keys) not in self._followed:
            self._followed.add((informer, keys))
            self._follow(informer, keys, (), None)
        return informer

    async def lead(self, stopping: asyncio.Event) -> None:
        self._leading = True
        async with asyncio.TaskGroup() as tasks:
            resyncing = tasks.create_task(self._resync_forever())
            for _ in range(self._workers):
                tasks.create_task(self._work(stopping))
            await stopping.wait()
            resyncing.cancel()
            self.queue.close()

    def _follow(
        self,
        informer: Informer[T],
        keys: Callable[[T], Iterable[Key]],
        selector: selectors.Selector,
        changed: Callable[[T, T], bool] | None,
    ) -> None:
        def selected(obj: T | None) -> T | None:
            return obj if obj and selectors.matches(selector, obj.metadata.labels) else None

        def queue(old: T | None, new: T | None, *, background: bool = False) -> None:
            if not self._leading:
                return  # a standby would gather keys for ever, and leading starts with a resync
            old, new = selected(old), selected(new)
            try:
                if old and new and changed and not changed(old, new):
                    return
                for obj in filter(None, (old, new)):
                    for key in keys(obj):
                        self.queue.add(key, background=background)
            except Exception:
                name = next(filter(None, (new, old))).key
                log.exception("Could not map an object to keys", controller=self._name, object=name)

        def resync() -> None:
            for obj in informer.store.values():
                queue(None, obj, background=True)

        informer.subscribe(queue)
        self._resyncs.append(resync)

    async def _resync_forever(self) -> None:
        while True:
            for resync in self._resyncs:
                resync()
            await asyncio.sleep(self._resync_seconds)

    async def _work(self, stopping: asyncio.Event) -> None:
        # Keys still queued at a stop are left: the next leader starts from every object.
        while (key := await self.queue.get()) is not None and not stopping.is_set():
            await wait_whole(*self._manager.informers.all())  # or objects could seem to be gone
            started = time.monotonic()
            try:
                with self._metrics.active_workers.track_inprogress():
                    self._metrics.results[await self._attempt(key)].inc()
            finally:
                self._metrics.duration.observe(time.monotonic() - started)
                self.queue.done(key)
            await asyncio.sleep(0)  # a reconcile that never waits must not starve the loop

    async def _attempt(self, key: Key) -> str:
        try:
            requeue = await self._reconcile(key)
        except Exception as error:
            self._report(key, error)
            if isinstance(error, TerminalError):
                self._metrics.terminal_errors.inc()
                self.queue.backoff.forget(key)
            else:
                self.queue.retry(key)
            return "error"
        if requeue and requeue.after is None:
            self.queue.retry(key)
            return "requeue"
        self.queue.backoff.forget(key)
        if requeue and requeue.after is not None:
            self.queue.add_after(key, requeue.after)
            return "requeue_after"
        return "success"

    def _report(self, key: Key, error: Exception) -> None:
        self._metrics.errors.inc()
        about = {"controller": self._name, "key": key, "err": str(error)}
        if isinstance(error, errors.Conflict):
            logs.verbose(2, "Reconciled a stale object", **about)
        elif isinstance(error, errors.KubeError | TerminalError | Unfinished):
            log.warning("Could not reconcile", **about)
        else:
            log.error("Could not reconcile", **about, exc_info=error)
