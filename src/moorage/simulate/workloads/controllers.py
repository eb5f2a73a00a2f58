"""Each kind whose pods a simulation makes, with the function that makes them."""

from collections.abc import Callable
from typing import Any

from moorage.api.job import JOB
from moorage.api.meta import Kind
from moorage.api.owners.job_set import JOB_SET, TRAIN_JOB
from moorage.api.owners.kubeflow import KUBEFLOW_JOBS
from moorage.api.owners.leader_worker_set import LEADER_WORKER_SET
from moorage.api.owners.ray import RAY_CLUSTER
from moorage.api.workloads import REPLICA_SET, REPLICATION_CONTROLLER, STATEFUL_SET
from moorage.simulate import kinds
from moorage.simulate.manifests import Manifest
from moorage.simulate.workloads.cron_job import expand_cron_job
from moorage.simulate.workloads.daemon_set import expand_daemon_set
from moorage.simulate.workloads.exclusive import after_webhooks
from moorage.simulate.workloads.job import expand_job
from moorage.simulate.workloads.job_set import expand_job_set
from moorage.simulate.workloads.kubeflow import expand_kubeflow_job
from moorage.simulate.workloads.leader_worker_set import expand_leader_worker_set
from moorage.simulate.workloads.others import is_at_rest
from moorage.simulate.workloads.ray import expand_ray_cluster, expand_ray_job, expand_ray_service
from moorage.simulate.workloads.replicas import expand_deployment, expand_replicas
from moorage.simulate.workloads.spark import expand_spark_application
from moorage.simulate.workloads.stateful_set import expand_stateful_set
from moorage.simulate.workloads.train_job import expand_train_job
from moorage.simulate.workloads.volcano_job import expand_volcano_job
from moorage.simulate.world import World

_Controller = Callable[[World, Manifest], None]

BUILT_IN: dict[Kind[Any], _Controller] = {
    kinds.DAEMON_SET: expand_daemon_set,
    kinds.DEPLOYMENT: expand_deployment,
    JOB: expand_job,
    REPLICA_SET: expand_replicas,
    REPLICATION_CONTROLLER: expand_replicas,
    STATEFUL_SET: expand_stateful_set,
}
# These have several templates, or make other workloads.
COMPOSED: dict[Kind[Any], _Controller] = {
    kinds.CRON_JOB: expand_cron_job,
    JOB_SET: expand_job_set,
    TRAIN_JOB: expand_train_job,
    LEADER_WORKER_SET: expand_leader_worker_set,
    RAY_CLUSTER: expand_ray_cluster,
    kinds.RAY_JOB: expand_ray_job,
    kinds.RAY_SERVICE: expand_ray_service,
    **dict.fromkeys(KUBEFLOW_JOBS, expand_kubeflow_job),
    kinds.SPARK_APPLICATION: expand_spark_application,
    kinds.VOLCANO_JOB: expand_volcano_job,
}


def make_pods(world: World, manifest: Manifest) -> list[str]:
    """Make those that the input lacks, if this is a workload, and give their keys."""
    if manifest.kind in BUILT_IN and not manifest.metadata.get("deletionTimestamp"):
        BUILT_IN[manifest.kind](world, manifest)
    elif manifest.kind in COMPOSED and not is_at_rest(manifest.body):
        COMPOSED[manifest.kind](world, manifest)
    made, world.made = world.made, []
    for key in made:
        world.pods[key] = after_webhooks(world.pods[key])
    return made
