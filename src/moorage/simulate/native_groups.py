"""Kubernetes' own PodGroups in the input: their API versions, and the groups that Jobs get."""

from collections.abc import Iterable
from typing import Any

from moorage.api.meta import Kind, Object
from moorage.api.pod import Pod
from moorage.api.scheduling import (
    ALPHA_NATIVE_GROUP,
    API_GROUP,
    COMPOSITE_GROUP,
    NATIVE_GROUP,
    WORKLOAD,
    NativeGroup,
    native_kind,
)
from moorage.api.versions import V1_35, V1_36, V1_37, Version
from moorage.files.documents import Document
from moorage.simulate.findings import Findings
from moorage.simulate.manifests import Body, Manifest, objects_in
from moorage.simulate.names import generated_names
from moorage.simulate.spelling import misspelling_of
from moorage.simulate.world import World

# 1.37 shows the same objects in this version too.
_SECOND_NAME = Kind(f"{API_GROUP}/v1alpha3", "PodGroup", "podgroups", NativeGroup)
_SERVED_BY = {WORKLOAD: V1_35, ALPHA_NATIVE_GROUP: V1_36} | dict.fromkeys(
    (NATIVE_GROUP, _SECOND_NAME, COMPOSITE_GROUP), V1_37
)
_TEMPLATES = [
    Kind(kind.api_version, "Workload", "workloads", Object)
    for kind in (NATIVE_GROUP, _SECOND_NAME, ALPHA_NATIVE_GROUP)
]
NATIVE_KINDS: tuple[Kind[Any], ...] = (
    NATIVE_GROUP,
    _SECOND_NAME,
    ALPHA_NATIVE_GROUP,
    COMPOSITE_GROUP,
    *_TEMPLATES,
    WORKLOAD,
)


def version_written_for(documents: Iterable[Document]) -> Version | None:
    """Only one release serves each API version, so input that uses one is meant for that one."""
    by_api = {kind.api_version: version for kind, version in _SERVED_BY.items()}
    unheard = Findings()  # faults are reported when the documents are read in earnest
    bodies = (body for each in documents for _, body in objects_in(each.value, "", {}, unheard))
    groups = (body for body in bodies if body["kind"] in ("PodGroup", "Workload"))
    return max(
        filter(None, (by_api.get(body.get("apiVersion", "")) for body in groups)), default=None
    )


def as_served(manifest: Manifest, version: Version, findings: Findings) -> Manifest:
    """A PodGroup under the kind that the scheduler watches. Another release's is an error."""
    if (meant := _SERVED_BY.get(manifest.kind, version)) != version:
        message = (
            f"Kubernetes {version} does not serve {manifest.kind.api_version}; write all groups "
            f"for one release, or pass --kubernetes-version {meant}"
        )
        findings.error(manifest.fault("apiVersion", message))
    if manifest.kind is _SECOND_NAME:
        manifest.kind = NATIVE_GROUP
    return manifest


def group_for_job(world: World, job: Manifest, active: list[Pod]) -> str:
    """Make the PodGroup that the Job controller would, and give its name. Empty if it gets none."""
    template = job.spec["template"]["spec"]
    kind = native_kind(world.features)
    if "scheduling" in job.spec and kind is not NATIVE_GROUP:
        message = "needs Kubernetes 1.37 with GenericWorkload; remove it, or simulate that"
        world.findings.error(job.fault("spec.scheduling", message))
        return ""
    spec = job.spec.get("scheduling")
    if spec is None and kind is ALPHA_NATIVE_GROUP and world.features.on("WorkloadWithJob"):
        spec = _inferred(job.spec)
    # 1.37 gives every other Job a basic group, which changes nothing about where its pods go.
    if spec is None or kind is None or "schedulingGroup" in template:
        return ""
    names = generated_names(f"{job.name}-")
    free = (name for name in names if f"{job.namespace}/{name}" not in world.objects[kind])
    name = _existing_group(world, kind, job, active) or next(free)
    policy = spec.get("schedulingPolicy", {"basic": {}})
    if "gang" in policy:
        policy = {"gang": {"minCount": job.spec.get("parallelism", 1)} | policy["gang"]}
    priority = {key: template[key] for key in ("priority", "priorityClassName") if key in template}
    body = {
        "metadata": {"name": name, "namespace": job.namespace},
        "spec": spec | {"schedulingPolicy": policy} | (priority if kind is NATIVE_GROUP else {}),
    }
    world.add(Manifest(kind, body, job.place))
    return name


def _inferred(job: Body) -> Body | None:
    """1.36 takes an indexed Job whose pods all run at once for a gang."""
    size = job.get("parallelism", 1)
    is_gang = job.get("completionMode") == "Indexed" and job.get("completions") == size > 1
    return {"schedulingPolicy": {"gang": {}}} if is_gang else None


def _existing_group(world: World, kind: Kind[Any], job: Manifest, active: list[Pod]) -> str:
    """A dump of a cluster has the Job's group, or pods that name it."""
    named = (group.pod_group_name for pod in active if (group := pod.spec.scheduling_group))
    return next(named, "") or next((each.name for each in world.given_by_owner(kind, job)), "")


def note_missing_groups(world: World, pods: Iterable[Pod]) -> None:
    if (kind := native_kind(world.features)) is None:
        return
    for pod in pods:
        group, ref = pod.spec.scheduling_group, pod.spec.workload_ref
        name = (ref and ref.name) if kind is WORKLOAD else (group and group.pod_group_name)
        if name and (key := f"{pod.metadata.namespace}/{name}") not in world.objects[kind]:
            meant = misspelling_of(key, world.objects[kind])
            detail = f'{key} (did you mean "{meant}"?)' if meant else key
            world.findings.note(f"pods name {kind.name}s that the input lacks", detail)
