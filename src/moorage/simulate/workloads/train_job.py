"""Kubeflow's TrainJobs. Each fills in the JobSet that its runtime holds."""

from collections.abc import Iterator
from typing import Any

from moorage.api.meta import Kind
from moorage.api.owners.job_set import JOB_SET
from moorage.api.pod_group import GROUP_ANNOTATION, GROUP_LABELS, POD_GROUP, VOLCANO_GROUP
from moorage.api.volcano import QUEUE_ANNOTATION
from moorage.simulate.kinds import CLUSTER_TRAINING_RUNTIME, TRAINING_RUNTIME
from moorage.simulate.manifests import Body, Manifest, value_at
from moorage.simulate.validation.objects import validate
from moorage.simulate.workloads.children import amended, child_of, create
from moorage.simulate.workloads.job_set import expand_job_set
from moorage.simulate.world import World

_STEP_LABEL = "trainer.kubeflow.org/trainjob-ancestor-step"
_NODE = "node"  # the name of the replicated job, and of the container, that trains
_MERGED_BY_NAME = ("replicatedJobs", "containers", "initContainers", "volumes", "schedulingGates")


def expand_train_job(world: World, job: Manifest) -> None:
    if job.key in world.given[JOB_SET]:
        return
    name = job.spec["runtimeRef"]["name"]
    if job.spec["runtimeRef"].get("kind") == TRAINING_RUNTIME.name:
        runtime = world.given[TRAINING_RUNTIME].get(f"{job.namespace}/{name}")
    else:
        runtime = world.given[CLUSTER_TRAINING_RUNTIME].get(name)
    if runtime is None:
        world.findings.note("TrainJobs name runtimes that the input lacks", name)
        world.unexpanded.append(job.body)
        return
    template = runtime.spec["template"]
    for patch in _patches(job.spec):
        template = _merged(template, patch)
    paths = "spec", f"its runtime {name}, as patched: spec.template.spec"
    child = child_of(job, JOB_SET, job.name, template, paths)
    if not validate(child, world.findings):
        return
    policy, trainer = runtime.spec.get("mlPolicy"), job.spec.get("trainer", {})
    jobs = [_sized(each, policy, trainer) for each in child.spec.get("replicatedJobs", ())]
    jobs = _grouped(world, child, runtime.spec.get("podGroupPolicy", {}), jobs)
    child.body["spec"] = child.spec | {"replicatedJobs": jobs}
    create(world, child)
    expand_job_set(world, child)


def _patches(spec: Body) -> Iterator[Body]:
    """Each release of the API has had its own form."""
    yield {"metadata": {key: spec[key] for key in ("labels", "annotations") if key in spec}}
    for override in (*spec.get("podSpecOverrides", ()), *spec.get("podTemplateOverrides", ())):
        pods = {key: value for key, value in override.items() if key != "targetJobs"}
        pods = pods if pods.keys() & {"metadata", "spec"} else {"spec": pods}
        targets = override["targetJobs"]
        jobs = [{"name": t["name"], "template": {"spec": {"template": pods}}} for t in targets]
        yield {"spec": {"replicatedJobs": jobs}}
    for patch in spec.get("runtimePatches", ()):
        yield patch.get("trainingRuntimeSpec", {}).get("template", {})


def _merged(base: Any, patch: Any, key: str = "") -> Any:
    """A strategic merge, for the lists that a TrainJob may patch."""
    if isinstance(base, dict) and isinstance(patch, dict):
        return base | {name: _merged(base.get(name), part, name) for name, part in patch.items()}
    if key not in _MERGED_BY_NAME or not (isinstance(base, list) and isinstance(patch, list)):
        return patch
    by_name = {str(value_at(each, "name")): each for each in base}
    for each in patch:
        name = str(value_at(each, "name"))
        by_name[name] = _merged(by_name.get(name), each)
    return list(by_name.values())


def _sized(job: Body, policy: Body | None, trainer: Body) -> Body:
    """The replicated job with the TrainJob's number of nodes, and their resources."""
    step = value_at(job, "template", "metadata", "labels", _STEP_LABEL)
    mpi, is_trainer = value_at(policy, "mpi"), step == "trainer"
    is_launcher_a_node = bool(value_at(mpi, "runLauncherAsNode"))
    count = job["template"]["spec"].get("parallelism", 1)
    if is_trainer and policy is not None:
        count = policy.get("numNodes", 1)
    if "numNodes" in trainer and (is_trainer if mpi is None else job["name"] == _NODE):
        count = max(trainer["numNodes"] - 1, 1) if is_launcher_a_node else trainer["numNodes"]
    patch: Body = {"parallelism": count, "completions": count}
    containers = job["template"]["spec"]["template"]["spec"]["containers"]
    trains = is_trainer or (is_launcher_a_node and job["name"] == _NODE)
    if trains and any(each.get("name") == _NODE for each in containers):
        own = {"name": _NODE, "resources": trainer.get("resourcesPerNode", {})}
        patch["template"] = {"spec": {"containers": [own]}}
    sized: Body = _merged(job, {"template": {"spec": patch}} | ({"replicas": 1} if step else {}))
    return sized


def _grouped(world: World, job_set: Manifest, policy: Body, jobs: list[Body]) -> list[Body]:
    """Make the PodGroup that the runtime asks for, if any, and put the pods in it."""
    spec: Body = {"minMember": sum(job["template"]["spec"]["parallelism"] for job in jobs)}
    kind: Kind[Any]
    labels, annotations = {}, {}
    if "coscheduling" in policy:
        kind, labels = POD_GROUP, {GROUP_LABELS[POD_GROUP]: job_set.name}
        spec |= policy["coscheduling"]
    elif "volcano" in policy:
        kind, annotations = VOLCANO_GROUP, {GROUP_ANNOTATION: job_set.name}
        queue = job_set.metadata["annotations"].get(QUEUE_ANNOTATION)
        spec |= policy["volcano"] | ({"queue": queue} if queue else {})
    else:
        return jobs
    paths = "spec", "its runtime's spec.podGroupPolicy"
    create(world, child_of(job_set, kind, job_set.name, {"spec": spec}, paths))
    pods = amended({"spec": {}}, labels, annotations)
    return [_merged(job, {"template": {"spec": {"template": pods}}}) for job in jobs]
