"""Bounds the time that one decision may take, whatever the objects in it ask for."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class OutOfTime(BaseException):
    """Not an `Exception`, which would be blamed on the plugin that was running."""


class TimeLimit:
    """Any loop whose length a tenant's object decides calls `check` on each round.

    `check` may raise, so call it only where a `Plan` or a `finally` puts everything back, and where
    no cache is half written. Between decisions it does nothing.
    """

    def __init__(self) -> None:
        self.clock: Callable[[], float] = lambda: 0.0
        # Called by `check`, so that the caller of a long decision can do other work meanwhile.
        self.pause: Callable[[], None] | None = None
        self._started = 0.0
        self._seconds = math.inf

    @property
    def spent(self) -> float:
        return self.clock() - self._started

    @property
    def is_half_spent(self) -> bool:
        """A search that has some answer should now settle for it."""
        return self.spent > self._seconds / 2

    def start(self, seconds: float) -> None:
        self._started, self._seconds = self.clock(), seconds

    def stop(self) -> None:
        self._seconds = math.inf

    def check(self) -> None:
        if self._seconds == math.inf:
            return
        if self.pause:
            with self.excused():
                self.pause()
        if self.spent > self._seconds:
            raise OutOfTime

    @contextmanager
    def excused(self) -> Iterator[None]:
        """The time spent inside is not this decision's."""
        before, seconds, self._seconds = self.clock(), self._seconds, math.inf
        try:
            yield
        finally:
            self._started, self._seconds = self._started + self.clock() - before, seconds
