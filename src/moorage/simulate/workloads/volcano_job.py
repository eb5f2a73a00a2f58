"""Volcano's Jobs, and the PodGroup that each gets."""

from typing import NamedTuple

from moorage.api.amounts import add_to
from moorage.api.owner import Until
from moorage.api.pod import Pod
from moorage.api.pod_group import GROUP_ANNOTATION, ROLE_ANNOTATION, VOLCANO_GROUP
from moorage.api.requests import Amounts
from moorage.api.volcano import PENDING, PREEMPTABLE
from moorage.controllers.volcano.automatic import quota_quantities, quota_usage
from moorage.simulate.manifests import Body, Manifest
from moorage.simulate.stages import Awaited, Stage
from moorage.simulate.workloads.children import (
    add_claim,
    amended,
    child_of,
    claim_volume,
    create,
    maker_for,
)
from moorage.simulate.world import World

_PARTITION_LABEL = "volcano.sh/partition-id"
_INHERITED = (
    PREEMPTABLE,
    "volcano.sh/cooldown-time",
    "volcano.sh/revocable-zone",
    "volcano.sh/jdb-min-available",
    "volcano.sh/jdb-max-unavailable",
)


class _Task(NamedTuple):
    name: str
    spec: Body
    pods: list[Pod]  # those that have not finished
    made: list[str]  # the keys of those that the input lacked

    @property
    def minimum(self) -> int:
        policy = self.spec.get("partitionPolicy", {})
        whole = policy.get("minPartitions", 0) * policy.get("partitionSize", 0)
        return int(self.spec.get("minAvailable", whole or self.spec.get("replicas", 0)))


def expand_volcano_job(world: World, job: Manifest) -> None:
    written = job.spec["tasks"]
    if not world.has_room_for(sum(task.get("replicas", 0) for task in written), job):
        return
    # A manifest has no UID, and a name tells the reader more.
    group = f"{job.name}-{job.uid}" if job.is_stored else job.name
    group = next((each.name for each in world.given_by_owner(VOLCANO_GROUP, job)), group)
    volumes = _volumes(world, job)
    tasks = [_make_task(world, job, number, group, volumes) for number in range(len(written))]
    parts = {"metadata": job.metadata, "spec": _group_spec(job, tasks)}
    child = child_of(job, VOLCANO_GROUP, group, parts, ("spec", "spec"))
    child.body["status"] = {"phase": PENDING}
    create(world, child)
    awaited = {
        task.name: Awaited(
            f'the task "{task.name}" of {job.key}',
            [pod.key for pod in task.pods],
            Until.READY,
            task.minimum,
        )
        for task in tasks
    }
    for task in tasks:
        depends_on = task.spec.get("dependsOn", {})
        if after := [awaited[name] for name in depends_on.get("name", ()) if name in awaited]:
            world.stages.append(Stage(task.made, after, depends_on.get("iteration") == "any"))


def _volumes(world: World, job: Manifest) -> list[Body]:
    names = []
    for number, volume in enumerate(job.spec.get("volumes", ())):
        names.append(volume.get("volumeClaimName") or f"{job.name}-pvc-{number}")
        if "volumeClaimName" not in volume:
            add_claim(world, job, names[-1], {"spec": volume.get("volumeClaim", {})}, {})
    return [claim_volume(f"{job.name}-{n}", name) for n, name in enumerate(dict.fromkeys(names))]


def _make_task(world: World, job: Manifest, number: int, group: str, volumes: list[Body]) -> _Task:
    spec, before = job.spec["tasks"][number], len(world.made)
    name = spec.get("name") or f"default{number}"
    template = _template(job, spec, name, group, volumes)
    maker, keys = maker_for(world, job, template, f"spec.tasks[{number}].template"), []
    for index in range(spec.get("replicas", 0)):
        labels = maker.labels | {"volcano.sh/task-index": str(index)}
        if policy := spec.get("partitionPolicy"):
            labels[_PARTITION_LABEL] = str(index // policy["partitionSize"])
        maker.make_if_missing(f"{job.name}-{name}-{index}", labels)
        keys.append(f"{job.key}-{name}-{index}")
    return _Task(name, spec, list(filter(None, map(world.pods.get, keys))), world.made[before:])


def _template(job: Manifest, task: Body, name: str, group: str, volumes: list[Body]) -> Body:
    spec, queue = task["template"]["spec"], job.spec.get("queue") or "default"
    own = {ROLE_ANNOTATION: name, "volcano.sh/job-name": job.name, "volcano.sh/queue-name": queue}
    labels, annotations = (
        {key: text for key, text in job.metadata.get(part, {}).items() if key in _INHERITED} | own
        for part in ("labels", "annotations")
    )
    labels["volcano.sh/job-namespace"], annotations[GROUP_ANNOTATION] = job.namespace, group
    if policy := task.get("topologyPolicy"):
        annotations["volcano.sh/numa-topology-policy"] = policy
    more = {
        "schedulerName": spec.get("schedulerName") or job.spec.get("schedulerName") or "volcano",
        "volumes": [*spec.get("volumes", ()), *volumes],
    }
    if priority := spec.get("priorityClassName") or job.spec.get("priorityClassName"):
        more["priorityClassName"] = priority
    return amended(task["template"], labels, annotations, **more)


def _group_spec(job: Manifest, tasks: list[_Task]) -> Body:
    min_member = job.spec.get("minAvailable") or sum(task.minimum for task in tasks)
    copied = ("queue", "priorityClassName", "networkTopology")
    return {key: job.spec[key] for key in copied if key in job.spec} | {
        "minMember": min_member,
        "minTaskMember": {task.name: task.minimum for task in tasks},
        "minResources": quota_quantities(_min_resources(tasks, min_member)),
        "subGroupPolicy": [_subgroups(task) for task in tasks if "partitionPolicy" in task.spec],
    }


def _min_resources(tasks: list[_Task], min_member: int) -> Amounts:
    """Each task's own minimum counts first, if all are needed. Higher priorities go first."""
    ranked = sorted((task for task in tasks if task.pods), key=lambda t: -t.pods[0].spec.priority)
    offers = [(task, task.spec.get("replicas", 0)) for task in ranked]
    if min_member >= sum(task.minimum for task in tasks):
        offers = [(t, t.minimum) for t in ranked] + [(t, n - t.minimum) for t, n in offers]
    total: Amounts = {}
    for task, count in offers:
        add_to(total, quota_usage(task.pods[0]), taken := max(min(count, min_member), 0))
        min_member -= taken
    return total


def _subgroups(task: _Task) -> Body:
    policy = task.spec["partitionPolicy"]
    return {key: policy[key] for key in ("networkTopology",) if key in policy} | {
        "name": task.name,
        "labelSelector": {"matchLabels": {ROLE_ANNOTATION: task.name}},
        "matchLabelKeys": [_PARTITION_LABEL],
        "subGroupSize": policy["partitionSize"],
        "minSubGroups": policy.get("minPartitions", 0),
    }
