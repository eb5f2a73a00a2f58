"""Pods of one shape in a row. Where a placement changes its own node alone, only that is judged."""

from array import array
from collections.abc import MutableSequence, Sequence
from typing import Self

from moorage.engine.cache.arrays import Mask, RowList
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import DomainPlugin
from moorage.engine.placement.batching.shortlist import Shortlist
from moorage.engine.placement.state import EngineState
from moorage.engine.queue.queued_pod import QueuedPod


class Streak:
    """Keeps the nodes that tie for first place, and draws from them as a full attempt would.

    If a placement also changes the node's topology domains, a `Shortlist` does so instead.
    """

    def __init__(self, state: EngineState, entry: QueuedPod, rows: RowList, tried: Mask) -> None:
        self._state = state
        self._profile = entry.profile
        self._order = state.queue.order_of(entry)
        self._rows = rows
        self._tried = tried
        self._shortlist: Shortlist | None = None
        self._ranking = state.rank(entry, rows)
        self._ties = self._ranking.best()
        self._leaders: MutableSequence[int] = []  # the rows that still tie, from the second pod on
        self._is_ahead = False  # of the other leaders: the row that was drawn last
        self._needs: Sequence[tuple[str, int]] = ()
        self._open = len(rows)
        self._pod, self._version = entry.pod, state.cluster.version
        self._drawn = state.random.randrange(len(self._ties))
        self.row: int = rows.item(self._ties.item(self._drawn))

    @classmethod
    def start(cls, state: EngineState, entry: QueuedPod, rows: RowList, tried: Mask) -> Self | None:
        """Choose among all the rows that the pod fits, unless no other pod could go by that."""
        if state.nominations or not entry.profile.may_batch or len(rows) < 2:
            return None
        return cls(state, entry, rows, tried)

    def goes_on(self, entry: QueuedPod) -> bool:
        """Move `row` on to the best for the next pod. After False, the streak is of no more use."""
        state, last = self._state, self._pod
        cluster = state.cluster
        if entry.pod.shape is not last.shape or entry.profile is not self._profile:
            return False
        only_placed = cluster.version == self._version + 1 and last.uid in cluster.pods[self.row]
        if not only_placed or state.nominations:
            return False
        started = state.clock()
        if self._shortlist:
            self._shortlist.follow(last, self.row)
        elif not (self._leaders or self._begin(entry.pod)):
            return False
        row = self._shortlist.draw(entry.pod, state.random) if self._shortlist else self._draw()
        if row is None:
            return False
        state.time("Score", entry, started)
        self.row, self._pod, self._version = row, entry.pod, self._version + 1
        return True

    def _begin(self, pod: PodInfo) -> bool:
        if unbatchable := self._profile.unbatchable(pod):
            plugins = [plugin for plugin in unbatchable if isinstance(plugin, DomainPlugin)]
            # A shortlist costs more to make than it saves on one pod.
            if self._order.comes_next(pod.shape) and len(plugins) == len(unbatchable):
                cluster = self._state.cluster
                self._shortlist = Shortlist(cluster, self._profile, pod, self._tried, plugins)
            return self._shortlist is not None
        self._leaders = array(self._rows.dtype.char, self._rows.take(self._ties).tobytes())
        self._needs = self._profile.needs(pod)
        return True

    def _draw(self) -> int | None:
        if not self._judge_row():
            return None
        if self._is_ahead:
            self._state.random.randrange(1)  # as a full attempt would
        else:
            self._drawn = self._state.random.randrange(len(self._leaders))
        return self._leaders[self._drawn]

    def _judge_row(self) -> bool:
        """Follow the last placement. False if only a full attempt can say who leads now."""
        row, by_load = self.row, self._ranking.by_load
        self._is_ahead = False
        if not self._state.cluster.resources.have_room(row, self._needs):
            del self._leaders[self._drawn]
            self._open -= 1
            return bool(self._leaders) and self._open > 1 and not self._ranking.is_relative
        if by_load is not None:
            score, before = self._profile.load_score(self._pod, row), by_load.item(row)
            if score < before:
                del self._leaders[self._drawn]
            self._is_ahead = score > before  # the others are kept, since it may soon fall back
        return bool(self._leaders)
