"""A rough wait for the jobs that no play reaches: the work ahead, over the room that serves it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from moorage.engine.cache.arrays import Floats, RowList
from moorage.engine.placement.starts.durations import History
from moorage.engine.placement.starts.play import Job, Run
from moorage.engine.placement.starts.pools import FixedRoom, Pools
from moorage.engine.placement.starts.room import Ask

_Supply = tuple[int, int]  # a pool and a resource, or `_QUOTAS` and a limit
_QUOTAS = -1


class Progress(NamedTuple):
    """What the plays found, in seconds."""

    waits: Floats  # by play and job; NaN if it was cut off first, or left the job out
    reached: Floats  # by play


class WorkAhead:
    def __init__(
        self,
        jobs: Sequence[Job],
        histories: Sequence[History | None],
        running: Sequence[tuple[Run, float]],
        room: FixedRoom,
        pools: Pools,
        progress: Progress,
    ) -> None:
        """`running` has the seconds that each has left, and `room` is what is free after them."""
        self._jobs, self._histories, self._room, self._pools = jobs, histories, room, pools
        self._takers: defaultdict[_Supply, dict[int, float]] = defaultdict(dict)
        for job in jobs:
            for supply, amount in _takes(job.ask, job.pool):
                takers = self._takers[supply]
                takers[job.number] = takers.get(job.number, 0.0) + amount
        self._left_on_nodes = [[0.0] * len(column) for column in room.free]
        self._left_in_quotas = [0.0] * len(room.left)
        for run, seconds in running:
            for row, requests, count in run.seats:
                for resource, amount in requests:
                    self._left_on_nodes[resource][row] += seconds * amount * count
            for limit, amount in run.charges:
                self._left_in_quotas[limit] += seconds * amount
        self._progress = progress
        self._waits: dict[_Supply, tuple[dict[int, int], Floats]] = {}

    def waits_of(self, number: int) -> Floats:
        """In each play. Infinite if jobs ahead may keep it out for good."""
        job, waits = self._jobs[number], self._progress.reached
        for supply, _ in _takes(job.ask, job.pool):
            if supply not in self._waits:
                self._waits[supply] = self._waits_for(supply)
            positions, table = self._waits[supply]
            waits = np.maximum(waits, table[:, positions[number]])
        return waits

    def _waits_for(self, supply: _Supply) -> tuple[dict[int, int], Floats]:
        (pool, which), takers, progress = supply, self._takers[supply], self._progress
        if pool == _QUOTAS:
            capacity, running = float(self._room.left[which]), self._left_in_quotas[which]
        else:
            nodes = self._pools.nodes(pool)
            capacity = float(self._room.free[which][nodes].clip(0).sum())
            running = float(np.array(self._left_on_nodes[which])[nodes].sum())
        jobs, histories = [self._jobs[n] for n in takers], [self._histories[n] for n in takers]
        shares = np.array(list(takers.values())) / max(capacity, 1.0)
        shares[shares > 1] = 0  # such a job never starts
        running /= max(capacity, 1.0)
        means, errors = np.array([each.mean if each else (0.0, 0.0) for each in histories]).T
        by_age = np.array(sorted(range(len(jobs)), key=lambda n: jobs[n].seniority))
        due = np.array([job.reserves_at for job in jobs])
        are_left = np.isnan(progress.waits.take(list(takers), axis=1))
        waits = np.empty(are_left.shape)
        for play, luck in enumerate(np.linspace(-1, 1, len(waits))):
            work = are_left[play] * shares * np.maximum(means + luck * errors, 0)
            reached = progress.reached[play]
            both = _ahead(work, by_age, np.where(are_left[play], due - reached, math.inf))
            # Jobs that end in time still go in turn, so the truth lies between the two orders.
            least, most = np.log1p(np.minimum(*both)), np.log1p(np.maximum(*both))
            ahead = np.expm1(least + (most - least) * (luck + 1) / 2)
            # When a job starts, more or less work is still running than now, but none in its room.
            ahead = np.clip(ahead * 2**luck, ahead - running, ahead + running)
            waits[play] = reached + ahead + running * shares
        endless = shares * [each is None for each in histories]
        waits[:, endless.cumsum() - endless + shares > 1] = math.inf
        return {number: position for position, number in enumerate(takers)}, waits


def _takes(ask: Ask, pool: int) -> Iterator[tuple[_Supply, int]]:
    for size, count in ask.pods:
        yield from (((pool, resource), amount * count) for resource, amount in size.requests)
    yield from (((_QUOTAS, limit), amount) for limit, amount in ask.charges)


def _ahead(work: Floats, by_age: RowList, reserves_at: Floats) -> tuple[Floats, Floats]:
    """If jobs go in turn; and if they go by age from when the first may reserve."""
    in_turn, in_age = work.cumsum() - work, np.empty_like(work)
    change = max(float(reserves_at.min()), 0.0)
    is_late = in_turn >= change
    left = (work * is_late)[by_age]
    in_age[by_age] = left.cumsum() - left + work[~is_late].sum()
    in_age = np.maximum(in_age, np.minimum(reserves_at, in_turn))
    return in_turn, np.where(is_late, in_age, in_turn)
