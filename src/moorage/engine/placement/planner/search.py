"""Seats members one after another until the gang is whole, and backtracks from dead ends."""

from collections.abc import Generator, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from moorage.engine.cache.arrays import Mask, RowList, mask_of
from moorage.engine.gangs.demand import Locality
from moorage.engine.placement.planner.counting import Counting
from moorage.engine.placement.planner.parts import Batch, Part
from moorage.engine.placement.planner.room import Room
from moorage.engine.placement.proposal import Seat
from moorage.engine.queue.queued_pod import QueuedPod

_STEPS_PER_NODE = 0.1


@dataclass(slots=True)
class Budget:
    """In steps, not seconds, so that a decision does not depend on the machine."""

    left: float
    ran_out: bool = False


@dataclass(slots=True)
class DeadEnd:
    seats: list[Seat]
    member: QueuedPod  # that had nowhere to go
    nodes: Mask


class Search:
    """Without a budget it is greedy: it tries one node for each member, but every domain."""

    def __init__(
        self,
        room: Room[Any],
        counting: Counting,
        budget: Budget | None = None,
        meant: Mapping[Part, Mask] | None = None,
    ) -> None:
        """A part tries the nodes that are `meant` for it first."""
        self._meant = meant or {}
        self.dead_end: DeadEnd | None = None  # the one with the most members seated
        self._room = room
        self._root = room.root
        self._plan = room.plan
        self._counting = counting
        self._budget = budget
        self._limit = room.cluster.time_limit
        self._begun: list[Part] = []  # those that may not be whole yet, the latest last
        self._stuck: Batch | None = None
        pod_sets = {batch.pod_set for batch in self._root.batches}
        self._order_matters = any(each.ties.opens or not each.ties.commutes for each in pod_sets)
        self._is_opaque = any(each.ties.is_opaque for each in pod_sets)
        self._seen: set[int] = set()  # where order matters: the states that have been searched
        self._step = 1 + len(self._root.batches) / 16 + room.cluster.size / 2000

    def finds(self, nodes: Mask) -> bool:
        """If so, the plan holds a whole gang. Otherwise it is as it was."""
        return any(True for _ in self.arrangements(nodes))

    def arrangements(self, nodes: Mask) -> Iterator[None]:
        """Yields whenever the plan holds a whole gang. At the end the plan is as it was."""
        start = self._plan.checkpoint()
        self._begin(self._root, nodes)
        # A stack of generators, since a gang can have more members than Python has frames.
        stack = [self._next_steps(self._root, 0)]
        while stack:
            self._limit.check()
            if (state := next(stack[-1], None)) is None:
                stack.pop()
            elif goal := self._unfinished():
                stack.append(self._next_steps(goal, state))
            else:
                yield
        self._plan.roll_back(start)

    def _unfinished(self) -> Part | None:
        begun = self._begun
        while begun and begun[-1].is_whole:
            self._plan.on_roll_back(partial(begun.append, begun.pop()))
        return begun[-1] if begun else None

    def _next_steps(self, goal: Part, state: int) -> Iterator[int]:
        """Seats one more member in each way that is worth trying, and yields the state's hash."""
        root, thorough = self._root, self._budget is not None
        assert root.nodes is not None
        batches: Iterator[Batch] = goal.helpers()
        if self._order_matters:  # a member that the goal does not need may open a node for one
            batches = chain(batches, (batch for batch in root.batches if batch.left))
        tried: set[Hashable] = set()
        for batch in batches:
            if thorough and not (self._spend() and self._counting.could_be_whole(root, root.nodes)):
                return
            if (kind := _kind(batch)) not in tried:
                tried.add(kind)
                if thorough:
                    yield from self._everywhere(batch, state)
                elif not (yield from self._at_best(batch)):
                    return
            if not batch.pod_set.ties.opens and (batch.pod_set.ties.commutes or not thorough):
                self._set(batch, "is_closed", True)
        if self._stuck and self._stuck.part.nodes is not None:  # others were seated in its place
            self._note_dead_end(self._stuck, self._stuck.part.nodes)

    def _at_best(self, batch: Batch) -> Generator[int, None, bool]:
        """Returns whether it is worth trying another batch in this one's place."""
        part = batch.part
        if part.nodes is not None:
            if not self._room.best(batch, part.nodes):
                self._note_dead_end(batch, part.nodes)
                return True
            yield 0
            return False
        outermost = [each for each in part.path if each.nodes is None][-1]
        for nodes, _ in self._beginnings(part):
            if not self._room.best(batch, nodes):
                self._note_dead_end(batch, nodes)
                continue
            yield 0
            if self._limit.is_half_spent or not (
                self._stuck and outermost in self._stuck.part.path
            ):
                return False
        self._stuck = batch
        return True

    def _everywhere(self, batch: Batch, state: int) -> Iterator[int]:
        room, plan = self._room, self._plan
        for nodes, begun in self._beginnings(batch.part):
            untried = nodes if batch.tried is None else nodes & ~batch.tried
            for row, alike, ways in room.choices(batch, untried):
                if not self._spend(_STEPS_PER_NODE):
                    return
                for way in ways:
                    after = state + begun + self._hash(batch, row, way)
                    if after in self._seen:
                        continue
                    if not self._spend():
                        return
                    before = plan.checkpoint()
                    if room.take(batch, row, way):
                        if self._order_matters:
                            self._seen.add(after)
                        yield after
                    plan.roll_back(before)
                if batch.pod_set.ties.commutes:
                    self._note_tried(batch, alike)
            if not self._spend():
                return

    def _beginnings(self, part: Part) -> Iterator[tuple[Mask, int]]:
        """Gives the part, and those above it, each choice of domain. Also yields its hash."""
        if part.nodes is not None:
            yield part.nodes, 0
            return
        assert part.parent is not None
        for above, state in self._beginnings(part.parent):
            areas = [above & self._meant[part], above] if part in self._meant else [above]
            for nodes in (
                n for a in areas for n in domains_for(self._room, self._counting, part, a)
            ):
                before = self._plan.checkpoint()
                self._begin(part, nodes)
                yield nodes, state + (hash((id(part), nodes.tobytes())) if self._budget else 0)
                self._plan.roll_back(before)

    def _begin(self, part: Part, nodes: Mask) -> None:
        self._set(part, "nodes", nodes)
        self._begun.append(part)
        self._plan.on_roll_back(lambda: self._begun.remove(part))

    def _hash(self, batch: Batch, row: int, way: Hashable) -> int:
        if not self._order_matters:
            return 0
        # Which devices a member gets depends on who came to its node before it.
        place = sum(seat.row == row for seat in self._room.seats) if self._is_opaque else 0
        return hash(repr((id(batch), row, place, hash(way))))

    def _spend(self, steps: float = 0.5) -> bool:
        """Seating a member and counting afterwards are half a step each."""
        budget = self._budget
        assert budget is not None
        budget.left -= self._step * steps
        budget.ran_out |= budget.left < 0 or self._limit.is_half_spent
        return not budget.ran_out

    def _note_tried(self, batch: Batch, rows: RowList | int) -> None:
        tried = mask_of(rows, self._room.cluster.size)
        self._set(batch, "tried", tried if batch.tried is None else tried | batch.tried)

    def _note_dead_end(self, batch: Batch, nodes: Mask) -> None:
        self._stuck, seats = batch, self._room.seats
        if batch.pod_set.error or batch.seated == len(batch.members):
            return
        if self.dead_end is None or len(seats) > len(self.dead_end.seats):
            self.dead_end = DeadEnd(list(seats), batch.next, nodes)

    def _set(self, owner: object, name: str, value: object) -> None:
        self._plan.on_roll_back(partial(setattr, owner, name, getattr(owner, name)))
        setattr(owner, name, value)


def _kind(batch: Batch) -> Hashable:
    """Equal for batches in parts that have not begun, and that could swap places."""
    part = batch.part
    if part.nodes is not None:
        return batch
    closed = tuple(each.is_closed for each in part.batches)
    return part.parent, part.kind, part.own.index(batch), closed


def domains_for(
    room: Room[Any],
    counting: Counting,
    part: Part,
    nodes: Mask,
    localities: Sequence[Locality] | None = None,
) -> Iterator[Mask]:
    """The sets of nodes that could hold a part that has not begun, best first.

    It goes by these `localities`, or else by all of the part's that the room heeds.
    """
    if localities is None:
        heeds_all = room.tries_preferred_domains
        localities = [e for e in part.localities if heeds_all or e.is_required or e in part.hints]
    if not localities:
        yield nodes
        return
    locality, rest = localities[0], localities[1:]
    seats, counts = counting.by_domain(part, locality, nodes)
    possible = (seats >= max(part.missing, 1)).nonzero()[0]
    if len(possible) > 1:
        if counting.capacity is not room:  # it will wait for the room that it lacks
            seats, counts = Counting(room).by_domain(part, locality, nodes)
            seats = np.minimum(seats, part.missing)
        keys = room.domain_keys(part, locality, seats, counts)
        possible = possible.take(np.lexsort([key.take(possible) for key in keys]))
    for domain in possible.tolist():
        inside = mask_of(locality.domains.rows_of(domain), len(nodes)) & nodes
        yield from domains_for(room, counting, part, inside, rest)
    if not locality.is_required:
        yield from domains_for(room, counting, part, nodes, rest)
