"""What a waiting job's quotas mean for its reservation."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from moorage.engine.cache.arrays import RowList
from moorage.engine.cache.shape import PodInfo
from moorage.engine.placement.plan import Plan
from moorage.engine.placement.reservations.endings import Timeline
from moorage.engine.placement.reservations.needs import WaitingJob
from moorage.engine.placement.state import EngineState
from moorage.engine.quotas.tree import Allowance


class QuotaWait(NamedTuple):
    positions: RowList  # of the pods that must end first
    last_limits: set[Allowance]  # those that refuse the job until the last of them has


def limits_of(job: WaitingJob) -> set[Allowance]:
    """Of all its kinds of member, since a launcher may ask for nothing that is limited."""
    sources = job.profile.quota_sources if job.need.has_limit else ()
    return {limit for each in sources for some in job.sets for limit in each.headroom(some[0].pod)}


def wait_in_quotas(state: EngineState, job: WaitingJob, timeline: Timeline) -> QuotaWait | None:
    """For a job that its quotas refuse. None if no pod's end will change that."""
    cluster, quorum, positions = state.cluster, job.quorum, []
    with cluster.dry_run(), Plan(cluster) as plan:
        left = _left_with(state, job)
        for position, pod in enumerate(cluster.time_limit.each(timeline.pods(len(timeline.ends)))):
            # What is kept for other jobs can refuse it though no limit is short.
            short = {limit for limit, amount in left.items() if amount < 0} or set(left)
            if short.isdisjoint(charges := _charges(job, pod)):
                continue
            plan.remove(pod)
            positions.append(position)
            if job.profile.admit(quorum) is None:
                return QuotaWait(np.array(positions), short)
            left = {limit: amount + charges[limit] for limit, amount in left.items()}
    return None


def _left_with(state: EngineState, job: WaitingJob) -> dict[Allowance, int]:
    """What each of its limits would have left if it started now."""
    wanted, left = Counter[Allowance](), {}
    for pod in job.quorum:
        wanted.update(_charges(job, pod))
    with state.nominations.set_aside(job.members):
        for pod in (members[0].pod for members in job.sets):
            own = _charges(job, pod)
            for source in job.profile.quota_sources:
                for limit, amount in source.headroom(pod).items():
                    left[limit] = amount + own[limit] - wanted[limit]
    return left


def _charges(job: WaitingJob, pod: PodInfo) -> Counter[Allowance]:
    charges = Counter[Allowance]()
    for source in job.profile.quota_sources:
        for limit, amount in source.charges(pod):
            charges[limit] += amount
    return charges


def could_be_reclaimed(job: WaitingJob) -> bool:
    """Such a job keeps no room from pods within their share, which would evict it."""
    sources = job.profile.quota_sources if job.need.has_quota else ()
    return any(each.reclaims and each.is_entitled(job.quorum) is False for each in sources)
