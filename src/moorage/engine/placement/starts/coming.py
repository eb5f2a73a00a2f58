"""The jobs that arrive during a play: the last hours' or days' arrivals, over and over."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import count, cycle

from moorage.engine.cache.cluster import Cluster
from moorage.engine.placement.arrivals import REMEMBERED, Arrival, RecentArrivals
from moorage.engine.placement.run_times import RunTimes, unix_time
from moorage.engine.placement.starts.durations import Draws, History
from moorage.engine.placement.starts.play import Job

_HOUR, _DAY = 3600.0, 86400.0
# Plays take these in turn. A burst may go on, and work has the rhythm of a day and of a week.
_PERIODS = (_HOUR, _DAY, 2 * _HOUR, 2 * _DAY, 4 * _HOUR, 3 * _DAY, 8 * _HOUR, 7 * _DAY)

Model = tuple[Job, History]


class Coming:
    def __init__(
        self,
        cluster: Cluster,
        now: float,
        as_job: Callable[[Arrival, float], Job | None],
        draws: Draws,
    ) -> None:
        """`as_job` is given an estimate, and gives None for one that takes no counted room."""
        recent = cluster.shared(RecentArrivals).jobs.values()
        aged = [(now - made, each) for each in recent if (made := unix_time(each.created))]
        aged.sort(key=lambda pair: pair[0])
        self._ages, self._recent = [age for age, _ in aged], [each for _, each in aged]
        self._known_for = max(self._ages[-1], _HOUR) if len(aged) == REMEMBERED else math.inf
        self._run_times, self._as_job, self._draws = cluster.shared(RunTimes), as_job, draws
        self._models: dict[int, Model | None] = {}

    def in_play(self, play: int, first_number: int) -> Iterator[Job]:
        period = min(_PERIODS[play % len(_PERIODS)], self._known_for)
        numbers, repeated = count(first_number), range(bisect_right(self._ages, period))[::-1]
        # Most plays end long before they have seen all, so models are made as they are needed.
        models = ((n, model) for n in repeated if (model := self._model(n)))
        turn, last = 0, -1
        for index, (job, history) in cycle(models):
            turn, last = turn + (index >= last), index
            since = turn * period - max(self._ages[index], 0)
            yield job._replace(
                number=next(numbers),
                since=since,
                reserves_at=since + job.reserves_at,
                runs_for=self._draws.one(history, play),
            )

    def _model(self, index: int) -> Model | None:
        if index not in self._models:
            each, self._models[index] = self._recent[index], None
            likeness = each.namespace, each.requests, each.members, each.limit
            if samples := self._run_times.samples_for(*likeness):
                history = History(each.namespace, samples)
                if job := self._as_job(each, history.median):
                    self._models[index] = job, history
        return self._models[index]
