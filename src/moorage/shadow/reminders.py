"""Comparisons that are put off until the incumbent has had time to finish what it began."""

from collections.abc import Callable, Hashable
from functools import partial

from moorage.heap import KeyedHeap
from moorage.shadow.records import Comparison, Outcome

Look = Callable[[], Comparison | None]  # None if there is nothing to compare any more


class Reminders:
    """At most one for each key."""

    def __init__(self, clock: Callable[[], float], delay: float) -> None:
        self.clock = clock
        self._delay = delay
        self._times: KeyedHeap[Hashable] = KeyedHeap()
        self._actions: dict[Hashable, Callable[[], None]] = {}

    def __len__(self) -> int:
        return len(self._actions)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._actions

    def set(self, key: Hashable, action: Callable[[], None]) -> None:
        self._actions[key] = action
        self._times.push(key, self.clock() + self._delay)

    def cancel(self, key: Hashable) -> None:
        if self._actions.pop(key, None):
            self._times.discard(key)

    def pop_due(self) -> Callable[[], None] | None:
        if self._times and self._times.first_rank() <= self.clock():
            return self._actions.pop(self._times.pop())
        return None


class Doubts:
    """For what the incumbent has not done, and may yet do: a difference must be seen twice."""

    def __init__(self, reminders: Reminders, record: Callable[[Comparison], None]) -> None:
        self._reminders = reminders
        self._record = record
        self._seen: dict[Hashable, Outcome] = {}
        self._recorded: dict[Hashable, Outcome] = {}

    def __len__(self) -> int:
        return len(self._seen)

    def look_now(self, key: Hashable, look: Look) -> None:
        if key not in self._reminders:
            self._examine(key, look, keep_looking=False)

    def look_later(self, key: Hashable, look: Look, *, keep_looking: bool = False) -> None:
        if key not in self._reminders:
            self._reminders.set(key, partial(self._examine, key, look, keep_looking=keep_looking))

    def forget(self, key: Hashable) -> None:
        self._reminders.cancel(key)
        self._seen.pop(key, None)
        self._recorded.pop(key, None)

    def _examine(self, key: Hashable, look: Look, *, keep_looking: bool) -> None:
        found = look()
        if found is None:
            self.forget(key)
            return
        unconfirmed = found.differs and self._seen.get(key) != found.outcome
        self._seen[key] = found.outcome
        if not unconfirmed and self._recorded.get(key) != found.outcome:
            self._recorded[key] = found.outcome
            self._record(found)
        if unconfirmed or keep_looking:
            self.look_later(key, look, keep_looking=keep_looking)
