"""Which pod has which parts of a node, such as cards or CPUs.

A pod has a want. A node has a room, which is what is left of its parts, and a fitting, which is its
room when empty. A grant is the parts that a room gives for a want.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from moorage.engine.cache.arrays import Ints, Rows
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.nominations import Nominations
from moorage.engine.cache.row_caches import RowCache, RowLog
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.cache.tally import add_count
from moorage.engine.framework.status import PodError
from moorage.plugins.volcano.framework.handle import Handle

# A verdict on a node is one of these, or else a rating of what the pod would get there.
TAKEN, TOO_SMALL, UNSUITED = -1, -2, -3

_MOST_VERDICTS_A_ROW = 8


class Room(Protocol):
    """What is left of one node's parts. It never changes."""

    def suits(self, want: Any) -> bool:
        """Whether the parts are of the right sort."""

    def grant(self, want: Any) -> Any:
        """The parts that would serve, or None."""

    def less(self, grant: Any) -> Self: ...


Want = TypeVar("Want", bound=Hashable)
Grant = TypeVar("Grant")
R = TypeVar("R", bound=Room)
Rate = Callable[[Any, Any], int]  # from a room and a grant in it, a number that is not negative
_Question = tuple[Hashable, Rate]


@dataclass(slots=True)
class Given(Generic[Grant]):
    node: str
    grant: Grant
    if_taken_back: list[Callable[[], None]] = field(default_factory=list)


class PartLedger(Index, ABC, Generic[Want, Grant, R]):
    """A node's room is recomputed from its pods whenever they change, so it cannot drift."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.handle = cluster.shared(Handle)
        self.fittings: dict[int, R] = {}  # by row: the room with no pod in it
        self.given: dict[str, Given[Grant]] = {}  # by UID
        self._nominations = cluster.index(Nominations)
        self._present: dict[int, dict[PodInfo, int]] = {}
        self._away: set[str] = set()  # have parts, but were removed, perhaps only on trial
        self._rooms: dict[int, R | None] = {}
        self._answers: dict[int, dict[_Question, int]] = {}
        self._log = RowLog()  # the cluster's own log misses nominated and hidden pods
        self._columns: RowCache[_Question] = RowCache(self._log, self._column)
        self._size = cluster.size

    @abstractmethod
    def want_of(self, shape: Shape) -> Want | None:
        """What pods of this shape need. None if they need no parts."""

    def grant_of(self, pod: PodInfo, row: int) -> Grant | None:
        given = self.given.get(pod.uid)
        return given.grant if given and given.node == self.cluster.names[row] else None

    def present(self, row: int) -> Iterable[PodInfo]:
        """The pods on a node that want parts, with nominated ones while a filter pass adds them."""
        return self._present.get(row, ())

    def vacant(self, row: int) -> R:
        """The room to share among the node's pods. The node must have a fitting."""
        return self.fittings[row]

    def occupied(self, room: R, grant: Grant, pod: PodInfo) -> R:
        return room.less(grant)

    def refit(self, row: int, fitting: R | None) -> None:
        if fitting == self.fittings.get(row):
            return
        if fitting is None:
            del self.fittings[row]
        else:
            self.fittings[row] = fitting
        self.touch(row)

    def touch(self, row: int) -> None:
        self._rooms.pop(row, None)
        self._answers.pop(row, None)
        self._log.note(row)

    def count_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        if self.want_of(pod.shape) is not None:
            add_count(self._present.setdefault(row, {}), pod, sign)
            self.touch(row)

    def account_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        if sign > 0:
            self._away.discard(pod.uid)
        elif pod.uid in self.given:
            self._forget_the_gone()
            self._away.add(pod.uid)

    def verdicts(self, want: Want, rate: Rate) -> Ints:
        """One for each row. Callers must not change it."""
        self._forget_the_gone()
        if self._size != self.cluster.size:
            self._size = self.cluster.size
            self._log.note_all()
        return self._columns[want, rate]

    def give(
        self,
        pod: PodInfo,
        want: Want,
        row: int,
        pick: Callable[[R, Want], Grant | None] = lambda room, want: room.grant(want),
    ) -> Given[Grant]:
        """Grant parts on a node that has a fitting, if possible not those nominated pods need."""
        self.touch(row)  # a bound pod's annotations can change unannounced
        node, room = self.cluster.names[row], self.room(row)
        waiting = [
            nomination.owner
            for nomination in self._nominations.on(node)
            if nomination.owner.uid != pod.uid
            and nomination.precedence.priority >= pod.shape.priority
        ]
        for choice in (room and self._suppose(room, waiting, row), room):
            if choice is not None and (grant := pick(choice, want)) is not None:
                given = self.given[pod.uid] = Given(node, grant)
                return given
        raise PodError(f"what it needs on node {node} has just been taken")

    def take_back(self, pod: PodInfo) -> None:
        if given := self.given.pop(pod.uid, None):
            for undo in given.if_taken_back:
                undo()

    def known_room(self, row: int) -> tuple[R, list[PodInfo]]:
        """The room after the pods whose parts are known, and the other pods."""
        room, unknown = self.vacant(row), []
        for pod in self.present(row):
            grant = self.grant_of(pod, row)
            if grant is None:
                unknown.append(pod)
            else:
                room = self.occupied(room, grant, pod)
        return room, unknown

    def room(self, row: int) -> R | None:
        if row not in self._rooms:
            self._rooms[row] = self._suppose(*self.known_room(row), row)
        return self._rooms[row]

    def _suppose(self, room: R, pods: Iterable[PodInfo], row: int) -> R | None:
        """The room after these pods get their parts. None if one waits, since it goes first."""
        for pod in pods:
            want = self.want_of(pod.shape)
            if want is None:
                continue
            if (grant := room.grant(want)) is not None:
                room = self.occupied(room, grant, pod)
            elif self.fittings[row].grant(want) is not None:
                return None
        return room

    def _column(self, question: _Question, rows: Rows) -> Any:
        if isinstance(rows, int):
            return self._verdict(question, rows)
        if not isinstance(rows, slice):
            return [self._verdict(question, row) for row in rows.tolist()]
        column = np.full(self.cluster.size, UNSUITED, np.int64)
        column[list(self.fittings)] = [self._verdict(question, row) for row in self.fittings]
        return column

    def _verdict(self, question: _Question, row: int) -> int:
        if row not in self.fittings:
            return UNSUITED
        answers = self._answers.setdefault(row, {})
        if question not in answers:
            self.cluster.time_limit.check()
            if len(answers) == _MOST_VERDICTS_A_ROW:
                del answers[next(iter(answers))]
            answers[question] = self._judge(*question, row)
        return answers[question]

    def _judge(self, want: Hashable, rate: Rate, row: int) -> int:
        fitting = self.fittings[row]
        if not fitting.suits(want):
            return UNSUITED
        room = self.room(row)
        if room is not None and (grant := room.grant(want)) is not None:
            return rate(room, grant)
        return TOO_SMALL if fitting.grant(want) is None else TAKEN

    def _forget_the_gone(self) -> None:
        for uid in self._away - self.cluster.lifted if self._away else ():
            self._away.remove(uid)
            self.given.pop(uid, None)
