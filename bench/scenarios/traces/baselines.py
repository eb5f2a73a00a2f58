"""Two textbook policies, in a small simulator of their own. Each gives every job's wait."""

import heapq
import math
from collections import Counter, deque
from collections.abc import Callable, Sequence

from bench.scenarios.traces.sources import Trace


class _Cluster:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.now = 0
        self.idle = trace.nodes * trace.node_size
        self.waits = [math.nan] * len(trace.jobs)
        self.running: list[tuple[int, int, list[tuple[int, int]]]] = []  # end, job and seats
        self._free = [trace.node_size] * trace.nodes

    def start(self, index: int) -> bool:
        """Each pod takes the fullest node that has room for it. False if the job does not fit."""
        job = self.trace.jobs[index]
        if job.size > self.idle:
            return False
        free, seats = list(self._free), []
        for part in self.trace.parts(job):
            least = next((n for n in range(part, self.trace.node_size + 1) if n in free), None)
            if least is None:
                return False
            seats.append((node := free.index(least), part))
            free[node] -= part
        self._free, self.waits[index] = free, self.now - job.submitted
        self.idle -= job.size
        heapq.heappush(self.running, (self.now + job.duration, index, seats))
        return True

    def finish(self) -> None:
        while self.running and self.running[0][0] <= self.now:
            for node, part in heapq.heappop(self.running)[2]:
                self._free[node] += part
                self.idle += part


def _play(trace: Trace, policy: Callable[[_Cluster, list[int]], list[int]]) -> list[float]:
    """The policy starts some of the waiting jobs, and returns the others."""
    cluster, coming, waiting = _Cluster(trace), deque(range(len(trace.jobs))), list[int]()
    while coming or cluster.running:
        arrival = trace.jobs[coming[0]].submitted if coming else math.inf
        cluster.now = int(min(arrival, cluster.running[0][0] if cluster.running else math.inf))
        cluster.finish()
        while coming and trace.jobs[coming[0]].submitted <= cluster.now:
            waiting.append(coming.popleft())
        waiting = policy(cluster, waiting)
    return cluster.waits


def whatever_fits(trace: Trace) -> list[float]:
    return _play(trace, lambda cluster, waiting: [i for i in waiting if not cluster.start(i)])


def easy(trace: Trace) -> list[float]:
    """EASY backfill. It counts processors, so it is for nodes of one, and jobs with limits."""
    return _play(trace, _backfill)


def _backfill(cluster: _Cluster, waiting: list[int]) -> list[int]:
    jobs, queue = cluster.trace.jobs, deque(waiting)
    while queue and cluster.start(queue[0]):
        queue.popleft()
    if not queue:
        return []
    left = [queue.popleft()]
    booked, spare = _booking(cluster, jobs[left[0]].size)
    for index in queue:
        job = jobs[index]
        ends_in_time = cluster.now + (job.limit or math.inf) <= booked
        if not ((ends_in_time or job.size <= spare) and cluster.start(index)):
            left.append(index)
        elif not ends_in_time:
            spare -= job.size
    return left


def _booking(cluster: _Cluster, size: int) -> tuple[float, int]:
    """When the running jobs' limits leave room for this size, and what is then left over."""
    ends = []
    for true_end, index, _ in cluster.running:
        job = cluster.trace.jobs[index]
        ends.append((true_end - job.duration + (job.limit or math.inf), job.size))
    idle, booked = cluster.idle, math.inf
    for end, freed in sorted(ends):
        if idle >= size and end > booked:
            break
        idle, booked = idle + freed, end
    return booked, idle - size


def start_by_limits(trace: Trace, waits: Sequence[float], number: int) -> float:
    """The wait of a job as it came, had all run to their limits and no later job come.

    As in Slurm, each waiting job is booked at its first possible time, in order of arrival.
    `waits` say which jobs were running then. Infinite if some job has no limit.
    """
    now, changes, waiting = trace.jobs[number].submitted, Counter[float](), []
    for job, wait in zip(trace.jobs[: number + 1], waits, strict=False):
        start = job.submitted + wait
        if start + job.duration <= now:
            continue
        if job.limit is None:
            return math.inf
        if start > now or job is trace.jobs[number]:
            waiting.append((job.size, job.limit))
        else:
            changes[now] += job.size
            changes[start + job.limit] -= job.size
    for size, limit in waiting:
        start, used = now, 0
        for time in sorted(changes):
            if used + size > trace.nodes * trace.node_size:
                start = time
            elif time >= start + limit:
                break
            used += changes[time]
        changes[start] += size
        changes[start + limit] -= size
    return start - now
