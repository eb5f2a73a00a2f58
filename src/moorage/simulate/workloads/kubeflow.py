"""The jobs of Kubeflow's training operator, and of the MPI operator."""

from moorage.api.job import JOB
from moorage.api.owners.kubeflow import (
    KUBEFLOW_JOBS,
    LAUNCHER,
    MPI_JOB,
    MPI_OPERATOR,
    NAME_LABEL,
    OPERATOR_LABEL,
    PREFIX,
    ROLE_LABEL,
    TYPE_LABEL,
    WORKER,
    KubeflowJob,
)
from moorage.simulate.manifests import Body, Manifest, value_at
from moorage.simulate.workloads.children import amended, child_of, create, maker_for
from moorage.simulate.workloads.job import expand_job
from moorage.simulate.world import World

_INDEX_LABEL = f"{PREFIX}replica-index"
_FIRST_WORKER_LEADS = ("PyTorchJob", "TFJob", "JAXJob")  # if no other part does


def expand_kubeflow_job(world: World, job: Manifest) -> None:
    owner: KubeflowJob | None = world.objects[job.kind].get(job.key)
    if owner is None or not world.has_room_for(sum(p.pods for p in owner.parts), job):
        return
    field, parts = KUBEFLOW_JOBS[job.kind], {part.name: part for part in owner.parts}
    worker_leads = job.kind.name in _FIRST_WORKER_LEADS and not any(p.leads for p in parts.values())
    for written, replicas in job.spec[field].items():
        if (part := parts.get(written.lower())) is None:
            continue
        template, path = _template(job, part.name, replicas), f"spec.{field}.{written}.template"
        if job.kind is MPI_JOB and part.name == LAUNCHER:
            _make_launcher(world, job, template, path)
            continue
        maker = maker_for(world, job, template, path)
        for index in range(part.pods):
            name = f"{job.name}-{part.name}" + ("" if part.name == LAUNCHER else f"-{index}")
            labels = maker.labels | _own_labels(job, index)
            if part.leads or (worker_leads and (part.name, index) == (WORKER, 0)):
                labels[ROLE_LABEL] = "master"
            maker.make_if_missing(name, labels)


def _template(job: Manifest, part: str, replicas: Body) -> Body:
    if job.kind is MPI_JOB:
        labels = {OPERATOR_LABEL: MPI_OPERATOR, ROLE_LABEL: part}
    else:
        labels = {OPERATOR_LABEL: f"{job.kind.name.lower()}-controller", TYPE_LABEL: part}
    policy = replicas.get("restartPolicy", "Never").replace("ExitCode", "Never")
    return amended(replicas["template"], labels | {NAME_LABEL: job.name}, restartPolicy=policy)


def _own_labels(job: Manifest, index: int) -> dict[str, str]:
    if job.kind is MPI_JOB:
        return {_INDEX_LABEL: str(index + job.spec.get("runLauncherAsWorker", False))}
    return {} if job.kind.name == MPI_JOB.name else {_INDEX_LABEL: str(index)}


def _make_launcher(world: World, job: Manifest, template: Body, path: str) -> None:
    keys = ("activeDeadlineSeconds", "backoffLimit")
    limits = {k: v for k in keys if (v := value_at(job.spec, "runPolicy", k)) is not None}
    parts = {"spec": {"template": template} | limits}
    launcher = child_of(job, JOB, f"{job.name}-{LAUNCHER}", parts, ("spec.template", path))
    if create(world, launcher):
        expand_job(world, launcher)
