"""A sum over all quotas that costs only as much as the quotas that changed since it was read."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

from moorage.api.amounts import add_to, beyond
from moorage.api.requests import Amounts

K = TypeVar("K", bound=Hashable)


class QuotaSum(Generic[K]):
    """Add to `stale` each quota whose part may have changed."""

    def __init__(self, part_of: Callable[[K], Amounts], quotas: Iterable[K]) -> None:
        self.stale = set(quotas)
        self._part_of = part_of
        self._parts: dict[K, Amounts] = {}
        self._total: Amounts = {}
        self._contributors: dict[str, set[K]] = {}  # by resource

    @property
    def total(self) -> Amounts:
        self._refresh()
        return self._total

    def without(self, quota: K) -> Amounts:
        return beyond(self.total, self._parts.get(quota, {}))

    def contributors(self, resources: Iterable[str]) -> set[K]:
        """The quotas whose part has any of these resources. The caller may change the set."""
        self._refresh()
        return set().union(*(self._contributors.get(name, ()) for name in resources))

    def forget(self, quota: K) -> None:
        self.stale.discard(quota)
        part = self._parts.pop(quota, {})
        add_to(self._total, part, -1)
        for name in part:
            self._contributors[name].remove(quota)
            if not self._contributors[name]:
                del self._contributors[name]

    def _refresh(self) -> None:
        while self.stale:
            quota = self.stale.pop()
            self.forget(quota)
            if part := {name: n for name, n in self._part_of(quota).items() if n}:
                self._parts[quota] = part
                add_to(self._total, part)
                for name in part:
                    self._contributors.setdefault(name, set()).add(quota)
