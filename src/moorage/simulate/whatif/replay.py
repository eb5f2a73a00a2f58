"""Plays arrivals and durations. The clock jumps from one thing that happens to the next."""

import heapq
import itertools
from collections import deque
from collections.abc import Collection

from moorage.api.meta import format_time
from moorage.files.wording import duration
from moorage.simulate.answers import PodTimes, Replay
from moorage.simulate.clock import ARRIVES_AFTER, LONGEST_SECONDS, RUNS_FOR
from moorage.simulate.history import Stay, last_stays, seconds_waited
from moorage.simulate.measures.job_times import job_times
from moorage.simulate.whatif.cron_runs import CronRuns
from moorage.simulate.whatif.job_deadlines import JobDeadlines
from moorage.simulate.whatif.recorded_changes import Changes
from moorage.simulate.whatif.submitting import Submitting
from moorage.simulate.whatif.timetable import Timetable

_LONGEST_WAIT = 86400.0  # for timers, once no pod is still to arrive or finish
_SHORTEST_STEP = 0.001  # rounding may leave a plugin's alarm just ahead of its clock


class Player:
    def __init__(self, simulation: Submitting, table: Timetable, until: float | None) -> None:
        self._simulation = simulation
        self._clock = simulation.clock
        self._table = table
        playback = simulation.scenario.playback  # nothing is known past a recording's end
        self._until = playback.seconds if playback and until is None else until
        self._changes = Changes(simulation)
        self._deadlines = JobDeadlines(simulation, table)
        simulation.on_arrival = self._deadlines.note_arrival
        self._cron_runs = CronRuns(simulation)
        keys = table.arrivals.keys() - self._cron_runs.keys
        coming = (pod for pod in simulation.scenario.pods if pod.key in keys)
        self._coming = deque(sorted(coming, key=lambda pod: table.arrivals[pod.key]))
        self._jobs = deque(simulation.scenario.submissions.jobs)
        self._endings: list[tuple[float, int, Stay]] = []
        self._order = itertools.count()
        self._last_event = 0.0
        self._clock.start = table.start
        simulation.engine.retry_only_what_may_fit()
        simulation.is_timed = simulation.remakes_pods = True
        simulation.on_start, simulation.describe = self._plan_ending, self._describe
        has_history = simulation.scenario.submissions or playback
        if not (has_history or table.durations or any(table.arrivals.values())):
            fix = f"annotate pods or workloads with {ARRIVES_AFTER} and {RUNS_FOR}"
            fix += ", or name a .csv or .swf file of jobs"
            simulation.findings.note("no pod arrives late or finishes", fix)

    def begin(self, held_back: Collection[str]) -> None:
        """Bring in the pods that are there at time zero, except those with these keys."""
        self._changes.change_objects()
        waiting, self._coming = self._coming, deque()
        for pod in waiting:
            if self._table.arrivals[pod.key] or pod.key in held_back:
                self._coming.append(pod)
            else:
                self._simulation.arrive(pod)

    def play(self) -> Replay:
        while True:
            self._happen()
            self._simulation.decide()
            self._simulation.progress.tick(self._describe)
            if (time := self._next_time()) is None:
                break
            self._clock.now = max(self._clock.now, time)
        self._tell_why_pods_wait()
        history = self._simulation.outcome.history
        times = (time for stay in history for time in (stay.arrived, stay.started, stay.ended))
        end = max(filter(None, (*times, self._until)), default=0.0)
        self._clock.now = max(self._clock.now, end)
        self._changes.close()
        waits = seconds_waited(history, end)
        arrivals = {stay.pod.key: stay.arrived for stay in reversed(history)}
        pods = {
            key: PodTimes(
                round(arrivals[key], 3),
                stay.started and round(stay.started, 3),
                round(stay.ended or 0.0, 3) if stay.finished else None,
                round(waits.get(key, 0.0), 3),
            )
            for key, stay in sorted(last_stays(history).items())
        }
        too_large = self._simulation.scenario.submissions.too_large
        start = format_time(self._table.start)
        return Replay(start, round(end, 3), pods, job_times(history, end), too_large)

    def _tell_why_pods_wait(self) -> None:
        """Those that could not fit were not tried again, so their messages may be days old."""
        self._simulation.engine.retry_the_line()
        self._simulation.decide()

    def _happen(self) -> None:
        now, arrivals = self._clock.now, self._table.arrivals
        while self._endings and self._endings[0][0] <= now:
            stay = heapq.heappop(self._endings)[2]
            if stay.ended is None:
                self._simulation.finish(stay)
                self._last_event = now
        self._changes.change_objects()
        while self._coming and arrivals[self._coming[0].key] <= now:
            self._simulation.arrive(self._coming.popleft())
            self._last_event = now
        while self._jobs and self._jobs[0].arrives <= now:
            self._simulation.submit(self._jobs.popleft())
            self._last_event = now
        if self._cron_runs.fire():
            self._last_event = now
        self._changes.delete_pods()
        self._deadlines.enforce()
        if (ending := self._simulation.engine.next_max_runtime()) is not None and ending <= now:
            self._last_event = now

    def _next_time(self) -> float | None:
        engine = self._simulation.engine
        while self._endings and self._endings[0][2].ended is not None:
            heapq.heappop(self._endings)
        times = [self._endings[0][0]] if self._endings else []
        times += self._changes.next_times() + self._cron_runs.next_times()
        if self._coming:
            times.append(self._table.arrivals[self._coming[0].key])
        if self._jobs:
            times.append(self._jobs[0].arrives)
        if (ending := engine.next_max_runtime()) is not None:
            times.append(max(ending, self._clock.now + _SHORTEST_STEP))
        if (timer := engine.next_deadline()) is not None:
            is_awaited = engine.view.pending_count and timer <= self._last_event + _LONGEST_WAIT
            if times or is_awaited or self._until is not None:
                times.append(max(timer, self._clock.now + _SHORTEST_STEP))
        times += self._deadlines.next_times()  # its Job may be done, so it keeps no timer going
        if (due := engine.next_due()) is not None:
            times.append(due)
        limit = LONGEST_SECONDS if self._until is None else self._until
        return min((time for time in times if time <= limit), default=None)

    def _plan_ending(self, stay: Stay) -> None:
        table, key = self._table, stay.pod.key
        job = self._simulation.submitted.get(stay.job)
        whole = job.duration if job else table.durations.get(self._simulation.models.get(key, key))
        stay.has_an_end = whole is not None or self._simulation.jobs.of(stay.pod) is not None
        if whole is not None:
            left = max(whole - table.head_starts.pop(key, 0.0), 0.0)
            heapq.heappush(self._endings, (self._clock.now + left, next(self._order), stay))

    def _describe(self) -> str:
        waiting = self._simulation.engine.view.pending_count
        running = len(self._simulation.stays) - waiting
        coming = len(self._coming) + sum(len(job.pods) for job in self._jobs)
        counts = f"{running:,} pods running, {waiting:,} waiting, {coming:,} to come"
        return f"at {duration(self._clock.now)}, {counts}"
