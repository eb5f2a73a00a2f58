"""What the volume controllers and the provisioners of a cluster would do, done at once."""

from collections.abc import Container, Iterable
from typing import Any

from msgspec.structs import replace

from moorage.api.meta import Kind, ObjectMeta, OwnerReference
from moorage.api.node import Node
from moorage.api.pod import Pod
from moorage.api.selectors import NodeSelector, NodeSelectorTerm, Requirement, from_labels
from moorage.api.storage import (
    BIND_COMPLETED,
    CLAIM,
    CSI_NODE,
    PERSISTENT_VOLUME,
    STORAGE_CAPACITY,
    Claim,
    ClaimReference,
    CsiSource,
    PersistentVolume,
    PersistentVolumeSpec,
    Phase,
    StorageCapacity,
    StorageClass,
    VolumeNodeAffinity,
    byte_count,
)
from moorage.engine.decisions import Placement
from moorage.engine.engine import Engine
from moorage.plugins.volumes.claims import claim_name
from moorage.plugins.volumes.migration import driver_of
from moorage.plugins.volumes.storage import Storage
from moorage.plugins.volumes.work import VolumeWork
from moorage.simulate.findings import Findings

_DEFAULT_CLASS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)
_SHARED_MODES = frozenset({"ReadWriteMany", "ReadOnlyMany"})
_ASSUMED = "the input has no storage for these claims, so any node is taken to reach them"


class VirtualStorage:
    def __init__(self, engine: Engine, findings: Findings) -> None:
        self._engine = engine
        self._findings = findings
        self._storage = engine.cluster.index(Storage)
        self._given_classes: set[str] = set()  # of the input's volumes

    def prepare(self, pods: Iterable[Pod], settled: Container[str] = ()) -> None:
        """Do all that does not wait for the scheduler. The engine must have seen the input.

        The objects whose UIDs are `settled` are left as they are.
        """
        storage = self._storage
        if CLAIM not in self._engine.kinds:
            return
        for pod in pods:
            if pod.metadata.uid not in settled:
                self._make_ephemeral_claims(pod)
        for claim in list(storage.claims.values()):
            if claim.metadata.uid not in settled:
                self._give_default_class(claim)
        self._given_classes = {volume.class_name for volume in storage.volumes.values()}
        # A claim that names its volume goes first, so that no other takes it.
        for claim in sorted(storage.claims.values(), key=lambda claim: not claim.spec.volume_name):
            meta = claim.metadata
            if meta.deletion_timestamp or claim.status.phase == "Lost" or meta.uid in settled:
                continue
            if claim.spec.volume_name:
                self._bind_by_name(claim, may_assume=not self._given_classes)
            else:
                self._bind_unless_delayed(claim)

    def prepare_for(self, pods: Iterable[Pod]) -> None:
        """The same for pods that come later, and their claims alone."""
        if CLAIM not in self._engine.kinds:
            return
        for pod in pods:
            self._make_ephemeral_claims(pod)
            for key in (f"{pod.metadata.namespace}/{claim_name(pod, v)}" for v in pod.spec.volumes):
                if key in self._storage.claims and not self._storage.claims[key].spec.volume_name:
                    self._give_default_class(self._storage.claims[key])
                    self._bind_unless_delayed(self._storage.claims[key])

    def delete_ephemeral_claims(self, pod: Pod) -> None:
        for volume in pod.spec.volumes:
            key = f"{pod.metadata.namespace}/{claim_name(pod, volume)}"
            if volume.ephemeral and (claim := self._storage.claims.get(key)):
                self._engine.observe(CLAIM, claim, None)

    def carry_out(self, placement: Placement) -> None:
        for work in placement.pre_bind_writes:
            if isinstance(work, VolumeWork):
                for claim, destination in work.claims:
                    if isinstance(destination, PersistentVolume):
                        self._bind(claim, destination)
                    else:
                        self._provision_for_node(claim, destination)

    def _make_ephemeral_claims(self, pod: Pod) -> None:
        for volume in pod.spec.volumes:
            if volume.ephemeral and (template := volume.ephemeral.volume_claim_template):
                meta, name = pod.metadata, claim_name(pod, volume) or ""
                metadata = replace(
                    template.metadata,
                    name=name,
                    namespace=meta.namespace,
                    uid=f"{meta.uid}/{volume.name}",
                    owner_references=(OwnerReference("v1", "Pod", meta.name, meta.uid, True),),
                )
                claim = Claim(metadata, template.spec)
                if claim.key not in self._storage.claims:
                    self._put(CLAIM, claim)

    def _give_default_class(self, claim: Claim) -> None:
        if claim.spec.storage_class_name is not None or claim.class_name or claim.is_bound:
            return
        defaults = [
            each.metadata
            for _, each in sorted(self._storage.classes.items())
            if any(each.metadata.annotations.get(key) == "true" for key in _DEFAULT_CLASS)
        ]
        if defaults:
            name = max(defaults, key=lambda metadata: metadata.creation_timestamp).name
            self._put(CLAIM, replace(claim, spec=replace(claim.spec, storage_class_name=name)))

    def _bind_by_name(self, claim: Claim, *, may_assume: bool) -> None:
        volume = self._storage.volumes.get(claim.spec.volume_name)
        if volume is None:
            if may_assume:
                self._assume(claim)
        elif claim.is_bound:
            if volume.spec.claim_ref is None:
                self._bind(claim, volume)
        elif volume.is_meant_for(claim) or (volume.is_available and _suits(volume, claim)):
            self._bind(claim, volume)

    def _bind_unless_delayed(self, claim: Claim) -> None:
        storage = self._storage
        storage_class = storage.classes.get(claim.class_name)
        available = storage.available_by_class.get(claim.class_name)
        if volume := storage.prebound(claim):
            self._bind(claim, volume)
        elif storage_class and storage_class.waits_for_consumer:
            return
        elif available and len(slots := available.suiting(claim)):
            self._bind(claim, available.items[slots.item(0)])
        elif storage_class and storage_class.can_provision:
            self._provision(claim, storage_class.provisioner, storage_class.allowed_nodes)
        elif storage_class or claim.class_name in self._given_classes:
            return
        elif not storage.classes:
            self._assume(claim)
        elif claim.class_name:
            self._findings.note(
                "claims name storage classes that the input lacks", claim.class_name
            )

    def _assume(self, claim: Claim) -> None:
        self._findings.note(_ASSUMED, claim.key)
        self._provision(claim, "", None)

    def _provision_for_node(self, claim: Claim, node_name: str) -> None:
        cluster, storage_class = self._engine.cluster, self._storage.classes[claim.class_name]
        row = cluster.rows[node_name]
        node, pools = cluster.nodes[row], self._storage.pools(storage_class)
        assert node is not None
        pool = pools.roomiest(claim.size, row) if pools else None
        if pool:
            self._put(STORAGE_CAPACITY, _after_taking(pool, claim.size))
        keys = self._topology_keys(storage_class, node, pool)
        labels = {key: value for key, value in node.metadata.labels.items() if key in keys}
        nodes: NodeSelector | None = NodeSelector((NodeSelectorTerm(from_labels(labels)),))
        if not labels:
            this_node = NodeSelectorTerm((), (Requirement("metadata.name", "In", (node_name,)),))
            shared = not _SHARED_MODES.isdisjoint(claim.spec.access_modes)
            nodes = None if shared else NodeSelector((this_node,))
        self._provision(claim, storage_class.provisioner, nodes)

    def _topology_keys(
        self, storage_class: StorageClass, node: Node, pool: StorageCapacity | None
    ) -> set[str]:
        """The labels by which the input says that the driver's volumes are confined."""
        keys = {r.key for t in storage_class.allowed_topologies for r in t.match_label_expressions}
        if pool and pool.node_topology:
            keys.update(requirement.key for requirement in pool.node_topology.compile())
        if csi_node := self._engine.cluster.objects(CSI_NODE).get(node.key):
            for driver in csi_node.spec.drivers:
                if driver.name == driver_of(storage_class.provisioner):
                    keys.update(driver.topology_keys)
        return keys

    def _provision(self, claim: Claim, provisioner: str, nodes: NodeSelector | None) -> None:
        name = claim.spec.volume_name or f"pvc-{claim.key}"
        spec = PersistentVolumeSpec(
            csi=CsiSource(driver_of(provisioner), name) if provisioner else None,
            node_affinity=VolumeNodeAffinity(nodes),
        )
        self._bind(claim, PersistentVolume(ObjectMeta(name), spec))

    def _bind(self, claim: Claim, volume: PersistentVolume) -> None:
        meta, bound = claim.metadata, Phase("Bound")
        taken = replace(volume.spec, claim_ref=ClaimReference(meta.namespace, meta.name, meta.uid))
        self._put(PERSISTENT_VOLUME, replace(volume, spec=taken, status=bound))
        meta = replace(meta, annotations=meta.annotations | {BIND_COMPLETED: "yes"})
        self._put(CLAIM, Claim(meta, replace(claim.spec, volume_name=volume.key), bound))

    def _put(self, kind: Kind[Any], item: Any) -> None:
        self._engine.observe(kind, self._engine.cluster.objects(kind).get(item.key), item)


def _suits(volume: PersistentVolume, claim: Claim) -> bool:
    """For a claim that names the volume, whose selector is then not read."""
    return (
        volume.size >= claim.size
        and volume.class_name == claim.class_name
        and volume.spec.volume_mode == claim.spec.volume_mode
        and set(claim.spec.access_modes) <= set(volume.spec.access_modes)
    )


def _after_taking(pool: StorageCapacity, size: int) -> StorageCapacity:
    if pool.capacity is None:
        return pool
    left = max(byte_count(pool.capacity) - size, 0)
    largest = pool.maximum_volume_size
    limit = None if largest is None else min(byte_count(largest), left)
    return replace(pool, capacity=left, maximum_volume_size=limit)
