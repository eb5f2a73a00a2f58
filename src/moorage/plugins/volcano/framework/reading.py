"""From PodGroups and Queues to what the ledger keeps of them. A bad one blocks only its own."""

from moorage.api.amounts import amounts_of
from moorage.api.limits import too_many_resources
from moorage.api.pod_group import PodGroup, problems_of
from moorage.api.quantity import QuantityError
from moorage.api.requests import CPU, MEMORY
from moorage.api.volcano import Queue
from moorage.engine.gangs.spec import GangSpec
from moorage.plugins.volcano.framework.job import Job, JobQueue
from moorage.plugins.volcano.framework.layout import closeness_throughout, with_layout

_FLAT = GangSpec(0)


def read_group(job: Job, group: PodGroup | None) -> None:
    job.group, job.min_resources, job.closeness, job.problem = group, {}, (), ""
    if group is None:
        return
    problems = problems_of(group)
    try:
        job.closeness = tuple(dict.fromkeys(closeness_throughout(with_layout(_FLAT, group))))
    except ValueError as error:
        problems.append(str(error))
    if problems:
        job.problem = f"PodGroup {job.name}: {problems[0]}"
    else:
        job.min_resources = {r: n for r, n in amounts_of(group.spec.min_resources).items() if n}


def read_queue(queue: JobQueue, item: Queue | None) -> None:
    queue.item, queue.problem, queue.weight = item, "", 1
    queue.limit, queue.guaranteed, queue.deserved = {}, {}, {}
    if item is None:
        queue.problem = f'there is no Queue "{queue.name}"; create it, or correct spec.queue'
        return
    spec, read = item.spec, []
    lists = {
        "capability": spec.capability,
        "guarantee.resource": spec.guarantee.resource,
        "deserved": spec.deserved,
    }
    for field, resources in lists.items():
        if problem := too_many_resources(f"spec.{field}", len(resources)):
            queue.problem = f"Queue {queue.name}: {problem}"
            return
        try:
            read.append(amounts_of(resources))
        except QuantityError as error:
            queue.problem = f"Queue {queue.name}: spec.{field}: {error}"
            return
    if spec.weight < 0:
        queue.problem = f"Queue {queue.name}: spec.weight is negative; make it 1 or more"
        return
    capability, queue.guaranteed, queue.deserved = read
    queue.limit = {r: n for r, n in capability.items() if n or r not in (CPU, MEMORY)}
    queue.weight = spec.weight or 1
