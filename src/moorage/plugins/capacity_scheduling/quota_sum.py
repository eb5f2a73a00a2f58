"""A sum over all quotas that costs only as much as the quotas that changed since it was read."""

from collections.abc import Callable, Iterable

from moorage.api.amounts import add_to, beyond
from moorage.api.requests import Amounts


class QuotaSum:
    """Quotas are known by their namespaces. Add to `stale` each whose part may have changed."""

    def __init__(self, part_of: Callable[[str], Amounts], namespaces: Iterable[str]) -> None:
        self.stale = set(namespaces)
        self._part_of = part_of
        self._parts: dict[str, Amounts] = {}
        self._total: Amounts = {}
        self._contributors: dict[str, set[str]] = {}  # by resource

    @property
    def total(self) -> Amounts:
        self._refresh()
        return self._total

    def without(self, namespace: str) -> Amounts:
        return beyond(self.total, self._parts.get(namespace, {}))

    def contributors(self, resources: Iterable[str]) -> set[str]:
        """The namespaces whose part has any of these resources. The caller may change the set."""
        self._refresh()
        return set().union(*(self._contributors.get(name, ()) for name in resources))

    def forget(self, namespace: str) -> None:
        self.stale.discard(namespace)
        part = self._parts.pop(namespace, {})
        add_to(self._total, part, -1)
        for name in part:
            self._contributors[name].remove(namespace)
            if not self._contributors[name]:
                del self._contributors[name]

    def _refresh(self) -> None:
        while self.stale:
            namespace = self.stale.pop()
            self.forget(namespace)
            if part := {name: n for name, n in self._part_of(namespace).items() if n}:
                self._parts[namespace] = part
                add_to(self._total, part)
                for name in part:
                    self._contributors.setdefault(name, set()).add(namespace)
