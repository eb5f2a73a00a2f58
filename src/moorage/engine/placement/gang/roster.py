"""Which pods that are not bound yet belong to which gang."""

from collections import Counter
from collections.abc import Callable

from moorage.engine.cache.shape import GangKey
from moorage.engine.placement.gang.queued import QueuedGang
from moorage.engine.placement.state import EngineState


class Roster:
    def __init__(self, state: EngineState, on_end: Callable[[QueuedGang], None]) -> None:
        """`on_end` is told of a gang that has nothing left to wait for."""
        self.gangs: dict[GangKey, QueuedGang] = {}
        self.gang_of: dict[str, QueuedGang] = {}  # by a member's UID
        self._state = state
        self._queue = state.queue
        self._on_end = on_end

    def sort_out(self, uid: str) -> None:
        """File a pod under its gang as waiting or being bound, or forget it."""
        entry, old = self._queue.entries.get(uid), self.gang_of.get(uid)
        key = entry.pod.shape.gang if entry else None
        if old is not None and old.key != key:
            self._leave(old, uid)
        if entry is None or key is None:
            return
        queued = self.gangs.get(key)
        if queued is None:
            queued = self.gangs[key] = QueuedGang(self._state.gangs[key], entry.profile)
        self.gang_of[uid] = queued
        if uid in self._state.tracker.assumed:
            queued.waiting.pop(uid, None)
            queued.binding.add(uid)
        else:
            queued.binding.discard(uid)
            queued.waiting[uid] = entry

    def ready(self, queued: QueuedGang) -> int:
        """How many members wait with no gate, less those that are no use for an absent role."""
        gated = self._queue.gated
        ready = len(queued.waiting) - (len(queued.waiting.keys() & gated.keys()) if gated else 0)
        if absent := self.absent_roles(queued):
            return min(ready, (queued.gang.missing or 0) - absent.total())
        return ready

    def absent_roles(self, queued: QueuedGang) -> Counter[str]:
        """How many members of each role have yet to come."""
        absent = queued.gang.missing_by_part
        if absent:
            ready = (e for uid, e in queued.waiting.items() if uid not in self._queue.gated)
            absent -= Counter(entry.pod.shape.part for entry in ready)
        return absent

    def activate(self, queued: QueuedGang) -> None:
        """Activate one member. Its attempt takes the others off the queue too."""
        for uid, entry in queued.waiting.items():
            if uid not in self._queue.gated and not entry.errors:
                self._queue.activate(uid)
                return

    def end_if_done(self, queued: QueuedGang) -> None:
        if not (queued.waiting or queued.binding or queued.gang.run.never_started):
            del self.gangs[queued.key]
            self._on_end(queued)

    def _leave(self, queued: QueuedGang, uid: str) -> None:
        del self.gang_of[uid]
        queued.binding.discard(uid)
        queued.told.pop(uid, None)
        entry = queued.waiting.pop(uid, None)
        if entry is not None and uid in self._queue.entries:  # only its label changed
            self._state.tracker.end_nomination(uid)
            if entry in queued.taken:
                queued.taken.remove(entry)
                self._queue.requeue(entry)
        self.end_if_done(queued)
