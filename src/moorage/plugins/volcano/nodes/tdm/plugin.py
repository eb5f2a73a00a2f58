"""A zone's nodes take only revocable pods, only in its hours, and are drained outside them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Annotated

from moorage.api.duration import seconds
from moorage.api.limits import brief
from moorage.api.selectors import Requirement
from moorage.api.volcano import PREEMPTABLE, is_preemptable
from moorage.engine.cache.arrays import Ints, Mask, RowList
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.row_caches import ClusterCache
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.framework.plugin import MAX_SCORE, Filter, Score
from moorage.engine.framework.status import NodeStatus
from moorage.engine.gangs.index import Gangs
from moorage.plugins.volcano.framework.arguments import Duration, Each, TierArgs, argument
from moorage.plugins.volcano.framework.hooks import (
    CycleStart,
    JobOrder,
    JobPipelined,
    JobStarving,
    JobWatcher,
    Preemptable,
    VictimTasks,
)
from moorage.plugins.volcano.framework.job import Job, QuotaRequest, State, Victim, may_be_victim
from moorage.plugins.volcano.framework.switches import Switches
from moorage.plugins.volcano.framework.tiers import ActiveTiers
from moorage.plugins.volcano.nodes.tdm.zones import ZONE, Guests, Window

_ZONE_ARGUMENT = "tdm.revocable-zone."
MIN_AVAILABLE = "volcano.sh/jdb-min-available"
MAX_UNAVAILABLE = "volcano.sh/jdb-max-unavailable"


def _is_revocable(shape: Shape) -> bool:
    if ZONE in shape.annotations:
        return shape.annotations[ZONE] == "*"
    return is_preemptable(shape.annotations, {}, default=False)


def _is_running(pod: PodInfo) -> bool:
    return pod.pod.status.phase == "Running"


_Hours = Annotated[str, lambda value, _: str(value)]  # `Window.parse` refuses a wrong one


class TdmArgs(TierArgs, frozen=True):
    zones: Annotated[dict[str, _Hours], Each("")] = argument(f"{_ZONE_ARGUMENT}*", {})
    period: Duration = argument("tdm.evict.period", "1m")


class Tdm(
    CycleStart,
    JobWatcher,
    JobOrder,
    JobPipelined,
    JobStarving,
    Preemptable,
    VictimTasks,
    Filter,
    Score,
):
    Args = TdmArgs
    pod_annotations = (ZONE, PREEMPTABLE)

    def __init__(self, args: TdmArgs, switches: Switches, cluster: Cluster) -> None:
        super().__init__(args, switches, cluster)
        self._windows = {
            zone: Window.parse(hours, _ZONE_ARGUMENT + zone) for zone, hours in args.zones.items()
        }
        self._period = seconds(args.period)
        self._guests = cluster.index(Guests)
        self._gangs = cluster.index(Gangs)
        self._nodes = ClusterCache(cluster.node_log, self._open_and_closed)
        self._open: tuple[str, ...] = ()
        self._next_minute = 0.0
        # For each job whose budget refused an eviction: its state then, and the jobs to wake.
        self._asked: dict[Job, tuple[object, set[Job]]] = {}

    def cycle_started(self) -> None:
        self._open_zones()

    def next_alarm(self) -> float | None:
        """Every minute, not at the next boundary, since local time may jump."""
        return self._next_minute if self._windows else None

    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[NodeStatus]:
        if not self._guests.zone_of:
            return ()
        opened, closed = self._nodes[self._open_zones()]
        refusals = [
            NodeStatus(closed, "node(s) were in a closed revocable zone", unresolvable=True)
        ]
        if not _is_revocable(pod.shape):
            refusals.append(
                NodeStatus(opened, "node(s) take only revocable pods", unresolvable=True)
            )
        return refusals

    def score(self, pod: PodInfo, rows: RowList) -> Ints | None:
        if not self._guests.zone_of or not _is_revocable(pod.shape):
            return None
        return self._nodes[self._open_zones()][0].take(rows) * MAX_SCORE

    def job_order(self, job: Job) -> bool:
        meta = job.group.metadata if job.group else None
        return meta is not None and is_preemptable(meta.annotations, meta.labels, default=False)

    def pipelined(self, job: Job) -> bool:
        return False

    def starving(self, job: Job) -> bool:
        return bool(job.waiting) and not self.job_order(job)

    def preemptable(self, request: QuotaRequest, candidates: Sequence[Victim]) -> Iterator[Victim]:
        shape, rows, zoned = request.pods[0].shape, self.cluster.pod_rows, self._guests.zone_of
        if may_be_victim(shape) or _is_revocable(shape):
            return
        left: dict[Job, int] = {}
        for victim in candidates:
            if any(rows[pod.uid] in zoned for pod in victim.pods):
                continue
            if self._spend(victim.job, victim.pods, left):
                yield victim
            else:
                self._asked.setdefault(victim.job, (_health(victim.job), set()))[1].add(request.job)

    def job_changed(self, job: Job) -> None:
        if job in self._asked and self._asked[job][0] != _health(job):
            for asker in self._asked.pop(job)[1]:
                self.handle.wake(asker)

    def victims(self, *, shuffling: bool) -> Iterable[PodInfo]:
        guests, now, opened = self._guests, self.cluster.now(), self._open_zones()
        closed = [zone for zone in guests.by_zone if zone in self._windows and zone not in opened]
        if not closed or 0 <= now - guests.last_swept < self._period:
            return ()
        guests.last_swept = now
        pods = [pod for zone in closed for pod in guests.by_zone[zone].values()]
        pods.sort(key=self.cluster.shared(ActiveTiers).tiers.task_rank, reverse=True)
        left: dict[Job, int] = {}
        return [
            pod
            for pod in pods
            if (job := self.jobs.of(pod)) and not self.cluster.is_leaving(pod)
            if self._spend(job, [pod], left)
        ]

    def _spend(self, job: Job, pods: Sequence[PodInfo], left: dict[Job, int]) -> bool:
        """Whether these pods run and the job can lose them. If so, they are taken off `left`."""
        if job not in left:
            try:
                left[job] = _disruptions_allowed(job, self._gangs[job.key].size)
            except ValueError as error:
                self.handle.notice(f"PodGroup {job.name}: {error}; it loses one pod at a time")
                left[job] = 1
        if len(pods) > left[job] or not all(map(_is_running, pods)):
            return False
        left[job] -= len(pods)
        return True

    def _open_zones(self) -> tuple[str, ...]:
        now = self.cluster.now()
        if not self._next_minute - 60 <= now < self._next_minute:
            local = datetime.fromtimestamp(now, UTC).astimezone()
            minute, self._next_minute = local.hour * 60 + local.minute, (now // 60 + 1) * 60
            opened = tuple(zone for zone, window in self._windows.items() if window.has(minute))
            if opened != self._open:
                self._open = opened
                self.handle.wake()
        return self._open

    def _open_and_closed(self, zones: tuple[str, ...]) -> tuple[Mask, Mask]:
        column = self.cluster.labels[ZONE]
        zoned = column.accepting(Requirement(ZONE, "Exists"))
        zoned &= column.accepting(Requirement(ZONE, "NotIn", ("",)))
        opened = zoned & column.accepting(Requirement(ZONE, "In", zones))
        return opened, zoned & ~opened


def _health(job: Job) -> object:
    marks = job.group.metadata.annotations if job.group else None
    return job.counts[State.RUNNING], job.counts.total(), marks


def _disruptions_allowed(job: Job, staying: int) -> int:
    """How many running pods the job can lose at once. Raises `ValueError`.

    `staying` counts its placed pods that are not about to be evicted.
    """
    marks, counts = job.group.metadata.annotations if job.group else {}, job.counts
    releasing = max(counts[State.RUNNING] + counts[State.BOUND] - staying, 0)
    running, pods = counts[State.RUNNING] - releasing, counts.total()
    if MIN_AVAILABLE in marks:
        return running - _count(marks[MIN_AVAILABLE], MIN_AVAILABLE, pods)
    if MAX_UNAVAILABLE in marks:
        unavailable = pods - counts[State.SUCCEEDED] - counts[State.FAILED] - running
        return _count(marks[MAX_UNAVAILABLE], MAX_UNAVAILABLE, pods) - unavailable
    return 1


def _count(text: str, key: str, pods: int) -> int:
    parts = re.fullmatch(r"\s*+([0-9]{1,9})\s*+(%?)\s*+", text)
    if parts is None:
        raise ValueError(f'the annotation {key} is "{brief(text)}"; write it like 2 or 25%')
    return -(-int(parts[1]) * pods // 100) if parts[2] else int(parts[1])
