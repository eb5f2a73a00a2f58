"""Sends the pods of a namespace whose decisions are slow behind everyone else's.

Each slow decision earns its namespace a rest. The rest that it has yet to take is its debt.
"""

import math
from collections.abc import Callable

from moorage.heap import KeyedHeap

BRIEF_SECONDS = 0.02

_USUAL_SECONDS = 0.005  # for a pod; only what a decision takes beyond that is charged
_USUAL_SECONDS_PER_MEMBER = 0.001
_REST_PER_SECOND_SPENT = 4  # so such pods take at most a fifth of the time while other pods wait
_FREE_REST = 2.0  # a few slow decisions change nobody's place


class Throttle:
    """It holds UIDs of pods that are ready. They still run at once when no other pod is.

    One that outranks the next pod gets a brief try first, or it might have to evict that pod.
    """

    def __init__(self, clock: Callable[[], float]) -> None:
        self.slow: dict[str, float] = {}  # by namespace: when it will have rested
        self.is_brief = False  # whether the pod that was last popped gets only `BRIEF_SECONDS`
        self._clock = clock
        self._waiting: dict[str, KeyedHeap[str]] = {}  # by namespace; highest priority first
        self._namespace_of: dict[str, str] = {}
        self._untried: KeyedHeap[str] = KeyedHeap()  # highest priority first

    def __len__(self) -> int:
        return len(self._namespace_of)

    def __contains__(self, uid: str) -> bool:
        return uid in self._namespace_of

    def charge(self, namespace: str, seconds: float, *, placed: int = 0) -> None:
        excess = seconds - _USUAL_SECONDS - _USUAL_SECONDS_PER_MEMBER * placed
        if excess > 0:
            now = self._clock()
            since = max(self.slow.get(namespace, now), now)
            self.slow[namespace] = since + excess * _REST_PER_SECOND_SPENT

    def is_needed(self) -> bool:
        if self.slow and not self._waiting:
            now = self._clock()
            self.slow = {name: until for name, until in self.slow.items() if until > now}
        return bool(self._waiting) or any(self.debt(name) > 0 for name in self.slow)

    def least_debt(self) -> float:
        """Among the namespaces of the pods that it holds."""
        return min(map(self.debt, self._waiting), default=math.inf)

    def add(self, uid: str, namespace: str, priority: int, *, was_tried: bool = False) -> None:
        self._waiting.setdefault(namespace, KeyedHeap()).push(uid, -priority)
        self._namespace_of[uid] = namespace
        if not was_tried and self.debt(namespace) > 0:
            self._untried.push(uid, -priority)

    def discard(self, uid: str) -> None:
        namespace = self._namespace_of.pop(uid)
        self._untried.discard(uid)
        self._waiting[namespace].discard(uid)
        if not self._waiting[namespace]:
            del self._waiting[namespace]

    def pop(self) -> str:
        """The first pod of the namespace that owes least, or one that outranks it."""
        first = self._waiting[min(self._waiting, key=self.debt)]
        self.is_brief = bool(self._untried) and self._untried.first_rank() < first.first_rank()
        uid = (self._untried if self.is_brief else first).first()
        self.discard(uid)
        return uid

    def debt(self, namespace: str) -> float:
        return max(self.slow.get(namespace, 0.0) - self._clock() - _FREE_REST, 0.0)
