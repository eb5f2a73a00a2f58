"""Nodes and namespaces."""

from typing import Self

import msgspec

from moorage.api.meta import Kind, Model, Object, share_fields
from moorage.api.quantity import ResourceList

HOSTNAME_LABEL = "kubernetes.io/hostname"
ZONE_LABEL = "topology.kubernetes.io/zone"
_UNREACHABLE = "node.kubernetes.io/unreachable"


class Taint(Model, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""


class PreemptionPolicy(Model, frozen=True):
    disable_resize_preemption: tuple[str, ...] = ()  # who asks for that


class NodeSpec(Model, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()
    pod_preemption_policy: PreemptionPolicy = PreemptionPolicy()


class NodeImage(Model, frozen=True):
    names: tuple[str, ...] = ()
    size_bytes: int = 0


class NodeCondition(Model, frozen=True):
    type: str = ""
    status: str = ""


class NodeStatus(Model, frozen=True):
    allocatable: ResourceList = {}
    capacity: ResourceList = {}
    conditions: tuple[NodeCondition, ...] = ()
    images: tuple[NodeImage, ...] = ()
    declared_features: tuple[str, ...] = ()


class Node(Object, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = msgspec.field(default_factory=NodeStatus)

    @property
    def is_not_ready(self) -> bool:
        """A node that reports nothing counts as ready."""
        return any(c.type == "Ready" and c.status != "True" for c in self.status.conditions)

    @property
    def is_down(self) -> bool:
        """Whether its kubelet may be in no state to end the pods that are deleted."""
        return self.is_not_ready or any(taint.key == _UNREACHABLE for taint in self.spec.taints)

    def share_with(self, relative: Self) -> None:
        super().share_with(relative)
        parts = ("allocatable", "capacity", "conditions", "images", "declared_features")
        share_fields(self.status, relative.status, parts)


class Namespace(Object, frozen=True):
    pass


NODE = Kind("v1", "Node", "nodes", Node, namespaced=False)
NAMESPACE = Kind("v1", "Namespace", "namespaces", Namespace, namespaced=False)
