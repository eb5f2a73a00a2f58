"""What a job could preempt in its own queue, which its admission counts on."""

from typing import NamedTuple

from moorage.api.amounts import add_to, beyond
from moorage.api.requests import Amounts
from moorage.engine.cache.cluster import Cluster, Shared
from moorage.plugins.volcano.framework.handle import Handle
from moorage.plugins.volcano.framework.job import Job, JobQueue
from moorage.plugins.volcano.framework.ledger import Jobs
from moorage.plugins.volcano.framework.tiers import ActiveTiers


class Takings(NamedTuple):
    """Both include what was promised to lower priorities, since it would go ahead of them."""

    whole: Amounts
    beyond_elastic: Amounts


_NOTHING = Takings({}, {})


class Preemptible(Shared):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._jobs = cluster.index(Jobs)
        self._active = cluster.shared(ActiveTiers)
        self._handle = cluster.shared(Handle)
        self._known: dict[tuple[JobQueue, int], Takings] = {}
        self._version: object = None

    def for_job(self, job: Job) -> Takings:
        tiers = self._active.tiers
        if job.queue is None or not tiers.policy.preempts:
            return _NOTHING
        # Jobs are admitted in order, so those of a lower priority are unchanged within a pass.
        if self._version != (version := (self._jobs.version, tiers, self._handle.cycle)):
            self._version, self._known = version, {}
        key = (job.queue, job.priority)
        if key not in self._known:
            self._known[key] = self._add_up(*key)
        return self._known[key]

    def _add_up(self, queue: JobQueue, priority: int) -> Takings:
        tiers, takings = self._active.tiers, Takings({}, {})
        cores_go = tiers.takes_from_lower(elastic=False)
        takes_lower = cores_go or tiers.takes_from_lower(elastic=True)
        takes_equal = "preempt" in tiers.policy.actions and tiers.may_preempt(
            lower=False, elastic=True
        )
        for job in queue.jobs if takes_lower or takes_equal else ():
            is_lower = takes_lower and job.priority < priority
            if not (is_lower or (takes_equal and job.priority == priority and job.has_surplus)):
                continue
            spare = job.size - job.pinned
            if job.min_member and not (is_lower and cores_go and not job.pinned):
                spare = min(spare, self._jobs.gang_of(job).surplus)
            part = {r: n * spare // job.size for r, n in job.allocated.items()} if spare > 0 else {}
            add_to(takings.whole, part)
            add_to(takings.beyond_elastic, beyond(part, job.elastic))
            for total in takings if is_lower else ():
                add_to(total, job.promised)
        return takings
