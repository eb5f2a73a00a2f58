"""What stops a job whatever room there is: a fault in its PodGroup or in its queues."""

from moorage.engine.framework.status import Status
from moorage.plugins.volcano.framework.job import WAITING_FOR_QUEUE, Job
from moorage.plugins.volcano.framework.queue_tree import QueueTree

INVALID = "InvalidPodGroup"


def problem_of(
    job: Job, hierarchy: QueueTree, *, keeps_close: bool, is_half_bound: bool
) -> Status | None:
    """`keeps_close`: some plugin enforces network topologies.

    A half-bound gang may finish in a closed queue.
    """
    if job.problem:
        return Status(INVALID, job.problem, unresolvable=True)
    if job.queue is None:
        return Status(INVALID, f"there is no PodGroup {job.name}", unresolvable=True)
    if job.closeness and job.closeness.is_hard and not keeps_close:
        fix = "add the plugin network-topology-aware to the conf, with enablePredicate on"
        message = f"PodGroup {job.name} has a hard network topology, which nothing enforces; {fix}"
        return Status(INVALID, message, unresolvable=True)
    for queue in job.queue.path:
        if queue.problem:
            return Status(WAITING_FOR_QUEUE, queue.problem, unresolvable=True)
        if queue.item and not queue.is_open and not is_half_bound:
            state = queue.item.status.state
            return Status(WAITING_FOR_QUEUE, f"Queue {queue.name} is {state}", unresolvable=True)
    problem = hierarchy.problems.get(job.queue)
    return Status(WAITING_FOR_QUEUE, problem, unresolvable=True) if problem else None
