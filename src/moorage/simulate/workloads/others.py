"""Objects of other kinds whose controllers would make pods that the input lacks.

They have passed no validation, so any part may have any type.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from moorage.api.meta import Kind
from moorage.api.pod import POD
from moorage.simulate.manifests import Body, Manifest, OwnerKey, value_at

# By API group, those that can make pods without holding a template.
_MAKERS = {
    "argoproj.io": ("Rollout", "Workflow", "CronWorkflow"),
    "batch.volcano.sh": ("CronJob",),
    "elasticsearch.k8s.elastic.co": ("Elasticsearch",),
    "flink.apache.org": ("FlinkDeployment",),
    "flow.volcano.sh": ("JobFlow",),
    "kafka.strimzi.io": ("Kafka",),
    "kubevirt.io": ("VirtualMachine", "VirtualMachineInstance"),
    "monitoring.coreos.com": ("Prometheus", "Alertmanager", "ThanosRuler"),
    "postgresql.cnpg.io": ("Cluster",),
    "serving.kserve.io": ("InferenceService",),
    "spark.apache.org": ("SparkApplication", "SparkCluster"),
    "sparkoperator.k8s.io": ("ScheduledSparkApplication",),
    "tekton.dev": ("TaskRun", "PipelineRun"),
}
# These hold a template for others to use, or describe pods that others make.
_PASSIVE_ENDINGS = ("Template", "Runtime", "Policy", "Revision", "Class", "SidecarSet")
_PASSIVE_GROUPS = ("kueue.x-k8s.io", "gatekeeper.sh")
_ENDINGS = ("Succeeded", "Failed", "Complete", "Completed", "Aborted", "Terminated")
_STATES = (("phase",), ("state", "phase"), ("jobDeploymentStatus",), ("applicationState", "state"))


class OtherWorkload(msgspec.Struct, frozen=True, rename="camel"):
    api_version: str
    kind: str
    name: str  # with its namespace


def without_their_pods(
    others: Sequence[Body],
    unexpanded: Sequence[Body],
    manifests: Iterable[Manifest],
    workloads: Iterable[Kind[Any]],
) -> list[OtherWorkload]:
    """`workloads` are the kinds whose pods the simulation makes, but for the `unexpanded`."""
    makers = [body for body in others if _makes_pods(body) and not is_at_rest(body)] + [*unexpanded]
    if not makers:
        return []
    kinds = {POD, *workloads}
    family = _Family([each for each in manifests if each.kind in kinds], others)
    return [
        OtherWorkload(body.get("apiVersion", ""), kind, f"{namespace}/{name}")
        for body in makers
        if not family.has_pods(body)
        for namespace, kind, name in [_identity(body)]
    ]


def why_no_pods(others: Sequence[OtherWorkload]) -> str:
    kinds = " or ".join(dict.fromkeys(each.kind for each in others))
    return f"makes no pods, and a {kinds} is not simulated" if kinds else "makes no pods"


class _Family:
    """The owners of the input's pods and workloads, and their owners in turn."""

    def __init__(self, manifests: Sequence[Manifest], others: Sequence[Body]) -> None:
        bodies = {_identity(body): body for body in others}
        given = {(each.namespace, each.kind.name, each.name) for each in manifests} | bodies.keys()
        self._owners: set[OwnerKey] = set()
        # A dump may leave out the ReplicaSet or Job between the two, whose name tells its owner's.
        self._stems: dict[tuple[str, str], bool] = defaultdict(bool)  # to whether a label agrees
        for each in manifests:
            for owner in _owners_of(each.body):
                if owner not in given and owner not in self._owners:
                    self._note_stems(owner, each.metadata.get("labels", {}))
                self._owners.add(owner)
        unvisited = list(self._owners)
        while unvisited:
            above = set(_owners_of(bodies.get(unvisited.pop(), {}))) - self._owners
            self._owners |= above
            unvisited += above

    def has_pods(self, body: Body) -> bool:
        namespace, _, name = identity = _identity(body)
        if identity in self._owners:
            return True
        is_stored = value_at(body, "metadata", "uid") is not None
        return (namespace, name) in self._stems and (is_stored or self._stems[namespace, name])

    def _note_stems(self, owner: OwnerKey, labels: dict[str, str]) -> None:
        namespace, _, stem = owner
        while stem := stem.rpartition("-")[0]:
            self._stems[namespace, stem] |= stem in labels.values()


def _identity(body: Body) -> OwnerKey:
    name = value_at(body, "metadata", "name") or value_at(body, "metadata", "generateName") or ""
    return _namespace(body), body["kind"], str(name)


def _namespace(body: Body) -> str:
    return str(value_at(body, "metadata", "namespace") or "default")


def _owners_of(body: Body) -> Iterator[OwnerKey]:
    for owner in _list_at(body, "metadata", "ownerReferences"):
        yield _namespace(body), str(value_at(owner, "kind")), str(value_at(owner, "name"))


def _makes_pods(body: Body) -> bool:
    group, kind = body.get("apiVersion", "").rpartition("/")[0], body["kind"]
    if kind.endswith(_PASSIVE_ENDINGS) or group.endswith(_PASSIVE_GROUPS):
        return False
    return kind in _MAKERS.get(group, ()) or _holds_pod_spec(body.get("spec"))


def _holds_pod_spec(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_holds_pod_spec, value))
    if not isinstance(value, dict):
        return False
    containers = (each for each in _list_at(value, "containers") if isinstance(each, dict))
    if any(each.keys() & {"image", "resources"} for each in containers):
        return True
    return any(map(_holds_pod_spec, value.values()))


def is_at_rest(body: Body) -> bool:
    """Suspended, scaled to nothing, finished or being deleted."""
    spec, status = body.get("spec"), body.get("status")
    conditions = (c for c in _list_at(status, "conditions") if value_at(c, "status") == "True")
    states = [value_at(status, *path) for path in _STATES]
    states += (value_at(condition, "type") for condition in conditions)
    return (
        True in (value_at(spec, "suspend"), value_at(spec, "runPolicy", "suspend"))
        or value_at(spec, "replicas") == 0
        or any(str(state).capitalize() in _ENDINGS for state in states)
        or bool(value_at(body, "metadata", "deletionTimestamp"))
    )


def _list_at(value: Any, *keys: str) -> list[Any]:
    found = value_at(value, *keys)
    return found if isinstance(found, list) else []
