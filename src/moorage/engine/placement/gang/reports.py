"""Decides which members of a waiting gang are told, and when."""

from collections.abc import Sequence

from moorage.api.pod_group import GroupKey
from moorage.engine.decisions import GangRejection, Rejection
from moorage.engine.placement.gang.attempt import Setback
from moorage.engine.placement.gang.queued import QueuedGang
from moorage.engine.placement.state import EngineState
from moorage.engine.queue.queue import QueuedPod
from moorage.heap import KeyedHeap

# New numbers in a message cost a write for every member, so larger gangs hear less often.
_QUIET_SECONDS = 1.0
_QUIET_PER_MEMBER = 0.05


class Reports:
    def __init__(self, state: EngineState) -> None:
        self.due: KeyedHeap[GroupKey] = KeyedHeap()
        self._state = state

    def later(self, gang: QueuedGang) -> None:
        """Members are created moments apart, so an incomplete gang is no news at first."""
        if gang.key not in self.due:
            self.due.push(gang.key, max(self._state.clock() + _QUIET_SECONDS, gang.quiet_until))

    def tell(
        self, gang: QueuedGang, members: Sequence[QueuedPod], setback: Setback
    ) -> GangRejection | None:
        now, news = self._state.clock(), (setback.reason, setback.message)
        urgent = setback.victims or setback.post_filter_writes or setback.reason != gang.reported[0]
        if urgent or (news != gang.reported and now >= gang.quiet_until):
            gang.reported, gang.told = news, {}
            gang.quiet_until = now + max(_QUIET_SECONDS, _QUIET_PER_MEMBER * len(members))
        if news == gang.reported:
            self.due.discard(gang.key)
        else:
            self.due.push(gang.key, gang.quiet_until)
        rejections = []
        for entry in members:
            nominated = self._state.nominated_node(entry.pod)
            if gang.told.get(entry.pod.uid) != nominated:
                gang.told[entry.pod.uid] = nominated
                result = (setback.victims.get(entry, ()), setback.post_filter_writes.get(entry, ()))
                rejections.append(
                    Rejection(entry.pod, entry.profile, *gang.reported, nominated, *result)
                )
        return GangRejection(gang.key, rejections) if rejections else None
