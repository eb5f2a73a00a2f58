"""JobSets."""

from collections import Counter
from collections.abc import Iterator

from moorage.api.job import JOB
from moorage.api.owners.job_set import (
    BY_NODE_SELECTOR_ANNOTATION,
    JOB_INDEX_LABEL,
    JOB_SET,
    NAME_LABEL,
    PART_LABEL,
    PREFIX,
    JobSet,
)
from moorage.simulate.manifests import Body, Manifest
from moorage.simulate.workloads.children import add_claim, amended, child_of, claim_volume, create
from moorage.simulate.workloads.exclusive import JOB_KEY, hashed
from moorage.simulate.workloads.job import expand_job
from moorage.simulate.world import World

_OWN_NODES = {"key": f"alpha.{PREFIX}no-schedule", "operator": "Exists", "effect": "NoSchedule"}


def expand_job_set(world: World, manifest: Manifest) -> None:
    owner: JobSet | None = world.objects[JOB_SET].get(manifest.key)
    if owner is None or not world.has_room_for(sum(p.pods for p in owner.parts), manifest):
        return
    written = manifest.spec.get("replicatedJobs", ())
    succeeded, claims = owner.succeeded_jobs, _shared_claims(world, manifest)
    numbered = enumerate(zip(owner.spec.replicated_jobs, _indexes(owner, written), strict=True))
    for number, (job, labels_by_replica) in numbered:
        template, exclusive = written[number]["template"], owner.exclusive_annotations(job)
        paths = "", f"spec.replicatedJobs[{number}].template"
        for index, indexes in enumerate(labels_by_replica if job.size else ()):
            name = f"{manifest.name}-{job.name}-{index}"
            if succeeded.get(job.name) and not world.active_pods((manifest.namespace, "Job", name)):
                continue  # it may be one of those that are done
            labels = _labels(manifest, job.name, name) | indexes
            pods = amended(template["spec"]["template"], labels, labels | exclusive)
            pods["spec"] |= _more_spec(pods["spec"], claims, exclusive, manifest.namespace, name)
            spec = {"completionMode": "Indexed"} | template["spec"] | {"template": pods}
            child = child_of(manifest, JOB, name, amended(template, labels) | {"spec": spec}, paths)
            if create(world, child):
                expand_job(world, child)


def _indexes(owner: JobSet, written: list[Body]) -> Iterator[Iterator[dict[str, str]]]:
    """For each replicated job, the labels that number each of its Jobs."""
    jobs, groups = owner.spec.replicated_jobs, [j.get("groupName", "default") for j in written]
    sizes, before = Counter[str](), Counter[str]()
    for job, group in zip(jobs, groups, strict=True):
        sizes[group] += job.replicas
    total, first = sizes.total(), 0
    for job, group in zip(jobs, groups, strict=True):
        fixed = {
            f"{PREFIX}replicatedjob-replicas": str(job.replicas),
            f"{PREFIX}global-replicas": str(total),
            f"{PREFIX}group-name": group,
            f"{PREFIX}group-replicas": str(sizes[group]),
        }
        yield _numbered(fixed, job.replicas, first, before[group])
        first += job.replicas
        before[group] += job.replicas


def _numbered(fixed: Body, count: int, in_all: int, in_group: int) -> Iterator[dict[str, str]]:
    for index in range(count):
        yield fixed | {
            JOB_INDEX_LABEL: str(index),
            f"{PREFIX}job-global-index": str(in_all + index),
            f"{PREFIX}job-group-index": str(in_group + index),
        }


def _labels(manifest: Manifest, part: str, job: str) -> dict[str, str]:
    return {
        NAME_LABEL: manifest.name,
        f"{PREFIX}jobset-uid": manifest.uid,
        PART_LABEL: part,
        f"{PREFIX}restart-attempt": "0",
        JOB_KEY: hashed(manifest.namespace, job),
    }


def _shared_claims(world: World, manifest: Manifest) -> dict[str, str]:
    """Make them, and give each one's name by its volume's."""
    claims = {}
    for policy in manifest.spec.get("volumeClaimPolicies", ()):
        for template in policy.get("templates", ()):
            volume = template["metadata"]["name"]
            claims[volume] = f"{volume}-{manifest.name}"
            add_claim(world, manifest, claims[volume], template, {NAME_LABEL: manifest.name})
    return claims


def _more_spec(
    spec: Body, claims: dict[str, str], exclusive: dict[str, str], namespace: str, job: str
) -> Body:
    more: Body = {"restartPolicy": spec.get("restartPolicy") or "OnFailure"}
    if claims:
        containers = (*spec["containers"], *spec.get("initContainers", ()))
        mounted = [m.get("name") for each in containers for m in each.get("volumeMounts", ())]
        volumes = (claim_volume(name, claim) for name, claim in claims.items() if name in mounted)
        more["volumes"] = [*spec.get("volumes", ()), *volumes]
    if BY_NODE_SELECTOR_ANNOTATION in exclusive:
        own = {f"alpha.{PREFIX}namespaced-job": f"{namespace}_{job}"}
        more["nodeSelector"] = spec.get("nodeSelector", {}) | own
        more["tolerations"] = [*spec.get("tolerations", ()), _OWN_NODES]
    return more
