"""Where a pod stands: in its quota or queue, and among the pods that wait."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from moorage.api.elastic_quota import QUOTA_KINDS
from moorage.api.pod_group import GroupKey
from moorage.api.quantity import format_amount
from moorage.engine.engine import Engine
from moorage.engine.framework.profile import Profile
from moorage.engine.queue.queue import QueuedPod
from moorage.explain.bench import Bench
from moorage.explain.model import Share, Turn
from moorage.plugins.capacity_scheduling.ledger import Ledger
from moorage.plugins.capacity_scheduling.plugin import CapacityScheduling
from moorage.plugins.volcano.framework.job import Job
from moorage.plugins.volcano.framework.rules import action_for
from moorage.plugins.volcano.shares.base import shares_in


def job_of(engine: Engine, key: GroupKey | None) -> Job | None:
    return engine.cycles.jobs.jobs.get(key) if engine.cycles is not None and key else None


def shares(engine: Engine, profile: Profile, namespace: str, gang: GroupKey | None) -> list[Share]:
    """Its ElasticQuota, or its queue and those above that."""
    cluster, job = engine.cluster, job_of(engine, gang)
    if engine.cycles is not None and job and job.queue:
        tiers = engine.cycles.tiers
        judge = shares_in(tiers)
        return [
            _share(
                "Queue",
                queue.name,
                judge.sum(queue, "allocated") if judge else queue.allocated,
                judge.share(queue).deserved if judge else {},
                queue.capability,
            )
            for queue in tiers.lineage(job.queue)
        ]
    enforced = any(isinstance(plugin, CapacityScheduling) for plugin in profile.admits)
    if enforced and any(map(cluster.objects, QUOTA_KINDS)):
        ledger = cluster.index(Ledger)
        if quota := ledger.quotas.get(namespace):
            used, limits = ledger.used(namespace), quota.limits
            return [_share("ElasticQuota", quota.key, used, limits.min, limits.max)]
    return []


def _share(kind: str, name: str, *figures: Mapping[str, int]) -> Share:
    used, deserved, limit = (
        {resource: format_amount(resource, n) for resource, n in sorted(amounts.items())}
        for amounts in figures
    )
    return Share(kind, name, used, deserved, limit)


def turn(bench: Bench, members: list[QueuedPod]) -> Turn:
    """A gang's is that of its foremost member. Jobs' pods and others are in separate lines."""
    engine, queue = bench.engine, bench.engine.queue

    @cache
    def job_rank(key: GroupKey | None) -> tuple[Any, ...]:
        job = job_of(engine, key)
        if engine.cycles is None or job is None or job.queue is None:
            return ()
        return engine.cycles.tiers.queue_rank(job.queue), engine.cycles.tiers.job_rank(job)

    def rank(entry: QueuedPod) -> Any:
        bench.check_time()
        key = entry.profile.queue_sort.sort_key(entry.pod)
        if entry.profile.of_jobs:
            return action_for(entry.pod), job_rank(entry.pod.shape.gang), key
        return key

    first = min(members, key=rank)
    own, ahead, waiting, came_earlier = rank(first), 0, 0, True
    for uid, entry in queue.entries.items():
        came_earlier &= entry is not first
        is_out = uid in queue.gated or uid in engine.tracker.assumed
        if not is_out and entry.profile.of_jobs == first.profile.of_jobs:
            other = rank(entry)
            waiting += 1
            ahead += other < own or (came_earlier and other == own)
    return Turn(queue.state_of(first), first.attempts, ahead, waiting)
