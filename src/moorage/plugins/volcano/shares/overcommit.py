"""Admits jobs only up to a multiple of the cluster, so that pods are not made long before room."""

from moorage.api.quantity import format_amount
from moorage.engine.cache.cluster import Cluster
from moorage.engine.framework.status import UNSCHEDULABLE, Status
from moorage.plugins.volcano.framework.arguments import TierArgs, argument
from moorage.plugins.volcano.framework.hooks import JobEnqueueable, Vote
from moorage.plugins.volcano.framework.job import Job
from moorage.plugins.volcano.framework.switches import Switches
from moorage.plugins.volcano.framework.tiers import ActiveTiers
from moorage.plugins.volcano.shares.preemptible import Preemptible

_DEFAULT_FACTOR = 1.2


class OvercommitFactorArgs(TierArgs, frozen=True):
    factor: float = argument("overcommit-factor", _DEFAULT_FACTOR)


class Overcommit(JobEnqueueable):
    Args = OvercommitFactorArgs
    refuses_for_room = True

    def __init__(self, args: OvercommitFactorArgs, switches: Switches, cluster: Cluster) -> None:
        super().__init__(args, switches, cluster)
        self._factor = args.factor
        if self._factor < 1:
            self.warnings.append(f"overcommit-factor is below 1, so {_DEFAULT_FACTOR} is used")
            self._factor = _DEFAULT_FACTOR
        self._preemptible = cluster.shared(Preemptible)

    def enqueueable(self, job: Job) -> Vote:
        jobs, takeable = self.jobs, self._preemptible.for_job(job).whole
        used, promised = jobs.pool.used(), jobs.promised_before(job, jobs)
        for name, wanted in job.min_resources.items():
            limit = int(jobs.total.get(name, 0) * self._factor)
            taken = used.get(name, 0) + promised.get(name, 0) - takeable.get(name, 0)
            if taken + wanted > limit and not self._is_owed_room(job):
                in_use, asked, most = (format_amount(name, n) for n in (taken, wanted, limit))
                figures = f"{name}: {in_use} in use or admitted + {asked} requested > {most}"
                message = f"resource in cluster is overused: {figures}"
                return Status(UNSCHEDULABLE, message, unresolvable=wanted > limit)
        return True

    def _is_owed_room(self, job: Job) -> bool:
        """Within its queue's share it can reclaim, or else hold room as borrowers end."""
        tiers, queue = self.cluster.shared(ActiveTiers).tiers, job.queue
        is_contested = any(plugin.is_contested(job) for plugin in tiers.fair_shares)
        if queue is None or not (tiers.policy.reclaims or is_contested):
            return False
        takeable = self._preemptible.for_job(job).whole
        wanted = {
            name: amount + queue.allocated.get(name, 0) + queue.promised.get(name, 0)
            for name, amount in job.min_resources.items()
        }
        wanted = {name: amount - takeable.get(name, 0) for name, amount in wanted.items()}
        offered = wanted.keys() <= self.jobs.total.keys()
        return offered and bool(tiers.within_share(queue, wanted))
