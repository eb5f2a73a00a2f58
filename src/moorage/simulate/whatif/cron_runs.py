"""Starts a CronJob's runs on time, as far as its `concurrencyPolicy` allows."""

import math
from collections import defaultdict, deque

from moorage.api.pod import Pod
from moorage.simulate.jobs import Job
from moorage.simulate.simulation import Simulation
from moorage.simulate.world import Firing


class CronRuns:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        scenario = simulation.scenario
        self.keys = {key for firing in scenario.firings for key in firing.pods}
        self._coming = deque(sorted(scenario.firings, key=lambda firing: firing.time))
        self._pods: dict[str, Pod] = {}
        self._missed: dict[str, Firing] = {}  # by CronJob: the latest, which may yet start
        self._runs: dict[str, set[Job]] = defaultdict(set)  # by CronJob: those that may be active
        for pod in scenario.pods if self.keys else ():
            if pod.key in self.keys:
                self._pods[pod.key] = pod
            elif (job := simulation.jobs.of(pod)) and job.key.rpartition("-")[2].isdecimal():
                self._runs[job.key.rpartition("-")[0]].add(job)

    def next_times(self) -> list[float]:
        clock = self._simulation.clock
        times = [self._coming[0].time - clock.start] if self._coming else []
        return times + [clock.now for key in self._missed if not self._active(key)]

    def fire(self) -> bool:
        """Whether any run has started."""
        clock, has_started = self._simulation.clock, False
        while self._coming and self._coming[0].time - clock.start <= clock.now:
            firing = self._coming.popleft()
            if older := self._missed.get(firing.cron_job.key):
                self._skip(older)
            self._missed[firing.cron_job.key] = firing
        for key, firing in list(self._missed.items()):
            policy = firing.cron_job.spec.get("concurrencyPolicy", "Allow")
            if policy == "Forbid" and self._active(key):
                continue
            del self._missed[key]
            late = clock.now - (firing.time - clock.start)
            if late > firing.cron_job.spec.get("startingDeadlineSeconds", math.inf):
                self._skip(firing)
                continue
            for pod in self._active(key) if policy == "Replace" else ():
                stay = self._simulation.stays[pod]
                stay.is_withdrawn = not stay.node
                self._simulation.discard(stay)
            self._start(firing)
            has_started = True
        return has_started

    def _active(self, cron_job: str) -> list[str]:
        """The keys of its pods that are there now."""
        stays, runs = self._simulation.stays, self._runs[cron_job]
        runs -= {job for job in runs if stays.keys().isdisjoint(job.members)}
        return sorted(key for job in runs for key in job.members if key in stays)

    def _start(self, firing: Firing) -> None:
        for pod in map(self._pods.pop, firing.pods):
            self._simulation.arrive(pod)
            if job := self._simulation.jobs.of(pod):
                self._runs[firing.cron_job.key].add(job)

    def _skip(self, firing: Firing) -> None:
        for pod in map(self._pods.pop, firing.pods):
            self._simulation.groups.leave(pod)
