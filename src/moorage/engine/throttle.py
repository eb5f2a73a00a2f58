"""Sends the pods of a namespace whose decisions are slow behind everyone else's."""

from collections.abc import Callable

_SLOW_SECONDS = 0.02
_REST_PER_SECOND_SPENT = 4  # so they take at most a fifth of the time while other pods wait
_FREE_REST = 2.0  # a few slow decisions change nobody's place


class Throttle:
    """It holds UIDs of pods that are ready. They still run at once when no other pod is."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.slow: dict[str, float] = {}  # by namespace: when it will have rested
        self._clock = clock
        self._waiting: dict[str, dict[str, None]] = {}  # by namespace, in their order
        self._namespace_of: dict[str, str] = {}

    def __len__(self) -> int:
        return len(self._namespace_of)

    def __contains__(self, uid: str) -> bool:
        return uid in self._namespace_of

    def charge(self, namespace: str, seconds: float) -> None:
        if seconds > _SLOW_SECONDS:
            now = self._clock()
            since = max(self.slow.get(namespace, now), now)
            self.slow[namespace] = since + seconds * _REST_PER_SECOND_SPENT

    def hold_back(self, uid: str, namespace: str) -> bool:
        """Take a pod whose turn it is, if its namespace has had too much time."""
        if self._debt(namespace) <= 0:
            return False
        self._waiting.setdefault(namespace, {})[uid] = None
        self._namespace_of[uid] = namespace
        return True

    def discard(self, uid: str) -> None:
        namespace = self._namespace_of.pop(uid)
        del self._waiting[namespace][uid]
        if not self._waiting[namespace]:
            del self._waiting[namespace]

    def pop(self, *, rested: bool) -> str | None:
        """A pod of the namespace that owes least; with `rested`, only if that owes nothing."""
        if not self._waiting:
            now = self._clock()
            self.slow = {name: until for name, until in self.slow.items() if until > now}
            return None
        namespace = min(self._waiting, key=self._debt)
        if rested and self._debt(namespace) > 0:
            return None
        uid = next(iter(self._waiting[namespace]))
        self.discard(uid)
        return uid

    def _debt(self, namespace: str) -> float:
        until = self.slow.get(namespace)
        return 0.0 if until is None else until - self._clock() - _FREE_REST
