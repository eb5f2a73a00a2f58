"""What a queue has taken, counting the room that is held for its waiting pods."""

from moorage.api.requests import Amounts
from moorage.engine.cluster import Cluster, Index
from moorage.engine.holds import Holds, Strength
from moorage.engine.jobs.amounts import add_to
from moorage.engine.jobs.ledger import Jobs
from moorage.engine.jobs.model import Claim, Job, JobQueue


class Usage(Index):
    """Without the holds, a victim's replacement would take the freed share on another node."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._jobs = cluster.index(Jobs)
        self._holds = cluster.index(Holds)
        self._held: dict[JobQueue, dict[Strength, Amounts]] = {}  # then by the hold's strength
        self._holders: set[Job] = set()
        self._version = (-1, -1)

    def taken(self, queue: JobQueue, claim: Claim) -> Amounts:
        """As this claim must see it. Do not change the result."""
        taken = queue.staying if claim.once_leavers_go and queue.doomed else queue.allocated
        holds, pod = self._holds, claim.pods[0]
        if not holds or not (held := self._current().get(queue)):
            return taken
        # A share that was freed for a pod is not lost to a gang that only waits.
        taken, is_nominated = dict(taken), holds.is_nominated(pod.uid)
        binding = {s for s in held if holds.binds(s, pod) and (s.nominated or not is_nominated)}
        for strength in binding:
            add_to(taken, held[strength])
        for each in claim.pods if queue is claim.queue and claim.job in self._holders else ():
            if (own := holds.of(each.uid)) and own.strength in binding:
                add_to(taken, own.owner.shape.requests, -1)
        return taken

    def _current(self) -> dict[JobQueue, dict[Strength, Amounts]]:
        version = (self._holds.version, self._jobs.demand_version)
        if version != self._version:
            self._version, self._held, self._holders = version, {}, set()
            for (shape, strength), holds in self._holds.alike.items():
                job = self._jobs.jobs.get(shape.gang) if shape.gang else None
                if job is not None and job.queue is not None:
                    self._holders.add(job)
                    held = self._held.setdefault(job.queue, {}).setdefault(strength, {})
                    add_to(held, shape.requests, len(holds))
        return self._held
