"""Bounds the time that one decision may take, whatever the objects in it ask for."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

_SECONDS = 2.0
_SECONDS_PER_MEMBER = 0.002  # so a gang may take about as long as its pods would one by one
_LONGEST_WHILE_OTHERS_WAIT = 4.0
_LARGEST_CLUSTER = 5000  # that Kubernetes supports; a larger one gets more time
_SECONDS_BETWEEN_PAUSES = 0.02


class OutOfTime(BaseException):
    """Not an `Exception`, which would be blamed on the plugin that was running."""


def seconds_for(pods: int, nodes: int) -> float:
    """The limit for one decision about this many pods."""
    return (_SECONDS + _SECONDS_PER_MEMBER * (pods - 1)) * max(nodes / _LARGEST_CLUSTER, 1)


class TimeLimit:
    """Any loop whose length a tenant's object decides calls `check` on each round.

    `check` may raise, so call it only where a `Plan` or a `finally` puts everything back, and where
    no cache is half written. It never raises between `stop` and `start`.
    """

    def __init__(self) -> None:
        self.clock: Callable[[], float] = lambda: 0.0
        self.others_wait: Callable[[], bool] = lambda: False
        self.ran_for = 0.0  # the last decision that ran out of time
        self.is_paused = False
        self.time_left: Callable[[], float] | None = None  # see `cut_off_after`
        self._pause: Callable[[], object] | None = None
        self._seconds = self._deadline = self._next_pause = math.inf

    @property
    def is_half_spent(self) -> bool:
        """A search that has some answer should now settle for it."""
        return self._deadline - self.clock() < self._seconds / 2

    def start(self, seconds: float) -> None:
        self._seconds, self._deadline = seconds, self.clock() + seconds

    def stop(self) -> None:
        self._deadline = math.inf

    def check(self) -> None:
        now = self.clock()
        spent = self._seconds - (self._deadline - now) if self._deadline < math.inf else 0.0
        if (
            now > self._deadline
            or (spent > _LONGEST_WHILE_OTHERS_WAIT and self.others_wait())
            or (self.time_left and self._deadline < math.inf and self.time_left() < 0)
        ):
            self.ran_for = min(spent, self._seconds)
            self.stop()  # so that nothing interrupts the rollback
            raise OutOfTime
        if now > self._next_pause and self._pause:
            self.is_paused = True
            try:
                with self.excused():
                    self._pause()
            finally:
                self.is_paused = False
            self._next_pause = self.clock() + _SECONDS_BETWEEN_PAUSES

    @contextmanager
    def pausing(self, pause: Callable[[], object]) -> Iterator[None]:
        """Inside, long work calls `pause` now and then, so that its caller can do other things."""
        self._pause, self._next_pause = pause, self.clock() + _SECONDS_BETWEEN_PAUSES
        try:
            yield
        finally:
            self._pause, self._next_pause = None, math.inf

    @contextmanager
    def cut_off_after(self, seconds: float, clock: Callable[[], float]) -> Iterator[None]:
        """One limit for many questions to the engine, by a clock that also runs during pauses."""
        deadline = clock() + seconds
        with self.excused():
            self.start(seconds)
            self.time_left = lambda: deadline - clock()
            try:
                yield
            finally:
                self.time_left = None

    def each(self, items: Collection[T], *, per_check: int = 64) -> Iterable[T]:
        """For a loop whose rounds are too quick to `check` each. A short one pays nothing."""
        return items if len(items) <= per_check else self._checking(items, per_check)

    def _checking(self, items: Iterable[T], per_check: int) -> Iterator[T]:
        for count, item in enumerate(items, 1):
            yield item
            if not count % per_check:
                self.check()

    @contextmanager
    def excused(self) -> Iterator[None]:
        """The time spent inside is not this decision's."""
        seconds, left, self._deadline = self._seconds, self._deadline - self.clock(), math.inf
        try:
            yield
        finally:
            self._seconds, self._deadline = seconds, self.clock() + left
