"""Where a pod stands: in its quota or queue, and among the pods that wait."""

from collections.abc import Mapping, Sequence
from typing import Any

from moorage.api.pod_group import GroupKey
from moorage.api.quantity import format_amount
from moorage.engine.engine import Engine
from moorage.engine.framework.profile import Profile
from moorage.engine.queue.queued_pod import QueuedPod
from moorage.explain.bench import Bench
from moorage.explain.model import Share, Turn
from moorage.plugins.volcano.framework.cycles import cycles_of
from moorage.plugins.volcano.framework.job import Job


def job_of(engine: Engine, key: GroupKey | None) -> Job | None:
    cycles = cycles_of(engine)
    return cycles.jobs.jobs.get(key) if cycles is not None and key else None


def shares(profile: Profile, namespace: str, gangs: Sequence[GroupKey]) -> list[Share]:
    """Its ElasticQuota, its queue and those above that."""
    found = (each for source in profile.quota_sources for each in source.figures(namespace, gangs))
    return [_share(*figures) for figures in found]


def _share(kind: str, name: str, *figures: Mapping[str, int]) -> Share:
    used, deserved, limit = (
        {resource: format_amount(resource, n) for resource, n in sorted(amounts.items())}
        for amounts in figures
    )
    return Share(kind, name, used, deserved, limit)


def turn(bench: Bench, members: list[QueuedPod]) -> Turn:
    """A gang's is that of its foremost member. Only pods in the same order are counted."""
    engine, queue = bench.engine, bench.engine.queue

    order = queue.order_of(members[0])
    key_of = order.ranker()

    def rank(entry: QueuedPod) -> Any:
        bench.check_time()
        return key_of(entry)

    first = min((entry for entry in members if queue.order_of(entry) is order), key=rank)
    own, ahead, waiting, came_earlier = rank(first), 0, 0, True
    for uid, entry in queue.entries.items():
        came_earlier &= entry is not first
        is_out = uid in queue.gated or uid in engine.tracker.assumed
        if not is_out and queue.order_of(entry) is order:
            other = rank(entry)
            waiting += 1
            ahead += other < own or (came_earlier and other == own)
    return Turn(queue.state_of(first), first.attempts, ahead, waiting)
