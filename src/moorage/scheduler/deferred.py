"""Gathers changes, so that one write stands for many and none competes with a burst of bindings."""

import asyncio
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)


class Deferred(Generic[Key]):
    pause = 0.2
    longest_delay = 10.0  # of a key, while more urgent writes go on

    def __init__(self, release: Callable[[Key], None], busy: Callable[[], bool]) -> None:
        self._release, self._busy = release, busy
        self._since: dict[Key, float] = {}

    def add(self, key: Key) -> None:
        if key not in self._since:
            loop = asyncio.get_running_loop()
            if not self._since:
                loop.call_later(self.pause, self._release_due)
            self._since[key] = loop.time()

    def _release_due(self) -> None:
        loop = asyncio.get_running_loop()
        latest = loop.time() - (self.longest_delay if self._busy() else 0)
        for key in [key for key, since in self._since.items() if since <= latest]:
            del self._since[key]
            self._release(key)
        if self._since:
            loop.call_later(self.pause, self._release_due)
