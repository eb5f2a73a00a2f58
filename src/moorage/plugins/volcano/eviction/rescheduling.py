"""Evicts pods from busy nodes while quiet nodes have room for their replacements."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from moorage.api import selectors
from moorage.api.duration import seconds
from moorage.api.requests import CPU, MEMORY
from moorage.api.workloads import is_made_again
from moorage.engine.cache.arrays import Floats, Mask, RowList, mask_of
from moorage.engine.cache.cluster import Cluster, Shared
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import MAX_SCORE, Score
from moorage.engine.framework.profile import Profile
from moorage.engine.framework.status import PodError
from moorage.engine.gangs.model import Gang
from moorage.engine.placement.plan import Plan
from moorage.plugins.preemption.units import Grouper
from moorage.plugins.volcano.eviction.rescheduling_arguments import (
    STRATEGY,
    Bounds,
    ReschedulingArgs,
)
from moorage.plugins.volcano.framework.hooks import VictimTasks
from moorage.plugins.volcano.framework.job import Job, may_be_victim
from moorage.plugins.volcano.framework.switches import Switches
from moorage.plugins.volcano.framework.tiers import ActiveTiers
from moorage.plugins.volcano.nodes.node_usage import UsageReader

_SHORTEST_WINDOW = 60.0  # a shorter one may hold no sample
_QOS_RANKS = {"BestEffort": 0, "Guaranteed": 2}
_BURSTABLE = 1
_OUTVOTING = 1000.0 * MAX_SCORE  # more than all other scores together

_Load = dict[str, float]  # by resource


class LastPass(Shared):
    at = -math.inf
    readings = 0  # the version of those that it acted on
    destinations: Mapping[Job, Collection[str]] = {}  # for each job's replacements


class Rescheduling(UsageReader, VictimTasks, Score):
    Args = ReschedulingArgs
    profile: Profile  # the rules that will place the replacements

    def __init__(self, args: ReschedulingArgs, switches: Switches, cluster: Cluster) -> None:
        super().__init__(args, switches, cluster)
        self.window = seconds(args.metrics_period)
        if self.window < _SHORTEST_WINDOW:
            self.warnings.append("metricsPeriod is below 1m, so 1m is used")
            self.window = _SHORTEST_WINDOW
        self._interval = seconds(args.interval)
        self._bounds = args.strategies[-1].params if args.strategies else None
        if self._bounds is None:
            self.warnings.append(f"it evicts nothing until strategies lists {STRATEGY}")
        self._queues = args.queue_selector
        self._selector = selectors.from_labels(args.label_selector or {})
        self._last = cluster.shared(LastPass)

    def victims(self, *, shuffling: bool) -> Iterable[PodInfo]:
        """Readings are acted on once, since they do not show the evictions that they caused."""
        last, now = self._last, self.handle.clock()
        is_due = now >= last.at + self._interval and last.readings != self.usage.version
        if not (shuffling and is_due and self._bounds and self.usage.over(self.window)):
            return ()
        last.at, last.readings = now, self.usage.version
        last.destinations = destinations = defaultdict(set)
        with Plan(self.cluster) as trial:  # never committed
            moves = list(self._relieve(self._bounds, trial))
        for _, job, node in moves:
            destinations[job].add(node)
        return [pod for pod, _, _ in moves]

    def score(self, pod: PodInfo, rows: RowList) -> Floats | None:
        """Send a replacement to its planned node. By requests, its old node may look best."""
        last, job = self._last, self.jobs.of(pod)
        if (
            job is None
            or job not in last.destinations
            or self.handle.clock() >= last.at + self._interval
        ):
            return None
        wanted = [self.cluster.rows.get(name, -1) for name in last.destinations[job]]
        return np.where(np.isin(rows, wanted), _OUTVOTING, 0.0)

    def _relieve(self, bounds: Bounds, trial: Plan) -> Iterator[tuple[PodInfo, Job, str]]:
        busy, quiet, room = self._survey(bounds)
        gangs = Grouper(self.cluster, lambda _: False)
        going: defaultdict[Job, list[PodInfo]] = defaultdict(list)
        for row, excess in busy:
            if min(room.values()) <= 0:
                return
            for pod in sorted(self.cluster.pods[row].values(), key=_worth):
                if max(excess.values()) <= 0:
                    break
                job, size = self.jobs.of(pod), pod.shape.non_zero
                if job is None or any(size.get(name, 0) > left for name, left in room.items()):
                    continue
                may_go = self._may_take(pod, job) and (
                    _is_of_one(job, self.jobs.gang_of(job))
                    or gangs.are_surplus(job.gang, [*going[job], pod])
                )
                if may_go and (node := self._try_move(trial, pod, quiet)):
                    going[job].append(pod)
                    for name in room:
                        room[name] -= size.get(name, 0)
                        excess[name] -= size.get(name, 0)
                    yield pod, job, node

    def _try_move(self, trial: Plan, pod: PodInfo, quiet: Mask) -> str | None:
        """Move the pod, on trial, to a quiet node that would take its replacement."""
        self.cluster.time_limit.check()
        unbound = replace(pod.pod, spec=replace(pod.pod.spec, node_name=""))
        replacement, before = PodInfo(unbound, pod.shape), trial.checkpoint()
        trial.remove(pod)
        with suppress(PodError):
            rows = self.profile.fit(replacement, quiet).feasible.nonzero()[0]
            if len(rows):
                row = rows.item(self.profile.totals(replacement, rows).argmax())
                trial.place(replacement, row, self.profile)
                return self.cluster.names[row]
        trial.roll_back(before)
        return None

    def _survey(self, bounds: Bounds) -> tuple[list[tuple[int, _Load]], Mask, _Load]:
        """Busy rows, busiest first, each with its excess; the quiet nodes; and their room."""
        cluster, now = self.cluster, self.cluster.now()
        busy: list[tuple[float, int, _Load]] = []
        quiet, room = mask_of([], cluster.size), {CPU: 0.0, MEMORY: 0.0}
        for name, reading in self.usage.over(self.window).items():
            row = cluster.node_row(name)
            if row is None or not self.jobs.pool.nodes[row] or not reading.is_fresh(now):
                continue
            used, node = {CPU: reading.cpu, MEMORY: reading.memory}, cluster.nodes[row]
            excess = {
                r: (used[r] - bounds.target[r]) * cluster.resources[r].allocatable.item(row) / 100
                for r in used
            }
            if max(excess.values()) > 0:
                busy.append((-sum(used.values()), row, excess))
            elif (
                node and not node.spec.unschedulable and all(used[r] < bounds.low[r] for r in used)
            ):
                quiet[row], room = True, {r: room[r] - excess[r] for r in room}
        return [(row, excess) for _, row, excess in sorted(busy)], quiet, room

    def _may_take(self, pod: PodInfo, job: Job) -> bool:
        """Guards are asked here too, so that a protected pod is not counted as load removed."""
        return (
            pod.pod.status.phase == "Running"
            and is_made_again(pod.pod.metadata)
            and not self.cluster.is_leaving(pod)
            and may_be_victim(pod.shape)
            and job.queue is not None
            and (not self._queues or job.queue.name in self._queues)
            and selectors.matches(self._selector, pod.shape.labels)
            and pod in self.cluster.shared(ActiveTiers).tiers.may_shuffle([pod])
        )


def _is_of_one(job: Job, gang: Gang) -> bool:
    return gang.size == 1 and bool(gang.spec and gang.spec.min_count <= 1) and not job.waiting


def _worth(pod: PodInfo) -> tuple[int, int, str]:
    return pod.shape.priority, _QOS_RANKS.get(pod.pod.status.qos_class, _BURSTABLE), pod.key
