"""Lets the event loop run during a long decision, and keeps it away from the engine meanwhile."""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import ParamSpec, TypeVar

from greenlet import getcurrent, greenlet

from moorage.engine import Cluster, Shared

P = ParamSpec("P")
T = TypeVar("T")


class EngineLock(Shared):
    """While a decision is paused its plan is open, so the engine shows pods where they are not.

    The Lease is renewed, probes are answered and requests go on. Whatever reads or changes the
    engine from the loop must first pass `free`, or be called through `deferring`.
    """

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._is_free = asyncio.Event()
        self._is_free.set()
        self._deferred: deque[Callable[[], None]] = deque()

    async def free(self) -> None:
        """The engine may be used from when this returns until the next `await`."""
        while not self._is_free.is_set():
            await self._is_free.wait()

    def deferring(self, callback: Callable[P, None]) -> Callable[P, None]:
        """Gives one whose calls during a decision are made, in order, as soon as that has ended."""

        def call(*args: P.args, **kwargs: P.kwargs) -> None:
            if self._is_free.is_set():
                callback(*args, **kwargs)
            else:
                self._deferred.append(partial(callback, *args, **kwargs))

        return call

    async def run(self, work: Callable[[], T]) -> T:
        """Call something that makes decisions. It must act on them before it returns."""
        await self.free()
        caller, worker = getcurrent(), greenlet(work)
        worker.gr_context = caller.gr_context
        try:
            with self.cluster.time_limit.pausing(caller.switch):
                result: T = worker.switch()
                while not worker.dead:
                    self._is_free.clear()
                    await asyncio.sleep(0)
                    result = worker.switch()
            return result
        finally:
            if not worker.dead:  # this task was cancelled, so roll the plan back
                worker.throw()
            self._is_free.set()
            while self._deferred:
                self._deferred.popleft()()
