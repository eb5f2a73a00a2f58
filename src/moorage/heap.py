"""A priority queue with removal by key."""

import heapq
from collections.abc import Hashable, Iterator
from itertools import count
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class KeyedHeap(Generic[K]):
    """Orders keys by rank, then by arrival. Removal is lazy, but litter is bounded."""

    def __init__(self) -> None:
        self._heap: list[tuple[Any, int, K]] = []
        self._tickets: dict[K, int] = {}
        self._next_ticket = count()

    def __len__(self) -> int:
        return len(self._tickets)

    def __contains__(self, key: K) -> bool:
        return key in self._tickets

    def __iter__(self) -> Iterator[K]:
        """In no particular order."""
        return iter(self._tickets)

    def in_order(self) -> list[K]:
        return [key for _, ticket, key in sorted(self._heap) if self._tickets.get(key) == ticket]

    def push(self, key: K, rank: Any) -> None:
        self._tickets[key] = ticket = next(self._next_ticket)
        heapq.heappush(self._heap, (rank, ticket, key))
        if len(self._heap) > 2 * len(self._tickets) + 64:
            self._heap = [item for item in self._heap if self._tickets.get(item[2]) == item[1]]
            heapq.heapify(self._heap)

    def discard(self, key: K) -> None:
        self._tickets.pop(key, None)

    def first_rank(self) -> Any:
        self._skip_removed()
        return self._heap[0][0]

    def first(self) -> K:
        self._skip_removed()
        return self._heap[0][2]

    def pop(self) -> K:
        self._skip_removed()
        key = heapq.heappop(self._heap)[2]
        del self._tickets[key]
        return key

    def _skip_removed(self) -> None:
        while self._tickets.get(self._heap[0][2]) != self._heap[0][1]:
            heapq.heappop(self._heap)
