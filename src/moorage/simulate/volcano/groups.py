"""Gives plain pods their automatic PodGroups, as the controller would."""

from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from moorage.api.job import JOB
from moorage.api.pod import POD, Pod
from moorage.api.pod_group import AUTOMATIC_PREFIX, GROUP_ANNOTATION, VOLCANO_GROUP, job_of
from moorage.api.workloads import REPLICA_SET, STATEFUL_SET
from moorage.controllers.volcano.automatic import automatic_group
from moorage.simulate.kinds import DAEMON_SET, DEPLOYMENT
from moorage.simulate.manifests import Manifest
from moorage.simulate.workloads.replicas import deployment_of
from moorage.simulate.world import World

_OWNER_KINDS = {kind.name: kind for kind in (REPLICA_SET, STATEFUL_SET, DAEMON_SET, JOB)}


def with_automatic_groups(
    world: World, pods: Iterable[Pod], is_queued: Callable[[Pod], bool]
) -> list[Pod]:
    return [_grouped(world, pod) if is_queued(pod) else pod for pod in pods]


def _grouped(world: World, pod: Pod) -> Pod:
    meta, groups = pod.metadata, world.objects[VOLCANO_GROUP]
    if job_of(meta)[1] in groups:
        return pod
    named = meta.annotations.get(GROUP_ANNOTATION, "")
    if named and not named.startswith(AUTOMATIC_PREFIX):
        return pod
    # A manifest has no UID, and a name tells the reader more.
    kind, name = (owner.kind, owner.name) if (owner := meta.controller) else (POD.name, meta.name)
    name = named or f"{AUTOMATIC_PREFIX}{kind.lower()}-{name}"
    if f"{meta.namespace}/{name}" not in groups:
        body, problems = automatic_group(pod, name, _owner_annotations(world, pod))
        world.add(Manifest(VOLCANO_GROUP, body, ""))
        for problem in problems:
            world.findings.note(f"Pod {pod.key}", problem)
    annotations = meta.annotations | {GROUP_ANNOTATION: name}
    return replace(pod, metadata=replace(meta, annotations=annotations))


def _owner_annotations(world: World, pod: Pod) -> Mapping[str, str]:
    """A Deployment hands its own down to its ReplicaSets."""
    namespace, owner = pod.metadata.namespace, pod.metadata.controller
    if owner is None or owner.kind not in _OWNER_KINDS:
        return {}
    found = world.given[DEPLOYMENT].get(f"{namespace}/{deployment_of(pod)}")
    found = found or world.given[_OWNER_KINDS[owner.kind]].get(f"{namespace}/{owner.name}")
    annotations: Mapping[str, str] = found.metadata.get("annotations", {}) if found else {}
    return annotations
