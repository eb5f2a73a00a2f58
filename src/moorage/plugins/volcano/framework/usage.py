"""What a queue has taken, counting the room that is held for its waiting pods."""

from moorage.api.amounts import add_to
from moorage.api.requests import Amounts
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.nominations import Nominations, Precedence
from moorage.plugins.volcano.framework.job import Job, JobQueue, QuotaRequest
from moorage.plugins.volcano.framework.ledger import Jobs


class Usage(Index):
    """Without the holds, a victim's replacement would take the freed share on another node."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._jobs = cluster.index(Jobs)
        self._nominations = cluster.index(Nominations)
        self._held: dict[JobQueue, dict[Precedence, Amounts]] = {}  # then by the hold's strength
        self._holders: set[Job] = set()
        self._version = (-1, -1)

    def taken(self, queue: JobQueue, request: QuotaRequest) -> Amounts:
        """As this claim must see it. Do not change the result."""
        taken = (
            queue.staying if request.without_terminating and queue.releasing else queue.allocated
        )
        nominations, pod = self._nominations, request.pods[0]
        if not nominations or not (held := self._current().get(queue)):
            return taken
        # A share that was freed for a pod is not lost to a gang that only waits.
        taken, is_nominated = dict(taken), nominations.is_nominated(pod.uid)
        binding = {
            s for s in held if nominations.binds(s, pod) and (s.published or not is_nominated)
        }
        for precedence in binding:
            add_to(taken, held[precedence])
        for each in request.pods if queue is request.queue and request.job in self._holders else ():
            if (own := nominations.of(each.uid)) and own.precedence in binding:
                add_to(taken, own.owner.shape.requests, -1)
        return taken

    def _current(self) -> dict[JobQueue, dict[Precedence, Amounts]]:
        version = (self._nominations.version, self._jobs.demand_version)
        if version != self._version:
            self._version, self._held, self._holders = version, {}, set()
            for (shape, precedence), nominations in self._nominations.alike.items():
                job = self._jobs.jobs.get(shape.gang) if shape.gang else None
                if job is not None and job.queue is not None:
                    self._holders.add(job)
                    held = self._held.setdefault(job.queue, {}).setdefault(precedence, {})
                    add_to(held, shape.requests, len(nominations))
        return self._held
