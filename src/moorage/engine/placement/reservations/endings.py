"""When each placed pod is expected to end, and what the nodes will have free by then."""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from moorage.engine.cache.arrays import Floats, Ints, Mask, RowList, grown
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.resources import LARGEST_SHIFT
from moorage.engine.cache.shape import PodInfo
from moorage.engine.placement.run_times import RunTimes, is_node_agent, started_at, unix_time

_MOST_COLUMNS = 16


class Endings(Index):
    """Columns with a slot for each placed pod but the nodes' agents. They catch up when read."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.pods: list[PodInfo | None] = []
        self.rows: RowList = np.zeros(0, np.intp)
        self.started: Floats = np.zeros(0)
        self.has_limit: Mask = np.zeros(0, np.bool_)
        self._due: Floats = np.zeros(0)  # by its limit, or else an estimate; infinite for never
        self._used: Mask = np.zeros(0, np.bool_)
        self._requests: dict[str, Floats] = {}
        self._slots: dict[str, int] = {}  # by UID
        self._spare: list[int] = []
        self._changed: dict[str, None] = {}
        self._by_source: dict[str, set[str]] = {}  # see `RunTimes.source_of`
        self._run_times = cluster.shared(RunTimes)
        self._position = self._run_times.changed.position

    def account_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        if sign > 0 or pod.uid in self._slots:
            self._changed[pod.uid] = None
        else:
            self._changed.pop(pod.uid, None)

    def timeline(
        self, nodes: Mask | None = None, *, without: Iterable[str] = (), services_too: bool = False
    ) -> "Timeline":
        """Of the pods on these nodes. With `services_too`, those that never end come last."""
        self._catch_up()
        chosen = self._used.copy() if nodes is None else self._used & nodes.take(self.rows)
        if not services_too:
            chosen &= self._due < math.inf
        for uid in without:
            if (slot := self._slots.get(uid)) is not None:
                chosen[slot] = False
        slots, now = chosen.nonzero()[0], self.cluster.now()
        due = self._due.take(slots)
        # A pod is expected to run as long again as it has, or as it has been past its limit.
        since = np.where(self.has_limit.take(slots), due, self.started.take(slots))
        ends = np.maximum(due, now + np.maximum(now - since, 0))
        order = ends.argsort(kind="stable")
        return Timeline(self, slots.take(order), ends.take(order))

    def requests(self, resource: str) -> Floats:
        if resource not in self._requests:
            if len(self._requests) == _MOST_COLUMNS:
                del self._requests[next(iter(self._requests))]
            amounts = (_request(pod, resource) if pod else 0 for pod in self.pods)
            self._requests[resource] = np.fromiter(amounts, np.float64, len(self.pods))
        return self._requests[resource]

    def _catch_up(self) -> None:
        log, cluster = self._run_times.changed, self.cluster
        sources = log.since(self._position)
        self._position = log.position
        if sources is None:
            self._changed.update(dict.fromkeys(self._slots))
        for source in sources or ():
            self._changed.update(dict.fromkeys(self._by_source.get(source, ())))
        while self._changed:
            if not len(self._changed) % 256:
                cluster.time_limit.check()
            uid, _ = self._changed.popitem()
            started = self._free(uid)
            if (pod := cluster.placed(uid)) and not is_node_agent(pod.shape):
                self._fill(pod, started_at(pod.pod) or started or cluster.now())

    def _free(self, uid: str) -> float | None:
        """Gives when the pod started, if it had a slot."""
        if (slot := self._slots.pop(uid, None)) is None:
            return None
        pod, self.pods[slot], self._used[slot] = self.pods[slot], None, False
        assert pod is not None
        if source := self._run_times.source_of(pod.shape):
            self._by_source[source].discard(uid)
            if not self._by_source[source]:
                del self._by_source[source]
        self._spare.append(slot)
        return self.started.item(slot)

    def _fill(self, pod: PodInfo, started: float) -> None:
        run_times, shape = self._run_times, pod.shape
        if not self._spare:
            self._grow()
        slot = self._slots[pod.uid] = self._spare.pop()
        due = run_times.latest_end(shape, started)
        if shape.terminating:
            due = min(due, unix_time(pod.pod.metadata.deletion_timestamp) or started)
        self.has_limit[slot] = due < math.inf
        if due == math.inf and run_times.will_end(shape):
            estimate = run_times.estimate(shape)
            due = started + estimate if estimate < math.inf else started
        self.pods[slot], self._used[slot] = pod, True
        self.rows[slot], self.started[slot] = self.cluster.pod_rows[pod.uid], started
        self._due[slot] = due
        for resource, column in self._requests.items():
            column[slot] = _request(pod, resource)
        if source := run_times.source_of(shape):
            self._by_source.setdefault(source, set()).add(pod.uid)

    def _grow(self) -> None:
        old = len(self.pods)
        size = old + 16 + old // 4
        self._spare += reversed(range(old, size))
        self.pods += [None] * (size - old)
        self.rows, self.started = grown(self.rows, size), grown(self.started, size)
        self.has_limit, self._used = grown(self.has_limit, size), grown(self._used, size)
        self._due = grown(self._due, size)
        self._requests = {name: grown(column, size) for name, column in self._requests.items()}


class Timeline:
    """Placed pods, those that end soonest first. A `count` stands for that many of the first.

    It is good until the cluster next changes, other than in a plan that rolls back.
    """

    def __init__(self, endings: Endings, slots: RowList, ends: Floats) -> None:
        self.ends = ends
        self.rows: RowList = endings.rows.take(slots)
        self._endings = endings
        self._slots = slots
        self._requests: dict[str, Floats] = {}

    @cached_property
    def steps(self) -> list[int]:
        """The counts from none to all that do not part pods which end together."""
        ends = self.ends
        between = (ends[1:] != ends[:-1]).nonzero()[0] + 1
        return [0, *between.tolist(), len(ends)] if len(ends) else [0]

    def time_of(self, count: int) -> float:
        return self.ends.item(count - 1) if count else self._endings.cluster.now()

    def count_by(self, time: float) -> int:
        return int(self.ends.searchsorted(time, "right"))

    def pods(self, count: int) -> list[PodInfo]:
        return [pod for slot in self._slots[:count].tolist() if (pod := self._endings.pods[slot])]

    def requests(self, resource: str) -> Floats:
        if resource not in self._requests:
            self._requests[resource] = self._endings.requests(resource).take(self._slots)
        return self._requests[resource]

    def freed(self, resource: str, count: int) -> Ints:
        """By row, what those pods give back."""
        size = self._endings.cluster.size
        sums = np.bincount(self.rows[:count], self.requests(resource)[:count], size)
        return sums.astype(np.int64)

    def rests_on_estimates(self, positions: RowList) -> bool:
        return not self._endings.has_limit.take(self._slots.take(positions)).all()

    def last_end(self, positions: RowList, started_before: float) -> float:
        """Among those of these pods that started before that time."""
        counted = self._endings.started.take(self._slots.take(positions)) < started_before
        return float(self.ends.take(positions)[counted].max(initial=-math.inf))


def _request(pod: PodInfo, resource: str) -> int:
    return min(pod.shape.requests.get(resource, 0), LARGEST_SHIFT)
