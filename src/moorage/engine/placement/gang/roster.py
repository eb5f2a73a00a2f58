"""Which pods that are not bound yet belong to which gang."""

from collections import Counter
from collections.abc import Callable

from moorage.api.pod_group import GroupKey
from moorage.engine.gangs.index import Gangs
from moorage.engine.gangs.roles import role_of
from moorage.engine.placement.gang.queued import QueuedGang
from moorage.engine.placement.state import EngineState


class Roster:
    def __init__(self, state: EngineState, on_end: Callable[[QueuedGang], None]) -> None:
        """`on_end` is told of a gang that has nothing left to wait for."""
        self.gangs: dict[GroupKey, QueuedGang] = {}
        self.gang_of: dict[str, QueuedGang] = {}  # by a member's UID
        self._state = state
        self._queue = state.queue
        self._index = state.cluster.index(Gangs)
        self._on_end = on_end

    def sort_out(self, uid: str) -> None:
        """File a pod under its gang as waiting or being bound, or forget it."""
        entry, old = self._queue.entries.get(uid), self.gang_of.get(uid)
        key = entry.pod.shape.gang if entry and entry.profile.gang_source else None
        if old is not None and old.key != key:
            self._leave(old, uid)
        if entry is None or key is None:
            return
        gang = self.gangs.get(key)
        if gang is None:
            rules = entry.profile.gang_source.gang_rules(key)
            gang = self.gangs[key] = QueuedGang(key, entry.profile, rules)
        self.gang_of[uid] = gang
        if uid in self._state.tracker.assumed:
            gang.waiting.pop(uid, None)
            gang.binding.add(uid)
        else:
            gang.binding.discard(uid)
            gang.waiting[uid] = entry

    def ready(self, gang: QueuedGang) -> int:
        """How many members wait with no gate, less those that are no use for an absent role."""
        gated = self._queue.gated
        ready = len(gang.waiting) - (len(gang.waiting.keys() & gated.keys()) if gated else 0)
        if absent := self.absent_roles(gang):
            return min(ready, (self._index.missing(gang.key) or 0) - absent.total())
        return ready

    def absent_roles(self, gang: QueuedGang) -> Counter[str]:
        """How many members of each role have yet to come."""
        absent = Counter(self._index.missing_roles(gang.key))
        if absent:
            ready = (e for uid, e in gang.waiting.items() if uid not in self._queue.gated)
            absent -= Counter(role_of(entry.pod.shape) for entry in ready)
        return absent

    def activate(self, gang: QueuedGang) -> None:
        """Bring one member forward, who will bring the others."""
        for uid, entry in gang.waiting.items():
            if uid not in self._queue.gated and not entry.errors:
                self._queue.activate(uid)
                return

    def end_if_done(self, gang: QueuedGang) -> None:
        if not (gang.waiting or gang.binding or self._index.runs.never_started(gang.key)):
            del self.gangs[gang.key]
            self._on_end(gang)

    def _leave(self, gang: QueuedGang, uid: str) -> None:
        del self.gang_of[uid]
        gang.binding.discard(uid)
        gang.told.pop(uid, None)
        entry = gang.waiting.pop(uid, None)
        if entry is not None and uid in self._queue.entries:  # only its label changed
            self._state.tracker.end_nomination(uid)
            if entry in gang.taken:
                gang.taken.remove(entry)
                self._queue.requeue(entry)
        self.end_if_done(gang)
