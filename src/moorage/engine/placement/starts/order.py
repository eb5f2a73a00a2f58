"""The order in which the jobs in line would be served."""

from collections.abc import Collection
from typing import Any

from moorage.engine.placement.reservations.needs import WaitingJob
from moorage.engine.placement.state import EngineState
from moorage.engine.queue.order import Order, PriorityOrder


def in_turn(state: EngineState, reserving: Collection[WaitingJob]) -> dict[Order, list[WaitingJob]]:
    """Each order has a line of its own. Jobs with a reservation come first."""
    queue, limit = state.queue, state.cluster.time_limit
    lines: dict[Order, list[WaitingJob]] = {}
    job: WaitingJob
    for job in queue.line:
        lines.setdefault(queue.order_of(job.sets[0][0]), []).append(job)
    for order, jobs in lines.items():
        rank, ranks = order.ranker(), dict[WaitingJob, Any]()
        for job in limit.each(jobs):
            entry = next(iter(job.members.values()))
            if job in reserving:
                ranks[job] = (0, -job.priority, job.since, job.serial)
            elif isinstance(order, PriorityOrder):  # a pod has its job's turn only when offered
                ranks[job] = (1, entry.profile.queue_sort.sort_key(entry.pod), job.turn())
            else:
                ranks[job] = (1, rank(entry), job.serial)
        jobs.sort(key=ranks.__getitem__)
    return lines
