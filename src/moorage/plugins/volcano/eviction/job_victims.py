"""Indexes placed pods by their job's queue and priority, so that arrays rule out most nodes."""

from collections.abc import Iterable

from moorage.api.pod_group import GroupKey
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.plugins.preemption.policy import VictimPolicy
from moorage.plugins.preemption.victim_index import PRIORITY_OFFSET, VictimClass, VictimIndex
from moorage.plugins.volcano.framework.job import Job, job_key, may_be_victim
from moorage.plugins.volcano.framework.ledger import Jobs

_OUT_OF_REACH = VictimClass(0, "")
_LEAVING = VictimClass(-PRIORITY_OFFSET, "", leaving=True)


class JobVictims(VictimIndex):
    """When a job changes, its pods stay in their old class until `refresh`."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._jobs = cluster.index(Jobs)
        self._classes_of: dict[GroupKey, VictimClass] = {}
        self._pods: dict[GroupKey, dict[str, PodInfo]] = {}
        self._stale: set[GroupKey] = set()
        self._jobs.watchers.append(self._job_changed)

    def has_staying(self, policy: VictimPolicy) -> bool:
        """Whether it covers any pod that is not leaving."""
        tables = (table for kind, table in self._tables.items() if not kind.leaving)
        return any(True for table in tables for _ in table.covered(policy.covers, policy.tenants))

    def pods_of(self, job: Job) -> Iterable[PodInfo]:
        return self._pods.get(job.key, {}).values()

    def class_of(self, shape: Shape) -> VictimClass:
        if shape.terminating:
            return _LEAVING
        key = job_key(shape)
        victim_class = self._classes_of.get(key) if key else None
        return victim_class if victim_class and may_be_victim(shape) else _OUT_OF_REACH

    def account_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        key = job_key(pod.shape)
        if key is None or pod.shape.terminating:
            super().account_pod(pod, row, sign)
        elif sign > 0:
            if key not in self._pods:
                self._pods[key], self._classes_of[key] = {}, self._present_class(key)
            self._pods[key][pod.uid] = pod
            super().account_pod(pod, row, sign)
        else:
            super().account_pod(pod, row, sign)
            del self._pods[key][pod.uid]
            if not self._pods[key]:
                del self._pods[key], self._classes_of[key]
                self._stale.discard(key)

    def refresh(self) -> None:
        rows = self.cluster.pod_rows
        while self._stale:
            key = self._stale.pop()
            for pod in self._pods[key].values():
                super().account_pod(pod, rows[pod.uid], -1)
            self._classes_of[key] = self._present_class(key)
            for pod in self._pods[key].values():
                super().account_pod(pod, rows[pod.uid], 1)

    def _job_changed(self, job: Job) -> None:
        counted = self._classes_of.get(job.key)
        if counted is not None and counted != self._present_class(job.key):
            self._stale.add(job.key)

    def _present_class(self, key: GroupKey) -> VictimClass:
        job = self._jobs.jobs.get(key)
        if job is None or job.queue is None:
            return _OUT_OF_REACH
        elastic = job.has_surplus or not job.min_member
        return VictimClass(job.priority, "", queue=job.queue.name, elastic=elastic)
