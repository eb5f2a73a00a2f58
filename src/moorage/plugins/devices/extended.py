"""Extended resources that a DeviceClass serves, and the claim that a pod's requests become."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from moorage.api.devices import (
    CLASS_RESOURCE_PREFIX,
    DEVICE_CLASS,
    EXTENDED_CLAIM_ANNOTATION,
    ClaimSpec,
    DeviceClaim,
    DeviceClass,
    DeviceRequest,
    ExactRequest,
    ResourceClaim,
)
from moorage.api.meta import Kind, ObjectMeta, OwnerReference
from moorage.api.pod import Container, RequestMapping
from moorage.api.quantity import value
from moorage.engine.cache.arrays import Mask
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.shape import PodInfo, Shape


class ExtendedClaim(NamedTuple):
    claim: ResourceClaim  # still to be created. Its name is the prefix for a real one
    mappings: tuple[RequestMapping, ...]


class ServedResources(Index):
    """A node that has none of such a resource is judged by its devices instead."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.classes: dict[str, DeviceClass] = {}  # by the resource that each serves

    def count_object(self, kind: Kind[Any], item: Any, sign: int) -> None:
        if kind is not DEVICE_CLASS:
            return
        classes = sorted(self.cluster.objects(kind).values(), key=lambda each: each.key)
        classes.sort(key=lambda each: each.metadata.creation_timestamp, reverse=True)
        self.classes = {}
        for each in classes:
            if each.spec.extended_resource_name:
                self.classes.setdefault(each.spec.extended_resource_name, each)
        # A server that sends the field has the gate on, whatever moorage was told.
        if self.classes or self.cluster.features.on("DRAExtendedResource"):
            self.classes |= {CLASS_RESOURCE_PREFIX + each.key: each for each in classes}
        self.cluster.resources.leave_to_devices(self.classes)

    def asked_by(self, shape: Shape) -> list[str]:
        if not self.classes:
            return []
        return [name for name in shape.requests if name in self.classes]

    def on(self, shape: Shape, row: int) -> list[str]:
        """Those of the pod's resources that devices must serve on one node."""
        resources = self.cluster.resources
        return [name for name in self.asked_by(shape) if not resources[name].offered[row]]

    def groups(self, shape: Shape, nodes: Mask) -> Iterator[tuple[Mask, list[str]]]:
        """Splits the nodes into sets on which devices must serve the same resources."""
        names, left = self.asked_by(shape), nodes
        if not names:
            yield nodes, []
        while names and left.any():
            self.cluster.time_limit.check()
            row, alike = int(left.argmax()), left.copy()
            for name in names:
                offered = self.cluster.resources[name].offered
                alike &= offered == offered[row]
            yield alike, self.on(shape, row)
            left = left & ~alike

    def claim_for(self, pod: PodInfo, names: list[str]) -> ExtendedClaim | None:
        borrowing = self.cluster.features.on("InitContainersBorrowDevices")
        requests, mappings = [], []
        for name in sorted(names):
            counts, users = _requests(pod.shape, name, borrowing=borrowing)
            requests += [
                DeviceRequest(request, ExactRequest("", self.classes[name].key, count=count))
                for request, count in counts.items()
            ]
            mappings += users
        if not requests:
            return None
        meta = pod.pod.metadata
        metadata = ObjectMeta(
            f"{meta.name}-extended-resources-",
            meta.namespace,
            f"{pod.uid}/extended-resources",
            annotations={EXTENDED_CLAIM_ANNOTATION: "true"},
            owner_references=(OwnerReference("v1", "Pod", meta.name, pod.uid, controller=True),),
        )
        spec = ClaimSpec(DeviceClaim(tuple(sorted(requests, key=lambda each: each.name))))
        return ExtendedClaim(ResourceClaim(metadata, spec), tuple(mappings))


def extended_owner(claim: ResourceClaim) -> str | None:
    """The UID of the pod whose extended resources a claim was made for."""
    if claim.metadata.annotations.get(EXTENDED_CLAIM_ANNOTATION) != "true":
        return None
    owner = claim.metadata.controller
    return owner.uid if owner else None


class _Ask(NamedTuple):
    position: int
    container: Container
    request: str
    amount: int


def _requests(
    shape: Shape, resource: str, *, borrowing: bool
) -> tuple[Mapping[str, int], list[RequestMapping]]:
    """The count of each request for one resource, and which containers use which."""
    lasting: list[_Ask] = []
    passing: list[_Ask] = []
    for position, container in enumerate(shape.spec.init_containers + shape.spec.containers):
        asked = container.resources.requests if container.resources else {}
        if (amount := value(asked.get(resource, 0))) > 0:
            request = f"container-{position}-request-{sorted(asked).index(resource)}"
            ends = position < len(shape.spec.init_containers) and not container.is_sidecar
            ask = _Ask(position, container, request, amount)
            (passing if ends and borrowing else lasting).append(ask)
    counts = {ask.request: ask.amount for ask in lasting}
    users = [(ask, ask.request) for ask in lasting]
    lacking: dict[str, int] = {}
    for ask in passing:
        missing = ask.amount
        for lender in lasting:
            if missing > 0 and lender.position > ask.position:
                users.append((ask, lender.request))
                missing -= lender.amount
        if missing > 0:
            users.append((ask, ask.request))
            lacking[ask.request] = missing
    # Init containers run one at a time, so the largest of their own requests serves them all.
    largest = max(lacking, key=lacking.__getitem__, default="")
    if largest:
        counts[largest] = lacking[largest]
    return counts, [
        RequestMapping(ask.container.name, resource, largest if request in lacking else request)
        for ask, request in users
    ]
