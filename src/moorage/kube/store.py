"""The objects of one kind, and the handlers that hear of each change."""

from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec

from moorage.api.meta import Object

T = TypeVar("T", bound=Object)

Handler = Callable[[T | None, T | None], None]


class Store(Generic[T]):
    """A handler always finds `objects` as it is just after the change that it is told of."""

    def __init__(self) -> None:
        self.objects: dict[str, T] = {}
        self.raw: dict[str, bytes] = {}
        self.keep_raw: list[Callable[[T], bool]] = []
        self._handlers: tuple[Handler[T], ...] = ()
        self._latest: dict[str, T] = {}  # by the UID of its first owner; always in `objects`

    def subscribe(self, handler: Handler[T]) -> None:
        self._handlers += (handler,)
        for known in list(self.objects.values()):
            handler(None, known)

    def unsubscribe(self, handler: Handler[T]) -> None:
        self._handlers = tuple(other for other in self._handlers if other != handler)

    def raw_to_keep(self, new: T, data: msgspec.Raw) -> bytes | None:
        for wanted in self.keep_raw:
            if wanted(new):
                return bytes(data)  # a copy, since a Raw pins the whole page
        return None

    def put(self, new: T, raw: bytes | None) -> None:
        key = new.key
        old = self.objects.get(key)
        if old is not None and old.metadata.uid != new.metadata.uid:
            self.remove(key)
            old = None
        self._share(old, new)
        self.objects[key] = new
        if raw is not None:
            self.raw[key] = raw
        elif self.raw:
            self.raw.pop(key, None)
        for handler in self._handlers:
            handler(old, new)

    def remove(self, key: str) -> None:
        old = self.objects.pop(key, None)
        if old is not None:
            self.raw.pop(key, None)
            self._stop_sharing(old)
            for handler in self._handlers:
                handler(old, None)

    def _share(self, old: T | None, new: T) -> None:
        """An object is mostly equal to its last version, or else to another of its owner's."""
        owner = _owner(new)
        if relative := old or self._latest.get(owner):
            new.share_with(relative)
        if old is not None:
            self._stop_sharing(old)
        if owner:
            self._latest[owner] = new

    def _stop_sharing(self, old: T) -> None:
        owner = _owner(old)
        if self._latest.get(owner) is old:
            del self._latest[owner]


def _owner(item: Object) -> str:
    owners = item.metadata.owner_references
    return owners[0].uid if owners else ""
