"""Checks on the workloads of other projects, and on CronJobs: only on what their pods come from."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from moorage.api.meta import Kind
from moorage.api.owners.job_set import JOB_SET, TRAIN_JOB
from moorage.api.owners.kubeflow import KUBEFLOW_JOBS
from moorage.api.owners.leader_worker_set import LEADER_WORKER_SET
from moorage.api.owners.ray import RAY_CLUSTER
from moorage.files.strict import Fault
from moorage.simulate import kinds
from moorage.simulate.manifests import Body
from moorage.simulate.schedule import parse_schedule, parse_zone
from moorage.simulate.validation import pods
from moorage.simulate.validation.common import labels, object_name, template_metadata
from moorage.simulate.validation.jobs import deadline, job_spec, job_spec_in_job_set
from moorage.simulate.validation.pods import container_resources, pod_template
from moorage.simulate.validation.rules import (
    Check,
    Rule,
    Verdict,
    anything,
    boolean,
    fields,
    integer,
    list_of,
    map_of,
    named_list,
    one_of,
    text,
    text_where,
)
from moorage.simulate.validation.sharing import network_topology
from moorage.simulate.validation.storage import claim_spec, claim_template

_mapping = map_of(anything, anything)
_mappings = list_of(_mapping)
_texts = map_of(anything, text)


def _some(
    read: Mapping[str, Rule], required: str = "", unread: str = "", check: Check | None = None
) -> Rule:
    """Any other key passes, unless it looks like a slip. `unread` are those that only look so."""
    return fields(read, required=required, unread=f"* {unread}", check=check)


def _parsed_by(parse: Callable[[str], object]) -> Rule:
    def fault_in(written: str) -> str | None:
        try:
            parse(written)
        except ValueError as error:
            return str(error)
        return None

    return text_where(fault_in)


_cron_job = _some(
    {
        "schedule": _parsed_by(parse_schedule),
        "timeZone": _parsed_by(parse_zone),
        "concurrencyPolicy": one_of("Allow", "Forbid", "Replace"),
        "startingDeadlineSeconds": deadline,
        "suspend": boolean,
        "jobTemplate": fields({"metadata": template_metadata, "spec": job_spec}, required="spec"),
    },
    "schedule jobTemplate",
)


def _check_dependencies(spec: Body) -> Iterator[Fault]:
    earlier = set()
    for number, job in enumerate(spec.get("replicatedJobs", ())):
        for index, dependency in enumerate(job.get("dependsOn", ())):
            if dependency["name"] not in earlier:
                path = f"replicatedJobs[{number}].dependsOn[{index}].name"
                yield path, f'"{dependency["name"]}" is no earlier replicated job; name one'
        earlier.add(job["name"])


_dependency = fields({"name": text, "status": one_of("Ready", "Complete")}, required="name status")
_replicated_job = _some(
    {
        "name": object_name,
        "groupName": text,
        "replicas": integer(),
        "dependsOn": list_of(_dependency),
        "template": fields(
            {"metadata": template_metadata, "spec": job_spec_in_job_set}, required="spec"
        ),
    },
    "name template",
)
_job_set = _some(
    {
        "replicatedJobs": named_list(_replicated_job),
        "startupPolicy": fields({"startupPolicyOrder": one_of("AnyOrder", "InOrder")}),
        "suspend": boolean,
        "volumeClaimPolicies": list_of(_some({"templates": list_of(claim_template)})),
    },
    check=_check_dependencies,
)

_training_runtime = _some(
    {
        "mlPolicy": _some({"numNodes": integer(), "mpi": _some({"runLauncherAsNode": boolean})}),
        "podGroupPolicy": fields(
            {
                "coscheduling": fields({"scheduleTimeoutSeconds": integer()}),
                "volcano": fields({"networkTopology": network_topology}),
            }
        ),
        "template": fields({"metadata": template_metadata, "spec": _job_set}, required="spec"),
    },
    "template",
)
# What these patch is checked once they have.
_overrides = list_of(
    _some({"targetJobs": list_of(_some({"name": text}, "name"))}, "targetJobs", pods.PLACING_FIELDS)
)
_patch = _some({"template": _some({"metadata": template_metadata, "spec": _mapping})})
_train_job = _some(
    {
        "runtimeRef": _some(
            {"name": text, "kind": one_of("ClusterTrainingRuntime", "TrainingRuntime")}, "name"
        ),
        "trainer": _some({"numNodes": integer(), "resourcesPerNode": container_resources}),
        "runtimePatches": list_of(_some({"trainingRuntimeSpec": _patch})),
        "podTemplateOverrides": _overrides,
        "podSpecOverrides": _overrides,
        "labels": labels,
        "annotations": _texts,
        "suspend": boolean,
    },
    "runtimeRef",
)

_leader_worker_set = _some(
    {
        "replicas": integer(),
        "startupPolicy": one_of("", "LeaderCreated", "LeaderReady"),
        "leaderWorkerTemplate": _some(
            {
                "size": integer(1),
                "leaderTemplate": pod_template,
                "workerTemplate": pod_template,
                "subGroupPolicy": _some(
                    {
                        "subGroupSize": integer(1),
                        "subGroupPolicyType": one_of("LeaderWorker", "LeaderExcluded"),
                    },
                    "subGroupSize",
                ),
                "volumeClaimTemplates": list_of(claim_template),
            },
            "workerTemplate",
        ),
    },
    "leaderWorkerTemplate",
)

_RAY_GROUP = {"template": pod_template, "labels": labels}
_RAY_COUNTS = dict.fromkeys(("replicas", "minReplicas", "maxReplicas", "numOfHosts"), integer())
_sidecar_options = _some({"resources": container_resources, "version": text})
_ray_cluster = _some(
    {
        "headGroupSpec": _some(_RAY_GROUP, "template", "resources replicas"),
        "workerGroupSpecs": list_of(
            _some(
                {"groupName": object_name, "suspend": boolean, **_RAY_COUNTS, **_RAY_GROUP},
                "groupName template",
                "resources",
            )
        ),
        "enableInTreeAutoscaling": boolean,
        "autoscalerOptions": _sidecar_options,
        "historyServerOptions": _some({"collectorOptions": _sidecar_options}),
        "suspend": boolean,
    },
    "headGroupSpec",
)


def _check_has_cluster(spec: Body) -> Iterator[Fault]:
    if not (spec.get("clusterSelector") or "rayClusterSpec" in spec):
        yield "rayClusterSpec", "is required without a clusterSelector; add either"


_ray_job = _some(
    {
        "rayClusterSpec": _ray_cluster,
        "clusterSelector": _texts,
        "submissionMode": one_of("K8sJobMode", "HTTPMode", "InteractiveMode", "SidecarMode"),
        "submitterPodTemplate": pod_template,
        "submitterConfig": _some({"backoffLimit": integer()}),
        "suspend": boolean,
    },
    unread="backoffLimit",
    check=_check_has_cluster,
)

_kubeflow_replicas = _some(
    {
        "replicas": integer(),
        "restartPolicy": one_of("Always", "OnFailure", "Never", "ExitCode"),
        "template": pod_template,
    },
    "template",
)
_KUBEFLOW = {
    "runPolicy": _some(
        {
            "suspend": boolean,
            "activeDeadlineSeconds": deadline,
            "backoffLimit": integer(),
            "schedulingPolicy": _some(
                {"minAvailable": integer()}, unread="minResources scheduleTimeoutSeconds"
            ),
        }
    ),
    "elasticPolicy": _some({"minReplicas": integer(), "maxReplicas": integer()}),
    "launcherCreationPolicy": one_of("AtStartup", "WaitForWorkersReady"),
    "runLauncherAsWorker": boolean,
}


def _partial_template(value: Any, path: str, verdict: Verdict) -> None:
    """Spark supplies the container if there is none."""
    if isinstance(value, dict) and isinstance(spec := value.get("spec", {}), dict):
        value = value | {
            "spec": spec | {"containers": spec.get("containers") or [{"name": "spark"}]}
        }
    pod_template(value, path, verdict)


# The pod that these make is checked too.
_spark_role = _some(
    {
        "template": _partial_template,
        "gpu": fields({"name": text, "quantity": integer()}, required="name quantity"),
        "labels": labels,
        "annotations": _texts,
        "nodeSelector": labels,
        **dict.fromkeys(("cores", "instances"), integer()),
        **dict.fromkeys(("coreRequest", "memory", "memoryOverhead", "podName"), text),
        **dict.fromkeys(
            ("sidecars", "initContainers", "tolerations", "volumeMounts", "ports"), _mappings
        ),
    },
    unread=pods.PLACING_FIELDS,
)
_spark_application = _some(
    {
        "type": one_of("Java", "Scala", "Python", "R"),
        "driver": _spark_role,
        "executor": _spark_role,
        "sparkConf": _texts,
        "nodeSelector": labels,
        "volumes": _mappings,
        "memoryOverheadFactor": text,
        "dynamicAllocation": _some(
            {"enabled": boolean, "initialExecutors": integer(), "minExecutors": integer()},
            unread="maxExecutors",
        ),
        "batchScheduler": text,
        "batchSchedulerOptions": _some({"queue": text}, unread="priorityClassName resources"),
        "suspend": boolean,
    }
)

_volcano_task = _some(
    {
        "name": object_name,
        "replicas": integer(),
        "minAvailable": integer(),
        "template": pod_template,
        "topologyPolicy": text,
        "dependsOn": fields({"name": list_of(text), "iteration": one_of("any", "all")}),
        "partitionPolicy": _some(
            {
                "partitionSize": integer(1),
                "minPartitions": integer(),
                "networkTopology": network_topology,
            },
            "partitionSize",
        ),
    },
    "template",
)
_volcano_job = _some(
    {
        "tasks": list_of(_volcano_task),
        "minAvailable": integer(),
        **dict.fromkeys(("schedulerName", "queue", "priorityClassName"), text),
        "networkTopology": network_topology,
        "volumes": list_of(_some({"volumeClaimName": text, "volumeClaim": claim_spec})),
    },
    "tasks",
)

OPERATOR_SPECS: dict[Kind[Any], Rule] = {
    kinds.CRON_JOB: _cron_job,
    JOB_SET: _job_set,
    TRAIN_JOB: _train_job,
    kinds.TRAINING_RUNTIME: _training_runtime,
    kinds.CLUSTER_TRAINING_RUNTIME: _training_runtime,
    LEADER_WORKER_SET: _leader_worker_set,
    RAY_CLUSTER: _ray_cluster,
    kinds.RAY_JOB: _ray_job,
    kinds.RAY_SERVICE: _some({"rayClusterConfig": _ray_cluster}, "rayClusterConfig"),
    **{
        kind: _some({field: map_of(object_name, _kubeflow_replicas), **_KUBEFLOW}, field)
        for kind, field in KUBEFLOW_JOBS.items()
    },
    kinds.SPARK_APPLICATION: _spark_application,
    kinds.VOLCANO_JOB: _volcano_job,
}
