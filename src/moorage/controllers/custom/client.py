"""`policy.Client`: a hook's thread asks, and the process's own loop and client do the work."""

import asyncio
import builtins
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, Self, TypeVar

from moorage.custom.objects import Manifest, Objects
from moorage.runtime.correlation import EventType, Reference
from moorage.runtime.events import EventRecorder

T = TypeVar("T")


class BlockingClient:
    """For one call of a controller. Make it on the loop, and use it from another thread."""

    def __init__(self, objects: Objects, events: EventRecorder, controller: str) -> None:
        self._objects, self._events, self._controller = objects, events, controller
        self._loop = asyncio.get_running_loop()
        self._requests: set[asyncio.Task[Any]] = set()
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """A call that was given up on must not write beside the next one."""
        self._closed = True
        for request in self._requests:
            request.cancel()

    def get(self, api_version: str, kind: str, name: str, namespace: str = "") -> Manifest | None:
        return self._wait(partial(self._objects.get, api_version, kind, name, namespace))

    def list(
        self, api_version: str, kind: str, namespace: str = "", *, labels: str = ""
    ) -> builtins.list[Manifest]:
        return self._wait(partial(self._objects.list, api_version, kind, namespace, labels))

    def patch(self, obj: Mapping[str, Any], changes: Mapping[str, Any]) -> None:
        self._wait(partial(self._objects.patch, obj, changes))

    def status(self, obj: Mapping[str, Any], changes: Mapping[str, Any]) -> None:
        self._wait(partial(self._objects.patch_status, obj, changes))

    def event(
        self, obj: Mapping[str, Any], reason: str, message: str, *, warning: bool = False
    ) -> None:
        meta = obj["metadata"]
        names = (meta.get("namespace", ""), meta["name"], meta.get("uid", ""))
        about = Reference(*map(str, (obj["apiVersion"], obj["kind"], *names)))
        level: EventType = "Warning" if warning else "Normal"
        cause, note = str(reason), str(message)

        async def record() -> None:
            self._events.record(about, level, cause, "Reconcile", note, controller=self._controller)

        self._wait(record)

    def _wait(self, work: Callable[[], Awaitable[T]]) -> T:
        async def while_open() -> T:
            if self._closed:
                raise RuntimeError("the call that was given this client is over")
            request = asyncio.current_task()
            assert request is not None
            self._requests.add(request)
            request.add_done_callback(self._requests.discard)
            return await work()

        return asyncio.run_coroutine_threadsafe(while_open(), self._loop).result()
