"""Jobs."""

import itertools
from collections.abc import Iterator

from moorage.api.job import COMPLETION_INDEX, count_indexes, index_ranges
from moorage.simulate.manifests import Manifest
from moorage.simulate.native_groups import group_for_job
from moorage.simulate.workloads.ownership import owned_pods
from moorage.simulate.world import PodMaker, World

_ENDINGS = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")


def expand_job(world: World, job: Manifest) -> None:
    active = owned_pods(world, job)
    missing = wanted_pods(job) - len(active)
    template = job.spec["template"]
    if missing > 0 and (group := group_for_job(world, job, active)):
        spec = template["spec"] | {"schedulingGroup": {"podGroupName": group}}
        template = template | {"spec": spec}
    maker = PodMaker(world, job, template=template)
    if not job.spec.get("manualSelector"):
        for prefix in ("", "batch.kubernetes.io/"):
            maker.labels.setdefault(f"{prefix}job-name", job.name)
            maker.labels.setdefault(f"{prefix}controller-uid", job.uid)
    if job.spec.get("completionMode") != "Indexed":
        maker.make_alike(f"{job.name}-", missing)
    elif missing > 0 and world.has_room_for(missing, job):
        running = {pod.metadata.labels.get(COMPLETION_INDEX) for pod in active}
        waiting = (str(index) for index in _unfinished_indexes(job) if str(index) not in running)
        for index in itertools.islice(waiting, missing):
            labels = maker.labels | {COMPLETION_INDEX: index}
            name = next(world.free_names(job.namespace, f"{job.name}-{index}-"))
            maker.make(name, labels, maker.spec(labels))


def wanted_pods(job: Manifest) -> int:
    """How many pods should be running at once."""
    status = job.body.get("status", {})
    if job.spec.get("suspend") or any(
        condition.get("type") in _ENDINGS and condition.get("status") == "True"
        for condition in status.get("conditions", ())
    ):
        return 0
    parallelism: int = job.spec.get("parallelism", 1)
    if "completions" not in job.spec:
        # A work queue is drained once any pod succeeds.
        return 0 if status.get("succeeded") else parallelism
    return min(parallelism, completions_left(job))


def completions_left(job: Manifest) -> int:
    status = job.body.get("status", {})
    over = status.get("succeeded", 0) + count_indexes(status.get("failedIndexes", ""))
    return int(job.spec.get("completions", 0) - over)


def _unfinished_indexes(job: Manifest) -> Iterator[int]:
    status, start = job.body.get("status", {}), 0
    spans = f"{status.get('completedIndexes', '')},{status.get('failedIndexes', '')}"
    for over in sorted(index_ranges(spans), key=lambda over: over.start):
        yield from range(start, over.start)
        start = over.stop
    yield from range(start, job.spec.get("completions", 1))
