"""The jobs that hold room now, read from the cluster once for each computation.

`Endings` would be quicker, but it fixes a pod's estimate when it is first read. So to read it for
a question would change later decisions.
"""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import chain

from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.placement.run_times import RunTimes, is_node_agent, started_at, unix_time
from moorage.engine.placement.starts.durations import History
from moorage.engine.placement.state import EngineState


@dataclass(slots=True)
class Placed:
    """A pod, or a gang's pods. Times are Unix times."""

    pods: list[tuple[PodInfo, int]]  # with their rows
    started: float
    latest_end: float
    history: History | None  # None if it has no limit, and nothing like it has been seen to end


class Histories:
    """Jobs that are alike share one."""

    def __init__(self, run_times: RunTimes) -> None:
        self._run_times = run_times
        self._known: dict[Hashable, History | None] = {}

    def of(self, shape: Shape, members: int) -> History | None:
        run_times = self._run_times
        limit = run_times.limit(shape)
        ends = limit < math.inf or run_times.will_end(shape)
        if (key := (shape.namespace, shape.template, members, limit, ends)) not in self._known:
            samples = run_times.samples(shape)
            self._known[key] = History(shape.namespace, samples) if samples else None
        return self._known[key]


def promised_pods(state: EngineState) -> Iterator[tuple[PodInfo, int]]:
    """Those that have preempted, or complete a half-bound gang. They are as good as placed."""
    for each in state.nominations:
        row = state.cluster.node_row(each.node)
        if each.precedence.window is None and row is not None:
            yield each.owner, row


def placed_jobs(state: EngineState, histories: Histories, now: float) -> list[Placed]:
    """Those that will end."""
    cluster, run_times = state.cluster, state.cluster.shared(RunTimes)
    pods = ((pod, row) for row, here in enumerate(cluster.pods) for pod in here.values())
    jobs, endless = dict[Hashable, Placed](), set[Shape]()
    for number, pair in enumerate(chain(pods, promised_pods(state))):
        pod, shape = pair[0], pair[0].shape
        if not number % 1024:
            cluster.time_limit.check()
        if cluster.is_leaving(pod):
            deleted = unix_time(pod.pod.metadata.deletion_timestamp)
            end = max(deleted or now + shape.spec.termination_grace_period_seconds, now)
            jobs[pod.uid] = Placed([pair], now, end, History("", [end - now]))
        elif shape not in endless:
            started = min(started_at(pod.pod) or now, now)
            end = run_times.latest_end(shape, started)
            if is_node_agent(shape) or (end == math.inf and not run_times.will_end(shape)):
                endless.add(shape)
                continue
            # A gang's members that started in one minute, with one limit, end together.
            key = (shape.gang, started // 60, end - started) if shape.gang else pod.uid
            if (job := jobs.get(key)) is None:
                job = jobs[key] = Placed([], started, end, None)
            job.pods.append(pair)
    for job in cluster.time_limit.each(jobs.values(), per_check=1024):
        job.history = job.history or histories.of(job.pods[0][0].shape, len(job.pods))
    return list(jobs.values())
