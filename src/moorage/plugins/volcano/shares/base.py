"""What proportion and capacity have in common: limits, admission and the test for reclaim."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from moorage.api.amounts import add_to, dominant_share, sum_of
from moorage.api.requests import Amounts
from moorage.engine.cache.cluster import Cluster
from moorage.engine.framework.status import UNSCHEDULABLE, Status
from moorage.engine.quotas.tree import Allowance, exceeds, overrun
from moorage.plugins.volcano.framework.arguments import Arguments
from moorage.plugins.volcano.framework.hooks import JobPlugin, Vote
from moorage.plugins.volcano.framework.job import (
    WAITING_FOR_QUEUE,
    Job,
    JobQueue,
    QuotaRequest,
    Victim,
)
from moorage.plugins.volcano.framework.tiers import Tiers
from moorage.plugins.volcano.shares.device_limits import uncounted_limit
from moorage.plugins.volcano.shares.preemptible import Preemptible

_LEFT_BY_PARENT = "what the capability above it leaves beside others' guarantees"


@dataclass(frozen=True, slots=True)
class Share:
    """A queue is judged only on the resources that `deserved` lists."""

    ceiling: Amounts  # the most that it could ever have, of what the cluster offers
    allowed: Amounts  # what it may take of idle room
    deserved: Amounts  # what it may reclaim, and is safe from reclaim within
    due: Amounts  # what it would deserve if it asked for all there is
    bound: Amounts = field(default_factory=dict)  # its ceiling, however large the cluster grew


def is_within(amounts: Mapping[str, int], limits: Amounts, resources: Iterable[str]) -> bool:
    """One test says both who may reclaim and who is safe from it, so no two queues take turns."""
    judged = [name for name in resources if name in limits]
    return bool(judged) and all(amounts.get(name, 0) <= limits[name] for name in judged)


class Shares(JobPlugin):
    """With a hierarchy, every limit above a queue holds for it too."""

    guards = ("reclaimable",)
    borrows = False  # a queue may take idle room beyond what it deserves
    limits_devices = limits_device_capacities = True
    reclaim_levels: int | None = None  # of the queues above a victim's, how many count; or all

    def __init__(self, args: Arguments, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._preemptible = cluster.shared(Preemptible)
        self._shares: dict[JobQueue, Share] = {}
        self._version = -1

    def divide(self) -> dict[JobQueue, Share]:
        """Work out the share of every queue."""
        raise NotImplementedError

    def share(self, queue: JobQueue) -> Share:
        if self._version != self.jobs.demand_version:
            self._version, self._shares = self.jobs.demand_version, self.divide()
        return self._shares.get(queue) or Share({}, {}, {}, {})

    def used_share(self, queue: JobQueue) -> float:
        return dominant_share(queue.allocated, self.share(queue).deserved)

    def deserved(self, queue: JobQueue) -> Amounts:
        return self.share(queue).deserved

    def ceilings(self, queues: Sequence[JobQueue], whole: Amounts) -> dict[JobQueue, Amounts]:
        """For siblings: the whole less the others' guarantees, up to each one's capability."""
        kept = sum_of(queue.guaranteed for queue in queues)
        for resource, amount in kept.items():
            if 0 < whole.get(resource, 0) < amount:
                names = ", ".join(sorted(q.name for q in queues if resource in q.guaranteed))
                self.handle.notice(f"the queues {names} are guaranteed more {resource} than exists")
        return {
            queue: {
                name: min(
                    max(amount - kept.get(name, 0), 0) + queue.guaranteed.get(name, 0),
                    queue.limit.get(name, amount),
                    amount,
                )
                for name, amount in whole.items()
            }
            for queue in queues
        }

    def enqueueable(self, job: Job) -> Vote:
        assert job.queue is not None
        short, taken = None, {}
        for queue in job.queue.path:
            taken[queue] = sum_of([queue.allocated, queue.promised])
            add_to(taken[queue], queue.elastic, -1)
            add_to(taken[queue], self._preemptible.for_job(job).beyond_elastic, -1)
            # What its own queue deserves, it could take back from the siblings that borrow it.
            if queue is not job.queue and self._could_reclaim(job, taken[job.queue]):
                break
            lead = f"queue resource quota insufficient: Queue {queue.name}"
            if over := overrun(taken[queue], job.min_resources, queue.limit):
                return Status(WAITING_FOR_QUEUE, f"{lead} would pass its capability: {over}")
            if over := overrun(taken[queue], job.min_resources, self.share(queue).bound):
                return Status(WAITING_FOR_QUEUE, f"{lead} would pass {_LEFT_BY_PARENT}: {over}")
            if over := overrun(taken[queue], job.min_resources, self.share(queue).ceiling):
                short = Status(UNSCHEDULABLE, f"{lead} would pass what the cluster has: {over}")
        return short or True

    def allocatable(self, request: QuotaRequest) -> Status | None:
        wanted, short = request.amounts, None
        path, capacities = request.queue.path, self.limits_device_capacities
        if self.limits_devices and (
            denial := uncounted_limit(request, path, capacities=capacities)
        ):
            return denial
        for queue in path:
            taken = self.jobs.taken_for(queue, request)
            limits, bound = self._limits(queue, request), self.share(queue).bound
            # By any limit, since which is met first depends on what others hold.
            never = partial(_can_never, wanted, queue.limit, limits, bound if limits else {})
            if over := overrun(taken, wanted, queue.limit):
                message = f"Queue {queue.name} is at its capability: {over}"
                return Status(WAITING_FOR_QUEUE, message, never())
            if limits and (over := overrun(taken, wanted, bound)):
                message = f"Queue {queue.name} has {_LEFT_BY_PARENT}: {over}"
                return Status(WAITING_FOR_QUEUE, message, never())
            if short is None and (over := overrun(taken, wanted, limits)):
                message = f"Queue {queue.name} has its whole share of the cluster: {over}"
                short = Status(UNSCHEDULABLE, message, never())
        return short

    def headroom(self, request: QuotaRequest) -> dict[Allowance, int]:
        left: dict[Allowance, int] = {}
        for queue in request.queue.path:
            taken, limits = self.jobs.taken_for(queue, request), self._limits(queue, request)
            for name, amount in request.amounts.items():
                if bounds := [each[name] for each in (queue.limit, limits) if name in each]:
                    left[queue, name] = min(bounds) - taken.get(name, 0) - amount
        return left

    def within_share(self, queue: JobQueue, amounts: Amounts) -> bool:
        return is_within(amounts, self.share(queue).due, amounts)

    def deserves(self, request: QuotaRequest) -> bool:
        return self._deserves(request.queue, request)

    def preemptive(self, request: QuotaRequest) -> bool:
        return self.deserves(request)

    def lends(self, queue: JobQueue) -> bool:
        deserved, has = self.share(queue).deserved, queue.staying
        return any(not is_within(has, deserved, [name]) for name in has)

    def reclaimable(self, request: QuotaRequest, candidates: Sequence[Victim]) -> Iterator[Victim]:
        """A queue gives until it is within its share, which its last victim may overshoot."""
        has: dict[JobQueue, Amounts] = {}
        own_path = request.queue.path
        for victim in candidates:
            path = victim.queue.path
            theirs = [queue for queue in path if queue not in own_path]
            ours = [queue for queue in own_path if queue not in path]
            if self.reclaim_levels is not None:
                theirs, ours = theirs[: self.reclaim_levels + 1], ours[:1]
            for queue in theirs:
                has.setdefault(queue, dict(queue.staying))
            if (
                theirs
                and all(self._may_give(queue, has[queue], victim, request) for queue in theirs)
                and all(self._deserves(queue, request) for queue in ours)
            ):
                for queue in theirs:
                    add_to(has[queue], victim.amounts, -1)
                yield victim

    def _may_give(
        self, queue: JobQueue, has: Amounts, victim: Victim, request: QuotaRequest
    ) -> bool:
        deserved = self.share(queue).deserved
        at_stake = victim.amounts.keys() & request.at_stake
        if is_within(has, deserved, victim.amounts) or is_within(has, deserved, at_stake):
            return False
        return not self.borrows or all(
            has.get(name, 0) - victim.amounts[name] >= amount
            for name, amount in queue.guaranteed.items()
            if name in victim.amounts
        )

    def _deserves(self, queue: JobQueue, request: QuotaRequest) -> bool:
        wanted = sum_of([self.jobs.taken_for(queue, request), request.amounts])
        return is_within(wanted, self.share(queue).deserved, request.amounts)

    def _could_reclaim(self, job: Job, taken: Amounts) -> bool:
        assert job.queue is not None
        wanted = {name: taken.get(name, 0) + n for name, n in job.min_resources.items()}
        return self.handle.tiers.policy.reclaims and self.within_share(job.queue, wanted)

    def _limits(self, queue: JobQueue, request: QuotaRequest) -> Amounts:
        """Those that come from the cluster's size."""
        return {} if request.keeps_its_share else self.share(queue).allowed


def shares_in(tiers: Tiers) -> Shares | None:
    """The plugin whose figures are reported, if the conf has one."""
    return next((plugin for plugin in tiers.plugins if isinstance(plugin, Shares)), None)


def _can_never(wanted: Amounts, *limits: Amounts) -> bool:
    return any(exceeds(wanted, limit) for limit in limits)
