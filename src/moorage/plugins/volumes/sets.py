"""A set for each key."""

from collections.abc import Hashable, Set
from typing import TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)


class SetMap(dict[K, set[V]]):
    """A key is deleted when its set becomes empty."""

    def of(self, key: K) -> Set[V]:
        return self.get(key) or frozenset()

    def count(self, key: K, member: V, sign: int) -> None:
        if sign > 0:
            self.setdefault(key, set()).add(member)
        else:
            self[key].remove(member)
            if not self[key]:
                del self[key]
