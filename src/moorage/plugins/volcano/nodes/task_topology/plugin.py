"""Draws a pod to the node that has, or could take, most of its bucket."""

from collections.abc import Iterator

import numpy as np

from moorage.api.amounts import dominant_share
from moorage.api.quantity import INT64_MAX
from moorage.engine.cache.arrays import Floats, Ints, RowList
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import MAX_SCORE, Score
from moorage.engine.gangs.index import Gangs
from moorage.plugins.volcano.framework.arguments import TierArgs, argument
from moorage.plugins.volcano.framework.hooks import JobWatcher, TaskOrder
from moorage.plugins.volcano.framework.job import Job
from moorage.plugins.volcano.framework.switches import Switches
from moorage.plugins.volcano.nodes.task_topology.buckets import Buckets, Rules, Task, texts_of


class TaskTopologyArgs(TierArgs, frozen=True):
    weight: int = argument("task-topology.weight", 1)


class TaskTopology(JobWatcher, TaskOrder, Score):
    Args = TaskTopologyArgs

    def __init__(self, args: TaskTopologyArgs, switches: Switches, cluster: Cluster) -> None:
        super().__init__(args, switches, cluster)
        self._weight = args.weight
        self._gangs = cluster.index(Gangs)
        # Both are kept only for jobs that have rules and waiting pods.
        self._rules: dict[Job, Rules] = {}
        self._buckets: dict[Job, Buckets] = {}

    def job_changed(self, job: Job) -> None:
        texts = texts_of(job.group.metadata.annotations) if job.group and job.waiting else ()
        if job in self._rules and self._rules[job].texts != texts:
            del self._rules[job]
            self._buckets.pop(job, None)
        if any(texts) and job not in self._rules:
            self._rules[job] = Rules(texts)

    def task_order(self, pod: PodInfo) -> tuple[int, ...]:
        buckets = self._buckets_with(pod)
        if buckets is None:
            return (0,)
        place = buckets.places[pod.uid]
        bucket = buckets.bucket_of.item(place)
        return -buckets.sizes.item(bucket), bucket, place

    def score(self, pod: PodInfo, rows: RowList) -> Floats | None:
        job, buckets = self.jobs.of(pod), self._buckets_with(pod)
        if job is None or buckets is None:
            return None
        place, tasks, pod_rows = buckets.places[pod.uid], buckets.tasks, self.cluster.pod_rows
        homes = np.array([pod_rows.get(task.uid, -1) for task in tasks])
        placed, mates = homes >= 0, buckets.bucket_of == buckets.bucket_of[place]
        pulls = mates.astype(np.float64) - buckets.rivals(place)
        present = np.bincount(homes[placed], pulls[placed], self.cluster.size).take(rows)
        others = (tasks[n] for n in (mates & ~placed).nonzero()[0].tolist() if n != place)
        coming = [tasks[place], *(task for task in others if task.uid in job.waiting)]
        unit = MAX_SCORE * self._weight / buckets.sizes.max()
        scores: Floats = (present + self._how_many_fit(coming, rows)) * unit
        return scores

    def _how_many_fit(self, tasks: list[Task], rows: RowList) -> Ints:
        fitting = np.full(len(rows), len(tasks))
        for name in {name for task in tasks for name in task.requests}:
            sums = np.cumsum([float(min(task.requests.get(name, 0), INT64_MAX)) for task in tasks])
            free = np.maximum(self.cluster.resources[name].free.take(rows), 0)
            np.minimum(fitting, sums.searchsorted(free, side="right"), out=fitting)
        return fitting

    def _buckets_with(self, pod: PodInfo) -> Buckets | None:
        """They are made anew when a pod comes that they do not have."""
        job = self.jobs.of(pod) if self._rules else None
        if job is None or job not in self._rules or pod.uid not in job.waiting:
            return None
        rules = self._rules[job]
        if pod.shape.part not in rules.ranks:
            return None
        if job not in self._buckets or pod.uid not in self._buckets[job].places:
            tasks = [task for task in self._tasks(job) if task.role in rules.ranks]
            self._buckets[job] = Buckets(rules, tasks)
        return self._buckets[job] if pod.uid in self._buckets[job].places else None

    def _tasks(self, job: Job) -> Iterator[Task]:
        rows, total = self.cluster.pod_rows, self.jobs.total
        for pod in self._gangs[job.key].members.values():
            requests = pod.shape.requests
            size = dominant_share(requests, total)
            yield Task(pod.uid, pod.shape.part, requests, size, rows[pod.uid])
        for uid in job.waiting:
            if uid not in rows:
                shape = self.cluster.waiting[uid].pod.shape
                requests, role = shape.requests, shape.part
                yield Task(uid, role, requests, dominant_share(requests, total), None)
