"""The `volcano_*` metrics. Gauges are read at each scrape, so a series goes with its object."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from moorage.api.amounts import beyond, dominant_share
from moorage.api.meta import Object, parse_time
from moorage.api.requests import CPU, MEMORY, PODS, Amounts
from moorage.api.volcano import INQUEUE, PENDING, RUNNING, UNKNOWN
from moorage.engine.decisions import Placement, Rejection
from moorage.plugins.volcano.framework.cycles import CycleReport, Cycles
from moorage.plugins.volcano.framework.job import Job, JobQueue
from moorage.plugins.volcano.shares.base import Shares, shares_in
from moorage.runtime.histograms import Histograms
from moorage.runtime.manager import Manager
from moorage.scheduler.metrics import doubling

_UNITS = {CPU: "milli_cpu", MEMORY: "memory_bytes"}
_PHASES = (INQUEUE, PENDING, RUNNING, UNKNOWN)
_STAGES = {"Filter": "Predicate", "Score": "Scoring", "PreBind": "PreBind", "Bind": "Bind"}
_JOB_LABELS = ("job_name", "queue", "job_namespace")

Series = Mapping[tuple[str, ...], float]
_Families = dict[str, dict[tuple[str, ...], float]]


class VolcanoMetrics(Collector):
    def __init__(self, manager: Manager, cycles: Cycles) -> None:
        def histogram(name: str, text: str, bounds: list[float], *labels: str) -> Histograms:
            return Histograms(manager.registry, f"volcano_{name}", text, bounds, labels)

        self._cycles, self._jobs, self._leading = cycles, cycles.jobs, manager.leading
        coarse, fine = doubling(5, 10), doubling(0.01, 20)
        self._cycle = histogram("e2e_scheduling_latency_milliseconds", "A cycle.", coarse).labels()
        self._opening = histogram(
            "open_session_duration_milliseconds", "The plugins' work as a cycle starts.", fine
        ).labels()
        self._stages = histogram(
            "scheduling_stage_duration_milliseconds", "For one pod.", fine, "stage"
        ).labels
        self._task = histogram(
            "task_scheduling_latency_milliseconds", "From a pod's creation.", coarse, "stage"
        ).labels("Bound")
        self._job = histogram(
            "e2e_job_scheduling_latency_milliseconds",
            "From creation to its first binding.",
            doubling(32, 10),
        ).labels()
        # Volcano 1.10 changed the unit. These are by the number of microseconds in it.
        self._actions, self._plugins = {}, {}
        for unit, size, bounds in (("microseconds", 1, coarse), ("milliseconds", 1000, fine)):
            name = f"scheduling_latency_{unit}"
            self._actions[size] = histogram(f"action_{name}", "In a cycle.", bounds, "action")
            self._plugins[size] = histogram(
                f"plugin_{name}", "At a cycle's ends.", bounds, "plugin", "OnSession"
            )
        self._last_bound: dict[Job, float] = {}
        self._retries: Counter[Job] = Counter()
        self._victims = 0
        cycles.on_cycle = self._cycle_ended
        self._jobs.on_drop.append(self._job_dropped)
        manager.registry.register(self)

    def bound(self, placement: Placement) -> None:
        job, now = self._jobs.of(placement.pod), time.time()
        if job is None or job.group is None:
            return
        self._task.observe(_age(placement.pod.pod, now))
        if job not in self._last_bound:
            self._job.observe(_age(job.group, now))
        self._last_bound[job] = now

    def stage(self, stage: str, seconds: float) -> None:
        if stage in _STAGES:
            self._stages(_STAGES[stage]).observe(seconds * 1000)

    def rejected(self, rejections: Sequence[Rejection]) -> None:
        """Those of one decision."""
        if rejections and (job := self._jobs.of(rejections[0].pod)):
            self._retries[job] += 1
            self._victims = sum(len(each.victims) for each in rejections) or self._victims

    def collect(self) -> Iterator[Metric]:
        # Untyped, because the library would add `_total` to a counter's name.
        attempts: Series = {(): self._cycles.handle.preemption_attempts}
        yield _family("total_preemption_attempts", "Searches for victims.", attempts, (), "unknown")
        yield _family("pod_preemption_victims", "Of the last preemption.", {(): self._victims}, ())
        if self._leading.is_set():
            yield from self._job_figures()
            yield from self._job_times()
            yield from self._queue_figures()

    def _cycle_ended(self, report: CycleReport) -> None:
        self._cycle.observe(report.duration / 1000)
        self._opening.observe(sum(report.opening.values()) / 1000)
        ends = (("OnSessionOpen", report.opening), ("OnSessionClose", report.closing))
        for size in self._actions:
            for action, spent in report.actions.items():
                self._actions[size].labels(action).observe(spent / size)
            for end, times in ends:
                for plugin, spent in times.items():
                    self._plugins[size].labels(plugin, end).observe(spent / size)

    def _job_dropped(self, job: Job) -> None:
        self._last_bound.pop(job, None)
        self._retries.pop(job, None)

    def _job_figures(self) -> Iterator[Metric]:
        jobs = [job for job in self._jobs.jobs.values() if job.group and not job.is_foreign]
        missing = {job: max(job.min_member - job.ready, 0) for job in jobs}
        unready: Series = {(): sum(map(bool, missing.values()))}
        yield _family("unschedule_job_count", "Jobs below minMember.", unready, ())
        tasks = _by_name(missing.items())
        yield _family("unschedule_task_count", "Pods short of minMember.", tasks, ["job_id"])
        retries = _by_name((job, count) for job, count in self._retries.items() if job.group)
        yield _family("job_retry_counts", "Refused attempts.", retries, ["job_id"], "unknown")
        total = self._jobs.total
        shares = {tuple(job.name.split("/")): dominant_share(job.allocated, total) for job in jobs}
        yield _family("job_share", "Its dominant share.", shares, ["job_ns", "job_id"])

    def _job_times(self) -> Iterator[Metric]:
        spans: dict[tuple[str, ...], tuple[float, float]] = {}
        for job, last in self._last_bound.items():
            if job.group and job.queue:
                meta = job.group.metadata
                spans[meta.name, job.queue.name, meta.namespace] = (_age(job.group, last), last)
        figures: dict[str, Series] = {
            "duration": {labels: took for labels, (took, _) in spans.items()},
            "start_time": {labels: round(at - took / 1000) for labels, (took, at) in spans.items()},
            "last_time": {labels: int(at) for labels, (_, at) in spans.items()},
        }
        text = "From a job's creation to its latest binding."
        for name, series in figures.items():
            yield _family(f"e2e_job_scheduling_{name}", text, series, _JOB_LABELS)

    def _queue_figures(self) -> Iterator[Metric]:
        # Queues that have no capability still leave these families declared.
        figures: _Families = {f"capacity_{unit}": {} for unit in _UNITS.values()}
        scalars: _Families = {"capacity": {}}
        for queue in self._jobs.queues.values():
            if queue.item is None:
                continue
            for name, value in self._of_queue(queue):
                figures.setdefault(name, {})[queue.name,] = value
            for name, amounts in self._amounts_of(queue).items():
                for resource, n in amounts.items():
                    if resource in _UNITS:
                        figures.setdefault(f"{name}_{_UNITS[resource]}", {})[queue.name,] = n
                    else:  # Volcano counts all but pods in thousandths
                        size = n if resource == PODS else n * 1000
                        scalars.setdefault(name, {})[queue.name, resource] = size
        for name, series in figures.items():
            yield _family(f"queue_{name}", "By queue.", series, ["queue_name"])
        for name, series in scalars.items():
            labels = ["queue_name", "resource"]
            yield _family(f"queue_{name}_scalar_resources", "By queue.", series, labels)

    def _amounts_of(self, queue: JobQueue) -> dict[str, Amounts]:
        sums = {"allocated": queue.allocated, "request": queue.requested}
        if judge := shares_in(self._cycles.tiers):
            sums = {
                "allocated": queue.allocated,
                "request": queue.requested,
                "deserved": _deserved(judge, queue),
                "real_capacity": judge.share(queue).ceiling,
            }
        nothing = dict.fromkeys([*_UNITS, *self._jobs.total], 0)
        sums = {name: nothing | amounts for name, amounts in sums.items()}
        return sums | {"capacity": queue.limit}  # no limit is not a limit of 0

    def _of_queue(self, queue: JobQueue) -> Iterator[tuple[str, float]]:
        if judge := shares_in(self._cycles.tiers):
            deserved = _deserved(judge, queue)
            share = dominant_share(queue.allocated, deserved)
            if judge.states_deserved and not deserved:
                share = 1  # as in the order of queues
            yield "share", share
            has_all = bool(deserved) and not beyond(deserved, queue.allocated)
            yield "overused", share > 1 if judge.states_deserved else has_all
        yield "weight", queue.weight
        phases = Counter(job.phase for job in queue.jobs)
        for phase in _PHASES:
            yield f"pod_group_{phase.lower()}_count", phases[phase]


def _deserved(judge: Shares, queue: JobQueue) -> Amounts:
    """Under capacity, what the Queue says, however little it asks for."""
    share = judge.share(queue)
    return share.due if judge.states_deserved else share.deserved


def _age(item: Object, now: float) -> float:
    """In milliseconds."""
    return max(now - parse_time(item.metadata.creation_timestamp), 0) * 1000


def _by_name(counts: Iterable[tuple[Job, int]]) -> Series:
    """These have no label for the namespace, so namesakes add up."""
    sums: Counter[tuple[str, ...]] = Counter()
    for job, count in counts:
        sums[job.name.partition("/")[2],] += count
    return sums


def _family(
    name: str, text: str, series: Series, labels: Sequence[str], type: str = "gauge"
) -> Metric:
    family = Metric(f"volcano_{name}", text, type)
    for values, value in series.items():
        family.add_sample(family.name, dict(zip(labels, values, strict=True)), float(value))
    return family
