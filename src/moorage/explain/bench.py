"""A way to question an engine that leaves no trace in it, and stops on time."""

import copy
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from moorage.api.pod import Pod
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.engine.cache.time_limit import OutOfTime, seconds_for
from moorage.engine.engine import Engine
from moorage.engine.framework.plugin import NoArgs, PreFilter
from moorage.engine.framework.profile import Profile
from moorage.engine.queue.queued_pod import QueuedPod

T = TypeVar("T")


class _Timer(PreFilter):
    """As a PreFilter, it is asked at every step of a gang's plan or a search for victims."""

    def __init__(self, cluster: Cluster, check: Callable[[], None]) -> None:
        super().__init__(NoArgs(), cluster)
        self._check = check

    def pre_filter(self, pod: PodInfo) -> None:
        self._check()
        self.cluster.step += 1  # or many trials would add up to one overrun of a user's plugin


class Bench:
    """`state` has its own dice and counters, and `entry` gives stand-ins for the queue's."""

    def __init__(self, engine: Engine, clock: Callable[[], float], seconds: float) -> None:
        self.engine = engine
        self.cluster = engine.cluster
        dice = random.Random()
        dice.setstate(engine.state.random.getstate())  # so ties fall as they would next
        self.state = replace(engine.state, random=dice, time_stage=None, on_attempt=None)
        self._clock, self._seconds, self._deadline = clock, seconds, clock() + seconds
        self._timed: dict[Profile, Profile] = {}

    def check_time(self) -> None:
        if self._clock() > self._deadline:
            raise OutOfTime

    def decide(self, pods: int, step: Callable[..., T], *args: Any) -> T:
        """Within the time that the engine would have, if there is that much. Raises `TooSlow`."""
        if seconds_for(pods, self.cluster.node_count) > self._deadline - self._clock():
            return step(*args)
        with self.cluster.time_limit.excused():
            return self.state.within_limit(pods, step, *args)

    def entry(self, pod: PodInfo, profile: Profile) -> QueuedPod:
        if profile not in self._timed:
            timed = self._timed[profile] = copy.copy(profile)
            timed.pre_filters = [_Timer(self.cluster, self.check_time), *profile.pre_filters]
        real = self.engine.queue.entries.get(pod.uid)
        return QueuedPod(pod, self._timed[profile], errors=real.errors if real else 0)

    def info(self, pod: Pod) -> PodInfo:
        return PodInfo(pod, self.engine.tracker.shapes.of(pod, alone=self.cluster.shapes_differ))

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        with self.cluster.time_limit.excused(), self.cluster.dry_run():  # it may be in an attempt
            self.cluster.time_limit.start(self._seconds)  # for the loops within one plugin
            yield
