"""Notes on Volcano's objects that have less effect than their author expects."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from moorage.api.meta import Kind
from moorage.api.pod import Pod
from moorage.api.pod_group import GROUP_ANNOTATION, VOLCANO_GROUP, job_of
from moorage.api.volcano import QUEUE, QUEUE_ANNOTATION
from moorage.simulate.world import World


def note_idle_objects(
    world: World,
    pods: Iterable[Pod],
    engine_kinds: Collection[Kind[Any]],
    is_queued: Callable[[Pod], bool],
) -> None:
    note = world.findings.note
    if QUEUE not in engine_kinds:
        fix = "a profile enables VolcanoJobs, or scheduler.volcano is set"
        for kind in (QUEUE, VOLCANO_GROUP):
            for key in world.given[kind]:
                note(f"Volcano's {kind.name}s have no effect until {fix}", key)
        return
    why = "because their scheduler is not in scheduler.volcano.schedulerNames"
    for pod in pods:
        annotations = pod.metadata.annotations
        if pod.spec.node_name or not annotations.keys() & {GROUP_ANNOTATION, QUEUE_ANNOTATION}:
            continue
        if not (annotations.get(GROUP_ANNOTATION) or is_queued(pod)):
            note(f"pods bypass their queue, {why}", pod.key)
        elif (key := job_of(pod.metadata)[1]) not in world.objects[VOLCANO_GROUP]:
            note("pods name PodGroups that the input lacks", key)
        elif not is_queued(pod):
            note(f"PodGroups are held to their queue's capability, but not its share, {why}", key)
