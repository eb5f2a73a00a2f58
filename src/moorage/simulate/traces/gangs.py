"""What keeps a job's pods together: a PodGroup of an API that the configuration reads."""

from typing import NamedTuple

from moorage.api.meta import ObjectMeta
from moorage.api.pod import SchedulingGroup
from moorage.api.pod_group import (
    GROUP_ANNOTATION,
    GROUP_LABELS,
    POD_GROUP,
    VOLCANO_GROUP,
    PodGroup,
    PodGroupSpec,
)
from moorage.api.quantity import ResourceList
from moorage.api.scheduling import NativeGroup
from moorage.api.volcano import QUEUE
from moorage.plugins.queues.settings import QUEUE_LABEL
from moorage.simulate.manifests import Manifest
from moorage.simulate.world import World

_NONE: dict[str, str] = {}


class Marks(NamedTuple):
    """How a pod names its group."""

    labels: dict[str, str] = _NONE
    annotations: dict[str, str] = _NONE
    group: SchedulingGroup | None = None


class Gangs:
    def __init__(self, world: World, *, by_volcano: bool, has_queues: bool) -> None:
        self._world = world
        self._has_queues = has_queues and not by_volcano
        self._by_volcano = by_volcano
        self._native = next((kind for kind in world.kinds if kind.model is NativeGroup), None)

    def add(
        self, meta: ObjectMeta, size: int, needs: ResourceList, queue: str, priority_class: str
    ) -> Marks:
        """Where the configuration declares queues, the job's is one of those."""
        if not (queue and self._has_queues):
            return self._group(meta, size, needs, queue, priority_class)
        marks = self._group(meta, size, needs, "", priority_class)
        return marks._replace(labels=marks.labels | {QUEUE_LABEL: queue})

    def _group(
        self, meta: ObjectMeta, size: int, needs: ResourceList, queue: str, priority_class: str
    ) -> Marks:
        world, key = self._world, f"{meta.namespace}/{meta.name}"
        if self._is_queued(queue):
            spec = PodGroupSpec(
                size, needs, queue=queue or "default", priority_class_name=priority_class
            )
            world.objects[VOLCANO_GROUP][key] = PodGroup(meta, spec)
            return Marks(annotations={GROUP_ANNOTATION: meta.name})
        if size == 1:
            return Marks()
        if POD_GROUP in world.kinds:
            world.objects[POD_GROUP][key] = PodGroup(meta, PodGroupSpec(size))
            return Marks(labels={GROUP_LABELS[POD_GROUP]: meta.name})
        if self._native:
            policy = {"schedulingPolicy": {"gang": {"minCount": size}}}
            body = {
                "metadata": {"name": meta.name, "namespace": meta.namespace},
                "spec": policy | ({"priorityClassName": priority_class} if priority_class else {}),
            }
            world.add(Manifest(self._native, body, ""))
            return Marks(group=SchedulingGroup(meta.name))
        world.findings.note("no profile reads PodGroups, so pods start one by one in", key)
        return Marks()

    def _is_queued(self, queue: str) -> bool:
        world = self._world
        if not queue or (queue in world.objects[QUEUE] and QUEUE in world.kinds):
            return self._by_volcano or bool(queue)
        if self._by_volcano:
            world.add(Manifest(QUEUE, {"metadata": {"name": queue}, "spec": {"weight": 1}}, ""))
            world.findings.note("queues that the input lacks are given a weight of 1", queue)
        else:
            world.findings.note("queues have no effect unless the configuration has some", queue)
        return self._by_volcano
