"""Where each queue and job stands at the end."""

from dataclasses import dataclass

from moorage.api.amounts import beyond
from moorage.api.quantity import format_amount
from moorage.api.requests import Amounts
from moorage.plugins.volcano.framework.cycles import Cycles
from moorage.plugins.volcano.framework.job import Job, JobQueue
from moorage.plugins.volcano.shares.base import Shares, shares_in


@dataclass(frozen=True)
class QueueStanding:
    """Copies, since the engine may go on."""

    allocated: Amounts
    deserved: Amounts
    pending: Amounts  # what its waiting pods request


@dataclass(frozen=True)
class GroupStanding:
    queue: str
    phase: str
    min_member: int
    placed: int
    message: str  # why it is not admitted


@dataclass(frozen=True)
class Standings:
    queues: dict[str, QueueStanding]
    groups: dict[str, GroupStanding]

    def to_builtins(self) -> dict[str, object]:
        return {
            "queues": {
                name: {
                    part: {r: format_amount(r, n) for r, n in sorted(amounts.items()) if n}
                    for part, amounts in vars(queue).items()
                }
                for name, queue in self.queues.items()
            },
            "podGroups": {
                key: {
                    "queue": group.queue,
                    "phase": group.phase,
                    "minMember": group.min_member,
                    "placed": group.placed,
                    "message": group.message,
                }
                for key, group in self.groups.items()
            },
        }


def standings(cycles: Cycles) -> Standings:
    """The default queue is left out while it is neither given nor used."""
    shares = shares_in(cycles.tiers)
    queues = {
        name: _of_queue(queue, shares)
        for name, queue in sorted(cycles.jobs.queues.items())
        if queue.item and (queue.jobs or queue.item.metadata.uid)
    }
    jobs = sorted(cycles.jobs.jobs.values(), key=lambda job: job.name)
    groups = {job.name: _of_job(job, job.queue) for job in jobs if job.queue and not job.is_foreign}
    return Standings(queues, groups)


def _of_queue(queue: JobQueue, shares: Shares | None) -> QueueStanding:
    if shares is None:
        return QueueStanding(dict(queue.allocated), {}, beyond(queue.requested, queue.allocated))
    allocated, requested = (shares.sum(queue, part) for part in ("allocated", "requested"))
    deserved = dict(shares.share(queue).deserved)
    return QueueStanding(dict(allocated), deserved, beyond(requested, allocated))


def _of_job(job: Job, queue: JobQueue) -> GroupStanding:
    message = job.refusal.message if job.refusal else ""
    return GroupStanding(queue.name, job.phase, job.min_member, job.size, message)
