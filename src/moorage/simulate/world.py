"""The objects of a simulated cluster before scheduling starts."""

import copy
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import msgspec

from moorage.api.meta import Kind, ObjectMeta, OwnerReference
from moorage.api.pod import POD, Pod, PodSpec
from moorage.api.scheduling import NativeGroup
from moorage.api.versions import Features
from moorage.files.strict import Fault, find_faults
from moorage.simulate.admission import Admission, folded_label_keys
from moorage.simulate.defaults import apply_defaults, default_pod_spec
from moorage.simulate.findings import Findings
from moorage.simulate.manifests import Body, Manifest, OwnerKey
from moorage.simulate.names import generated_names
from moorage.simulate.stages import Stage

MAX_PODS = 2_000_000
MOST_NEW_NODES = 100_000


class Firing(NamedTuple):
    cron_job: Manifest
    time: float  # Unix time
    pods: list[str]  # their keys


class World:
    def __init__(
        self,
        manifests: Collection[Manifest],
        kinds: Collection[Kind[Any]],
        findings: Findings,
        features: Features,
        period: tuple[float, float] | None = None,
    ) -> None:
        """Take manifests that have passed validation, and the kinds that the engine reads."""
        self.findings = findings
        self.features = features
        self.admission = Admission(manifests)
        self.given: dict[Kind[Any], dict[str, Manifest]] = defaultdict(dict)
        self.objects: dict[Kind[Any], dict[str, Any]] = defaultdict(dict)
        self.pods: dict[str, Pod] = {}  # by key; none has finished
        self.made: list[str] = []  # the keys of controllers' pods, until the caller collects them
        self.succeeded: set[str] = set()  # the keys of the input's pods that have
        self.children: list[Manifest] = []  # what controllers made, other than pods and claims
        self.stages: list[Stage] = []
        self.period = period  # of a replay, in Unix time
        self.firings: list[Firing] = []
        self.unexpanded: list[Body] = []  # workloads whose pods cannot be known from the input
        self.kinds = kinds
        self._kinds = {kind.name: kind for kind in kinds}
        self._uids: set[str] = set()
        self._owned_manifests: dict[OwnerKey, list[Manifest]] = defaultdict(list)
        self._active_pods: dict[OwnerKey, list[Pod]] = defaultdict(list)
        for manifest in manifests:
            if manifest.kind is POD:
                self._add_pod(manifest)
            else:
                self.given[manifest.kind][manifest.key] = manifest
                if not manifest.settled:  # a snapshot's workloads have no templates
                    self._owned_manifests[manifest.owner].append(manifest)
                self.add(manifest)
        self._owners_by_stem: dict[OwnerKey, list[str]] = defaultdict(list)
        for namespace, kind, name in self._active_pods:
            self._owners_by_stem[namespace, kind, name.rpartition("-")[0]].append(name)

    def kind_named(self, name: str) -> Kind[Any] | None:
        """None if the engine does not read it."""
        return self._kinds.get(name)

    def add(self, manifest: Manifest) -> None:
        """Add an object other than a pod, unless one of that name is there."""
        if manifest.key not in self.objects[manifest.kind]:
            if not manifest.settled:
                apply_defaults(manifest)
                if manifest.kind.model is NativeGroup and not manifest.is_stored:
                    self.report(manifest, "spec", self.admission.admit_group(manifest))
            manifest.metadata.setdefault("uid", manifest.uid)
            if converted := manifest.convert(manifest.kind.model, self.findings):
                self.objects[manifest.kind][manifest.key] = converted

    def given_by_owner(self, kind: Kind[Any], owner: Manifest) -> list[Manifest]:
        owned = self._owned_manifests.get((owner.namespace, owner.kind.name, owner.name), ())
        return [manifest for manifest in owned if manifest.kind is kind]

    def active_pods(self, owner: OwnerKey) -> list[Pod]:
        """The pods of the input that count towards a controller's replicas."""
        return list(self._active_pods.get(owner, ()))

    def owner_names(self, namespace: str, kind: str, stem: str) -> list[str]:
        """The controllers of the input's pods whose names are `stem`, a dash and a suffix."""
        return self._owners_by_stem.get((namespace, kind, stem), [])

    def adopt(self, namespace: str, selects: Callable[[Pod], bool]) -> list[Pod]:
        """Claim the selected pods that have no controller, so that no other counts them."""
        adopted: list[Pod] = []
        orphans: list[Pod] = []
        for pod in self._active_pods[namespace, "", ""]:
            (adopted if selects(pod) else orphans).append(pod)
        self._active_pods[namespace, "", ""] = orphans
        return adopted

    def has_room_for(self, count: int, workload: Manifest) -> bool:
        if fits := len(self.pods) + count <= MAX_PODS:
            return fits
        message = f"its {count:,} pods pass the limit of {MAX_PODS:,} in a simulation; use fewer"
        self.findings.error(workload.fault("", message))
        return False

    def free_names(self, namespace: str, prefix: str) -> Iterator[str]:
        return (name for name in generated_names(prefix) if f"{namespace}/{name}" not in self.pods)

    def report(self, manifest: Manifest, path: str, faults: list[Fault]) -> None:
        for field, message in faults:
            self.findings.error(manifest.fault(f"{path}.{field}", message))

    def _add_pod(self, manifest: Manifest) -> None:
        if manifest.settled:
            pass
        elif manifest.is_stored:
            default_pod_spec(manifest.spec)
        else:
            labels = manifest.metadata.get("labels", {})
            faults = self.admission.admit(manifest.spec, manifest.namespace, labels)
            self.report(manifest, "spec", faults)
        # A dumped pod that was copied and renamed still has the first one's UID.
        if not manifest.metadata.get("uid") or manifest.uid in self._uids:
            manifest.metadata["uid"] = manifest.key
        self._uids.add(manifest.uid)
        pod = manifest.convert(Pod, self.findings)
        if pod is not None and pod.status.phase == "Succeeded":
            self.succeeded.add(manifest.key)
        if pod is not None and not pod.finished:
            self.pods[manifest.key] = pod
            if not pod.metadata.deletion_timestamp:
                self._active_pods[manifest.owner].append(pod)
        elif pod is not None and manifest.settled:
            self.objects[POD][manifest.key] = pod  # it has finished, and counts towards its job


class PodMaker:
    """Makes the pods of one controller. They share every struct that they can."""

    def __init__(
        self,
        world: World,
        source: Manifest,
        *,
        owner: Manifest | None = None,
        template: Body | None = None,
    ) -> None:
        """Errors point to `source`, which by default is the owner and has the template."""
        owner = owner or source
        template = template or owner.spec["template"]
        self._world = world
        self._source = source
        self._namespace = source.namespace
        self._template_spec: Body = template["spec"]
        self.labels: dict[str, str] = dict(template.get("metadata", {}).get("labels", {}))
        self._annotations: dict[str, str] = template.get("metadata", {}).get("annotations", {})
        self._owners = (msgspec.convert(owner.reference, OwnerReference),)
        self._folded_keys = folded_label_keys(self._template_spec)
        self._specs: dict[tuple[str | None, ...], PodSpec] = {}

    def spec(self, labels: dict[str, str]) -> PodSpec:
        identity = tuple(map(labels.get, self._folded_keys))
        if identity not in self._specs:
            spec = copy.deepcopy(self._template_spec)
            faults = self._world.admission.admit(spec, self._namespace, labels)
            try:
                self._specs[identity] = msgspec.convert(spec, PodSpec)
            except msgspec.ValidationError:
                faults += find_faults(spec, PodSpec)
                self._specs[identity] = PodSpec()  # the error ends the run before it is used
            self._world.report(self._source, "spec.template.spec", faults)
        return self._specs[identity]

    def make(self, name: str, labels: dict[str, str], spec: PodSpec) -> None:
        key = f"{self._namespace}/{name}"
        metadata = ObjectMeta(
            name=name,
            namespace=self._namespace,
            uid=key,
            labels=labels,
            annotations=self._annotations,
            owner_references=self._owners,
        )
        self._world.pods[key] = Pod(metadata=metadata, spec=spec)
        self._world.made.append(key)

    def make_if_missing(self, name: str, labels: dict[str, str]) -> None:
        """For a controller that names each pod, and runs it once."""
        key = f"{self._namespace}/{name}"
        if key not in self._world.pods and key not in self._world.succeeded:
            self.make(name, labels, self.spec(labels))

    def make_alike(self, prefix: str, count: int) -> None:
        if count > 0 and self._world.has_room_for(count, self._source):
            spec = self.spec(self.labels)
            names = self._world.free_names(self._namespace, prefix)
            for _ in range(count):
                self.make(next(names), self.labels, spec)
