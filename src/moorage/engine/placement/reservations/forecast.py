"""The earliest time at which a job could start as placed pods end, and its nodes then."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import TypeVar

import numpy as np

from moorage.engine.cache.arrays import Ints, Mask, RowList, mask_of
from moorage.engine.cache.shape import Shape
from moorage.engine.gangs.demand import Demand
from moorage.engine.placement.plan import Plan
from moorage.engine.placement.planner.counting import AfterEnds, Counting
from moorage.engine.placement.planner.planner import Planner
from moorage.engine.placement.planner.pod_sets import PodSet
from moorage.engine.placement.planner.search import domains_for
from moorage.engine.placement.reservations.endings import Timeline
from moorage.engine.placement.reservations.needs import FreeRoom, Need
from moorage.engine.placement.state import EngineState
from moorage.engine.queue.queued_pod import QueuedPod

T = TypeVar("T")
Seats = dict[QueuedPod, int]  # rows

_MOST_DOMAINS = 8  # that are emptied for one trial


@dataclass(slots=True)
class Forecast:
    count: int  # how many of the timeline's pods have ended by then
    seats: Seats
    # By resource and row, what those pods give back. Empty where more than resources decide.
    freed: dict[str, Ints] = field(default_factory=dict)


@dataclass(slots=True)
class Forecaster:
    """For one job. Its methods may raise `PodError`."""

    state: EngineState
    timeline: Timeline
    nodes: Mask  # those that it may have
    previous: Mapping[QueuedPod, int]  # the rows that it has now
    earliest: int = 0  # a count before which it cannot start anyway
    # Whether to take nodes that have room now. Otherwise it leaves those to others if it can.
    keeps_idle_room: bool = False

    def by_counting(self, need: Need, sets: Sequence[Sequence[QueuedPod]]) -> Forecast | None:
        """For a need that is exact."""
        state, timeline = self.state, self.timeline
        binding = state.nominations.binding(sets[0][0].pod).unreserved()
        room, now = state.cluster.shared(FreeRoom), dict[str, Ints]()
        for size in need.sizes:
            now |= room.free(size, binding)

        def free_after(count: int) -> dict[str, Ints]:
            return {name: free + timeline.freed(name, count) for name, free in now.items()}

        def could_do(count: int) -> bool:
            free = free_after(count)
            seats = (min(s.copies(free)[self.nodes].sum(), s.count) for s in need.sizes)
            return bool(sum(seats) >= need.missing)

        def seat(count: int) -> Forecast | None:
            free = free_after(count)
            freed = {name: free[name] - now[name] for name in now}
            seats = self._fill(need, sets, count, now, free)
            return Forecast(count, seats, freed) if seats else None

        return self._first(could_do, seat)

    def by_planning(self, demand: Demand, members: Sequence[QueuedPod]) -> Forecast | None:
        """For any job: the pods that end are really taken off their nodes, and all filters run."""
        state, pods = self.state, [entry.pod for entry in members]
        with (
            state.cluster.dry_run(),
            state.nominations.set_aside([pod.uid for pod in pods]),
            state.nominated_pods.for_a_gang(pods[: demand.missing], members[0].profile),
        ):
            planner = Planner(state, Plan(state.cluster), demand, members, nodes=self.nodes)

            def could_do(count: int) -> bool:
                counting = Counting(_Later(state, self.timeline, count))
                return counting.could_be_whole(planner.root, self.nodes)

            return self._first(could_do, lambda count: self._plan(planner, demand, members, count))

    def _first(self, could_do: Callable[[int], bool], seat: Callable[[int], T | None]) -> T | None:
        """Counting gives a lower bound. From there the steps double until seating succeeds."""
        steps = self.timeline.steps
        low = bisect_left(steps, True, bisect_left(steps, self.earliest), key=could_do)
        high, stride, seated = low, 1, cache(seat)
        while high < len(steps) and not seated(steps[high]):
            self.state.cluster.time_limit.check()
            low, high = high + 1, max(min(high + stride, len(steps) - 1), high + 1)
            stride *= 2
        if high == len(steps):
            return None
        return seated(steps[bisect_left(steps, True, low, high, key=lambda n: bool(seated(n)))])

    def _fill(
        self,
        need: Need,
        sets: Sequence[Sequence[QueuedPod]],
        count: int,
        now: dict[str, Ints],
        free: dict[str, Ints],
    ) -> Seats:
        """The members with the fewest places go first. It uses `free` up."""
        size, seats = len(self.nodes), Seats()
        last_end = np.zeros(size, np.intp)
        last_end[self.timeline.rows[:count]] = np.arange(1, count + 1)
        is_new = ~mask_of(list(self.previous.values()), size)
        in_turn = list(zip(need.sizes, sets, strict=True))
        if len(in_turn) > 1:
            in_turn.sort(key=lambda pair: pair[0].copies(free).sum())
        for each, members in in_turn:
            wanted, copies = min(each.count, need.missing), each.copies(free) * self.nodes
            idle = np.minimum(each.copies(now), copies)
            # Each node is listed twice: for the room that it has now, and for the rest.
            rows, places = np.tile(np.arange(size), 2), np.concatenate([idle, copies - idle])
            ready = np.concatenate([np.zeros(size, np.intp), last_end])
            rows, ready, places = (column[places > 0] for column in (rows, ready, places))
            if self.keeps_idle_room:
                order = np.lexsort((ready, is_new.take(rows), ready > 0))
            else:
                order = np.lexsort((is_new.take(rows), -ready))
            order = order[:wanted]
            chosen = rows.take(order).repeat(np.minimum(places.take(order), wanted))[:wanted]
            if len(chosen) < wanted:
                return {}
            for name, request in each.needs:
                free[name] -= np.bincount(chosen, minlength=size) * request
            seats |= self._share_out(members[:wanted], chosen)
        return seats

    def _share_out(self, members: Sequence[QueuedPod], rows: RowList) -> Seats:
        """Members stay where they are, if they can."""
        left, seats, moving = Counter(rows.tolist()), Seats(), []
        for entry in members:
            if left.get(row := self.previous.get(entry, -1)):
                left[row] -= 1
                seats[entry] = row
            else:
                moving.append(entry)
        return seats | dict(zip(moving, left.elements(), strict=True)) if moving else seats

    def _plan(
        self, planner: Planner, demand: Demand, members: Sequence[QueuedPod], count: int
    ) -> Forecast | None:
        state, cluster, root = self.state, self.state.cluster, planner.root
        now, later = (_Later(state, self.timeline, each) for each in (0, count))
        required = [each for each in root.localities if each.is_required]
        domains = domains_for(planner.idle, Counting(later), root, self.nodes, required)
        nodes, gaining = np.zeros_like(self.nodes), np.zeros_like(self.nodes)
        for domain in islice(domains, _MOST_DOMAINS):
            nodes |= domain
        for each in planner.pod_sets:
            gaining |= np.minimum(later.copies(each), len(members)) > now.copies(each)
        gaining &= nodes

        @cache
        def is_in_the_way(shape: Shape) -> bool:
            return any(each.profile.depends_on_pod(each.pod, shape) for each in planner.pod_sets)

        ended = self.timeline.pods(count)
        with ExitStack() as stack, Plan(cluster) as plan:
            reserves = (plugin for each in planner.pod_sets for plugin in each.profile.reserves)
            for plugin in {type(plugin): plugin for plugin in reserves}.values():
                stack.enter_context(plugin.supposing_ended(ended))
            for pod in cluster.time_limit.each(ended):
                if gaining[cluster.pod_rows[pod.uid]] or is_in_the_way(pod.shape):
                    plan.remove(pod)
            previous = {entry.pod.uid: row for entry, row in self.previous.items()}
            seats = Planner(state, plan, demand, members, previous, nodes=nodes).seat()
            return Forecast(count, {seat.entry: seat.row for seat in seats}) if seats else None


class _Later(AfterEnds):
    """The capacity once the first `count` pods of a timeline have ended."""

    def __init__(self, state: EngineState, timeline: Timeline, count: int) -> None:
        super().__init__(state.cluster)
        self._timeline, self._count = timeline, count

    def free(self, pod_set: PodSet, resource: str) -> Ints:
        free = self._resources[resource].free + self._timeline.freed(resource, self._count)
        return free - pod_set.kept.get(resource, 0)
