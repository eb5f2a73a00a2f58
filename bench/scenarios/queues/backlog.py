"""The gangs' backlog, as Volcano's jobs."""

from bench.scenarios.gangs.backlog import Backlog, gang_backlog
from bench.workload import Manifest, Size, name_of
from bench.workloads.gangs import MEMBERS
from moorage.api.pod_group import GROUP_ANNOTATION, GROUP_LABELS, POD_GROUP, VOLCANO_GROUP
from moorage.api.volcano import QUEUE

_WEIGHTS = 5
_MIN_RESOURCES = {"cpu": f"{500 * MEMBERS}m", "memory": f"{MEMBERS}Gi"}


def queues(count: int) -> list[Manifest]:
    kind = {"apiVersion": QUEUE.api_version, "kind": QUEUE.name}
    return [
        kind | {"metadata": {"name": f"queue-{n}"}, "spec": {"weight": 1 + n % _WEIGHTS}}
        for n in range(count)
    ]


def job_backlog(size: Size, queue_count: int) -> Backlog:
    gangs = gang_backlog(size)
    return Backlog(
        [_as_task(pod) for pod in gangs.pods],
        [job_group(name_of(group), n % queue_count) for n, group in enumerate(gangs.groups)],
        [_as_task(pod) for pod in gangs.doomed],
    )


def job_group(name: str, queue: int) -> Manifest:
    kind = {"apiVersion": VOLCANO_GROUP.api_version, "kind": VOLCANO_GROUP.name}
    spec = {"minMember": MEMBERS, "minResources": _MIN_RESOURCES, "queue": f"queue-{queue}"}
    return kind | {"metadata": {"name": name}, "spec": spec}


def in_job(pod: Manifest, job: str) -> Manifest:
    return pod | {"metadata": pod["metadata"] | {"annotations": {GROUP_ANNOTATION: job}}}


def _as_task(pod: Manifest) -> Manifest:
    labels = dict(pod["metadata"]["labels"])
    job = labels.pop(GROUP_LABELS[POD_GROUP])
    return in_job(pod | {"metadata": pod["metadata"] | {"labels": labels}}, job)
