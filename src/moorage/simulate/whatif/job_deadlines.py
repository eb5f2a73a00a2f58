"""A Job starts with its first pod, and fails when its `activeDeadlineSeconds` have passed."""

import heapq
from contextlib import suppress

from msgspec.structs import replace

from moorage.api import job as api
from moorage.api.meta import format_time, parse_time
from moorage.api.pod import Pod
from moorage.simulate.jobs import Job
from moorage.simulate.simulation import Simulation
from moorage.simulate.whatif.timetable import Timetable


class JobDeadlines:
    def __init__(self, simulation: Simulation, table: Timetable) -> None:
        self._simulation = simulation
        self._stand_ins = table.stand_ins
        self._to_come = {each.key: each for each in simulation.scenario.objects.get(api.JOB, ())}
        self._is_read = api.JOB in simulation.engine.kinds
        self._due: list[tuple[float, str, Job]] = []

    def note_arrival(self, pod: Pod) -> None:
        job = self._simulation.jobs.of(pod) if self._to_come else None
        if job is None or (given := self._to_come.pop(job.key, None)) is None:
            return
        clock, spec = self._simulation.clock, given.spec
        began = clock.unix_time()
        with suppress(ValueError, OverflowError):
            began = min(began, parse_time(given.status.start_time))
        if not self._stand_ins.isdisjoint(job.members):  # its pods have the deadline instead
            spec = replace(spec, active_deadline_seconds=None)
        if (deadline := spec.active_deadline_seconds) is not None:
            heapq.heappush(self._due, (began - clock.start + deadline, job.key, job))
        if self._is_read:
            status = replace(given.status, start_time=format_time(began))
            self._simulation.engine.observe(api.JOB, None, replace(given, spec=spec, status=status))

    def next_times(self) -> list[float]:
        return [self._due[0][0]] if self._due else []

    def enforce(self) -> None:
        simulation = self._simulation
        while self._due and self._due[0][0] <= simulation.clock.now:
            job = heapq.heappop(self._due)[2]
            if not job.is_stopped and not simulation.stays.keys().isdisjoint(job.members):
                simulation.jobs.expire(job)
