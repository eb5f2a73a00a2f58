"""Pods of one shape in a row. Where a placement changes its own node alone, only that is judged."""

from array import array
from collections.abc import MutableSequence, Sequence
from typing import Self

from moorage.engine.arrays import RowList
from moorage.engine.queue import Entry
from moorage.engine.workspace import Workspace


class Streak:
    """Keeps the nodes that tie for first place, and draws from them as a full attempt would."""

    def __init__(self, work: Workspace, entry: Entry, rows: RowList) -> None:
        self._work = work
        self._profile = entry.profile
        self._rows = rows
        self._ranking = work.rank(entry, rows)
        self._ties = self._ranking.best()
        self._leaders: MutableSequence[int] = []  # the rows that still tie, from the second pod on
        self._needs: Sequence[tuple[str, int]] = ()
        self._open = len(rows)
        self._pod, self._version = entry.pod, work.cluster.version
        self._drawn = work.random.randrange(len(self._ties))
        self.row: int = rows.item(self._ties.item(self._drawn))

    @classmethod
    def start(cls, work: Workspace, entry: Entry, rows: RowList) -> Self | None:
        """Choose among all the rows that the pod fits, unless no other pod could go by that."""
        return (
            None if work.holds or entry.profile.of_jobs or len(rows) < 2 else cls(work, entry, rows)
        )

    def goes_on(self, entry: Entry) -> bool:
        """Move `row` on to the best for the next pod. After False, the streak is of no more use."""
        work, last = self._work, self._pod
        cluster = work.cluster
        if entry.pod.shape is not last.shape or entry.profile is not self._profile:
            return False
        only_placed = cluster.version == self._version + 1 and last.uid in cluster.pods[self.row]
        if not only_placed or work.holds:
            return False
        started = work.clock()
        if not (self._leaders or self._begin()) or not self._judge_row():
            return False
        work.time("Score", entry, started)
        self._pod, self._version = entry.pod, self._version + 1
        self._drawn = work.random.randrange(len(self._leaders))
        self.row = self._leaders[self._drawn]
        return True

    def _begin(self) -> bool:
        if not self._profile.is_steady(self._pod):
            return False
        self._leaders = array(self._rows.dtype.char, self._rows.take(self._ties).tobytes())
        self._needs = self._profile.needs(self._pod)
        return True

    def _judge_row(self) -> bool:
        """Follow the last placement. False if only a full attempt can say who leads now."""
        row, resources, by_load = self.row, self._work.cluster.resources, self._ranking.by_load
        for resource, request in self._needs:
            if resources[resource].free.item(row) < request:
                del self._leaders[self._drawn]
                self._open -= 1
                return bool(self._leaders) and self._open > 1 and not self._ranking.is_relative
        if by_load is not None:
            score, before = self._profile.load_score(self._pod, row), by_load.item(row)
            if score < before:
                del self._leaders[self._drawn]
            elif score > before:
                self._leaders, by_load[row] = [row], score
        return bool(self._leaders)
