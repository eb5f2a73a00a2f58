"""Adds copies of a pod, workload or gang until one does not fit."""

from collections import ChainMap, Counter
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from moorage.api.devices import RESOURCE_CLAIM, ResourceClaim
from moorage.api.meta import Kind, ObjectMeta
from moorage.api.node import NODE
from moorage.api.owners.members import OWNER_KINDS, owner_of, with_owner_named
from moorage.api.pod import POD, Pod, PodResourceClaim, SchedulingGroup
from moorage.api.pod_group import GROUP_ANNOTATION, GROUP_LABELS, VOLCANO_GROUP, PodGroup
from moorage.api.priority_class import PRIORITY_CLASS
from moorage.api.scheduling import (
    ALPHA_NATIVE_GROUP,
    COMPOSITE_GROUP,
    NATIVE_GROUP,
    WORKLOAD,
    NativeGroup,
    Workload,
)
from moorage.api.storage import CLAIM, Claim
from moorage.errors import UserError
from moorage.files.documents import Document
from moorage.simulate.answers import HowMany
from moorage.simulate.copies import copy_of
from moorage.simulate.devices import is_a_groups
from moorage.simulate.driver import Driver
from moorage.simulate.findings import Findings, first_few
from moorage.simulate.kinds import (
    CLUSTER_TRAINING_RUNTIME,
    LIMIT_RANGE,
    RESOURCE_CLAIM_TEMPLATE,
    RUNTIME_CLASS,
    TRAINING_RUNTIME,
)
from moorage.simulate.load import load_scenario
from moorage.simulate.manifests import Manifest
from moorage.simulate.outcome import Outcome
from moorage.simulate.simulation import Simulation
from moorage.simulate.workloads.exclusive import with_own_domains
from moorage.simulate.workloads.others import why_no_pods

MOST_PODS = 200_000

_GROUPS = (
    VOLCANO_GROUP,
    *GROUP_LABELS,
    NATIVE_GROUP,
    ALPHA_NATIVE_GROUP,
    COMPOSITE_GROUP,
    WORKLOAD,
)
_BORROWED = (
    PRIORITY_CLASS,
    RUNTIME_CLASS,
    LIMIT_RANGE,
    RESOURCE_CLAIM_TEMPLATE,
    TRAINING_RUNTIME,
    CLUSTER_TRAINING_RUNTIME,
    *_GROUPS,
)


class Probe:
    """It is read apart from the input, so it may be a workload that the input has too."""

    def __init__(
        self,
        documents: Sequence[Document],
        simulation: Simulation,
        is_queued: Callable[[Pod], bool],
    ) -> None:
        self._simulation = simulation
        self._engine = engine = simulation.engine
        features = engine.cluster.features
        model = load_scenario(
            documents, engine.kinds, Findings(), is_queued, features=features, more=self._borrow
        )
        if not model.pods:
            fix = "give it a Pod, or a workload other than a DaemonSet"
            problem = why_no_pods(model.not_simulated)
            raise UserError(f"--how-many: {documents[0].source}: {problem}; {fix}")
        self.not_simulated = model.not_simulated
        self._pods = model.pods
        self._objects: dict[Kind[Any], dict[str, Any]] = {
            kind: {item.key: item for item in model.objects.get(kind, ())} for kind in engine.kinds
        }
        self._copies = 0

    def count(self) -> HowMany:
        """The engine is of no further use afterwards."""
        simulation, engine = self._simulation, self._engine
        for kind, items in self._objects.items():
            if kind not in (NODE, CLAIM, RESOURCE_CLAIM, *_GROUPS):
                for key in [key for key in items if key not in engine.cluster.objects(kind)]:
                    engine.observe(kind, None, items[key])
        driver = Driver(engine, simulation.storage, Outcome([], {}), evicts=False)
        placements = driver.outcome.placements
        nodes: Counter[str] = Counter()
        obstacle = ""
        while not obstacle and self._copies * len(self._pods) < MOST_PODS:
            simulation.progress.tick(lambda: f"{self._copies:,} more fit so far")
            keys = self._add_copy(f"-more-{self._copies + 1}")
            driver.decide_ready_pods()
            while not all(k in placements for k in keys) and (due := engine.next_due()) is not None:
                simulation.clock.now = max(simulation.clock.now, due)
                driver.decide_ready_pods()
            obstacle = _obstacle(driver, keys)
            if not obstacle:
                self._copies += 1
                nodes.update(placements[key] for key in keys)
        return HowMany(self._copies, len(self._pods), dict(sorted(nodes.items())), obstacle)

    def _borrow(self, own: Sequence[Manifest]) -> list[Manifest]:
        defined = {(each.kind, each.key) for each in own}
        given = (each for each in self._simulation.scenario.manifests if not each.source)
        return [m for m in given if m.kind in _BORROWED and (m.kind, m.key) not in defined]

    def _add_copy(self, suffix: str) -> list[str]:
        engine = self._engine
        claims = ChainMap(
            self._objects.get(RESOURCE_CLAIM, {}),
            engine.cluster.objects(RESOURCE_CLAIM),  # type: ignore[arg-type]
        )
        pods = [
            self._set_apart(copy_of(pod, pod.metadata.name + suffix, engine, claims), suffix)
            for pod in self._pods
        ]
        for pod in pods:
            engine.observe(POD, None, pod)
        self._simulation.storage.prepare_for(pods)
        return [pod.key for pod in pods]

    def _set_apart(self, pod: Pod, suffix: str) -> Pod:
        """Each copy has its own PodGroups, and its own claims where the file defines them."""
        pod = with_own_domains(pod, suffix)
        meta, spec = self._with_own_owner(pod, suffix), pod.spec

        def own(kind: Kind[Any], name: str) -> str:
            return self._own_object(kind, meta.namespace, name, suffix)

        for membership in self._engine.view.memberships_of(pod):
            kind, key = membership.gang
            if kind in OWNER_KINDS:
                continue
            name = own(kind, key.split("/")[1])
            if kind in GROUP_LABELS:
                meta = replace(meta, labels=meta.labels | {GROUP_LABELS[kind]: name})
            elif kind is VOLCANO_GROUP:
                meta = replace(meta, annotations=meta.annotations | {GROUP_ANNOTATION: name})
            elif kind is WORKLOAD and spec.workload_ref:
                spec = replace(spec, workload_ref=replace(spec.workload_ref, name=name))
            else:
                spec = replace(spec, scheduling_group=SchedulingGroup(name))
        volumes = tuple(
            replace(v, persistent_volume_claim=replace(c, claim_name=own(CLAIM, c.claim_name)))
            if (c := v.persistent_volume_claim)
            else v
            for v in spec.volumes
        )
        devices = self._own_claims(spec.resource_claims, meta.namespace, suffix)
        spec = replace(spec, volumes=volumes, resource_claims=devices)
        # Of the claims from templates, `copy_of` has left those that the pod's group owns.
        made = tuple(
            replace(each, resource_claim_name=own(RESOURCE_CLAIM, each.resource_claim_name))
            if each.resource_claim_name
            else each
            for each in pod.status.resource_claim_statuses
        )
        return Pod(meta, spec, replace(pod.status, resource_claim_statuses=made))

    def _with_own_owner(self, pod: Pod, suffix: str) -> ObjectMeta:
        meta, engine = pod.metadata, self._engine
        found = owner_of(meta)
        model = found and self._objects.get(found.kind, {}).get(found.key)
        if not (found and model and (model.is_gang or engine.view.memberships_of(pod))):
            return meta
        name = model.metadata.name + suffix
        if model.key + suffix not in engine.cluster.objects(found.kind):
            own = replace(model.metadata, name=name, uid=model.key + suffix)
            engine.observe(found.kind, None, replace(model, metadata=own))
        return with_owner_named(meta, found, name)

    def _own_claims(
        self, entries: Sequence[PodResourceClaim], namespace: str, suffix: str
    ) -> tuple[PodResourceClaim, ...]:
        names = (
            self._own_object(RESOURCE_CLAIM, namespace, e.resource_claim_name, suffix)
            for e in entries
        )
        return tuple(replace(e, resource_claim_name=n) for e, n in zip(entries, names, strict=True))

    def _own_object(self, kind: Kind[Any], namespace: str, name: str, suffix: str) -> str:
        model = self._objects.get(kind, {}).get(f"{namespace}/{name}")
        if model is None:
            return name
        if model.key + suffix not in self._engine.cluster.objects(kind):
            self._engine.observe(kind, None, self._fresh(model, suffix))
            if isinstance(model, NativeGroup):
                parent = model.spec.parent_composite_pod_group_name
                self._own_object(COMPOSITE_GROUP, namespace, parent, suffix)
        return name + suffix

    def _fresh(
        self, model: PodGroup | NativeGroup | Workload | Claim | ResourceClaim, suffix: str
    ) -> object:
        """Its UID is its key."""
        old = model.metadata
        meta = ObjectMeta(old.name + suffix, old.namespace, model.key + suffix, labels=old.labels)
        if isinstance(model, Claim):
            return Claim(meta, replace(model.spec, volume_name=""))
        if isinstance(model, ResourceClaim):
            if (group := old.controller) and is_a_groups(model):
                name = group.name + suffix
                owner = replace(group, name=name, uid=f"{old.namespace}/{name}")
                meta = replace(meta, owner_references=(owner,))
            return ResourceClaim(meta, model.spec)
        created = self._simulation.clock.timestamp()
        meta = replace(meta, annotations=old.annotations, creation_timestamp=created)
        if isinstance(model, NativeGroup):
            claims = self._own_claims(model.spec.resource_claims, old.namespace, suffix)
            parent = model.spec.parent_composite_pod_group_name
            if parent and f"{old.namespace}/{parent}" in self._objects.get(COMPOSITE_GROUP, ()):
                parent += suffix
            spec = replace(model.spec, resource_claims=claims)
            return NativeGroup(meta, replace(spec, parent_composite_pod_group_name=parent))
        if isinstance(model, Workload):
            return Workload(meta, model.spec)
        return PodGroup(meta, model.spec)


def _obstacle(driver: Driver, keys: Sequence[str]) -> str:
    left = [key for key in keys if key not in driver.outcome.placements]
    if not left:
        return ""
    if victims := list(dict.fromkeys(v for key in left for v in driver.spared.get(key, ()))):
        return f"it would have to evict {first_few(victims, 3)}"
    told = driver.outcome.unschedulable | driver.engine.view.gated()
    reason = next((told[key] for key in left if key in told), "it waits for its turn")
    if len(left) == len(keys):
        return reason
    return f"only {len(keys) - len(left):,} of its {len(keys):,} pods fit: {reason}"
