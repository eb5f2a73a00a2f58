"""RayClusters, and the RayJobs and RayServices that make one."""

from collections import Counter
from collections.abc import Iterator

from moorage.api.job import JOB
from moorage.api.owner import Until
from moorage.api.owners.ray import (
    GROUP_LABEL,
    HEAD_GROUP,
    RAY_CLUSTER,
    REPLICA_LABEL,
    RayCluster,
    WorkerGroup,
)
from moorage.simulate.manifests import Body, Manifest, value_at
from moorage.simulate.names import generated_names
from moorage.simulate.stages import Awaited, Stage
from moorage.simulate.workloads.children import amended, child_of, create, maker_for
from moorage.simulate.workloads.job import expand_job
from moorage.simulate.world import PodMaker, World

_METRICS_PORT = {"name": "metrics", "containerPort": 8080}  # a host port, under hostNetwork
_LONGEST_PREFIX = 50
_CREATED_BY = {"app.kubernetes.io/created-by": "kuberay-operator"}
_ORIGIN = "ray.io/originated-from-"


def _container(name: str, cpu: str, memory: str, resources: Body | None = None) -> Body:
    """One that KubeRay adds, with the requests that it has unless `resources` are given."""
    default = {"requests": {"cpu": cpu, "memory": memory}}
    return {"name": name, "resources": default if resources is None else resources}


_SUBMITTER = _container("ray-job-submitter", "500m", "200Mi")


def expand_ray_cluster(world: World, manifest: Manifest) -> None:
    cluster: RayCluster | None = world.objects[RAY_CLUSTER].get(manifest.key)
    if cluster is None or not world.has_room_for(sum(p.pods for p in cluster.parts), manifest):
        return
    pods = world.active_pods((manifest.namespace, RAY_CLUSTER.name, manifest.name))
    present, spec = Counter(cluster.part_of(pod.metadata.labels) for pod in pods), manifest.spec
    template = _template(manifest, spec["headGroupSpec"], "head", HEAD_GROUP)
    if cluster.spec.enable_in_tree_autoscaling:
        resources = value_at(spec, "autoscalerOptions", "resources")
        template["spec"]["containers"].append(_container("autoscaler", "500m", "512Mi", resources))
    maker = maker_for(world, manifest, template, "spec.headGroupSpec.template")
    maker.make_alike(_prefix(manifest.name, "head"), 1 - present[HEAD_GROUP])
    for number, group in enumerate(cluster.spec.worker_group_specs):
        template = _template(manifest, spec["workerGroupSpecs"][number], "worker", group.group_name)
        first = template["spec"].get("initContainers", ())
        template["spec"]["initContainers"] = [*first, _container("wait-gcs-ready", "200m", "256Mi")]
        maker = maker_for(world, manifest, template, f"spec.workerGroupSpecs[{number}].template")
        prefix = _prefix(f"{manifest.name}-{group.group_name}", "worker")
        names = world.free_names(manifest.namespace, prefix)
        _make_workers(maker, group, present[group.group_name], names)


def expand_ray_job(world: World, job: Manifest) -> None:
    """The pod that submits it is made once its cluster is ready."""
    mode, before = job.spec.get("submissionMode", "K8sJobMode"), len(world.made)
    if "clusterSelector" not in job.spec:
        spec = job.spec["rayClusterSpec"]
        if mode == "SidecarMode":
            head = spec["headGroupSpec"]["template"]
            containers = [*head["spec"]["containers"], _SUBMITTER]
            head = amended(head, containers=containers, restartPolicy="Never")
            spec = spec | {"headGroupSpec": spec["headGroupSpec"] | {"template": head}}
        _make_cluster(world, job, spec, "spec.rayClusterSpec")
    if mode != "K8sJobMode" or value_at(job.body, "status", "jobStatus") == "SUCCEEDED":
        return
    cluster = Awaited(f"the RayCluster of {job.key}", world.made[before:], Until.READY)
    default = {"spec": {"containers": [_SUBMITTER], "restartPolicy": "Never"}}
    labels = _CREATED_BY | {f"{_ORIGIN}cr-name": job.name, f"{_ORIGIN}crd": job.kind.name}
    spec = {
        "template": amended(job.spec.get("submitterPodTemplate", default), labels),
        "backoffLimit": job.spec.get("submitterConfig", {}).get("backoffLimit", 2),
    }
    paths = "spec.template", "spec.submitterPodTemplate"
    if create(world, submitter := child_of(job, JOB, job.name, {"spec": spec}, paths)):
        before = len(world.made)
        expand_job(world, submitter)
        world.stages.append(Stage(world.made[before:], [cluster]))


def expand_ray_service(world: World, service: Manifest) -> None:
    _make_cluster(world, service, service.spec["rayClusterConfig"], "spec.rayClusterConfig")


def _make_cluster(world: World, owner: Manifest, spec: Body, path: str) -> None:
    if world.given_by_owner(RAY_CLUSTER, owner):
        return
    status = value_at(owner.body, "status", "activeServiceStatus") or owner.body.get("status")
    name = value_at(status, "rayClusterName") or next(generated_names(f"{owner.name}-"))
    parts = {"metadata": owner.metadata, "spec": spec}
    if create(world, cluster := child_of(owner, RAY_CLUSTER, str(name), parts, ("spec", path))):
        expand_ray_cluster(world, cluster)


def _template(cluster: Manifest, group: Body, node_type: str, name: str) -> Body:
    """Its list of containers is its own."""
    template, spec = group["template"], cluster.spec
    defaults = {
        "ray.io/is-ray-node": "yes",
        "ray.io/identifier": f"{cluster.name}-{node_type}"[-63:],
        "app.kubernetes.io/name": "kuberay",
        **_CREATED_BY,
    }
    written = template.get("metadata", {}).get("labels", {}) | group.get("labels", {})
    own = {"ray.io/cluster": cluster.name, "ray.io/node-type": node_type, GROUP_LABEL: name}
    ray, *others = template["spec"]["containers"]
    if not any(port.get("name") == _METRICS_PORT["name"] for port in ray.get("ports", ())):
        ray = ray | {"ports": [*ray.get("ports", ()), _METRICS_PORT]}
    if (collector := value_at(spec, "historyServerOptions", "collectorOptions")) is not None:
        others.append(_container("collector", "50m", "64Mi", collector.get("resources")))
    template = amended(template, defaults | written | own, containers=[ray, *others])
    if (
        spec.get("enableInTreeAutoscaling")
        and value_at(spec, "autoscalerOptions", "version") == "v2"
    ):
        template["spec"]["restartPolicy"] = "Never"
    return template


def _make_workers(maker: PodMaker, group: WorkerGroup, present: int, names: Iterator[str]) -> None:
    hosts, replica_names, replica = group.num_of_hosts, generated_names(f"{group.group_name}-"), ""
    for number in range(present, group.wanted_replicas * hosts):
        index, host = divmod(number, hosts)
        labels = maker.labels | {"ray.io/worker-group-replica-index": str(index)}
        if hosts > 1:
            replica = replica if host and replica else next(replica_names)
            labels |= {REPLICA_LABEL: replica, "ray.io/replica-host-index": str(host)}
        maker.make(next(names), labels, maker.spec(labels))


def _prefix(stem: str, node_type: str) -> str:
    return f"{stem[:_LONGEST_PREFIX]}-{node_type}-".lower()
