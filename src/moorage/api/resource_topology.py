"""What a topology exporter reports about a node's NUMA zones."""

from moorage.api.meta import Kind, Model, Object
from moorage.api.numatopology import SINGLE_NUMA_NODE
from moorage.api.quantity import Quantity

_POLICIES = ("none", "best-effort", "restricted", SINGLE_NUMA_NODE)
_USUAL_MOST_ZONES, _HIGHEST_MOST_ZONES = 8, 1024


class Attribute(Model, frozen=True):
    name: str = ""
    value: str = ""


class ZoneResource(Model, frozen=True):
    name: str = ""
    allocatable: Quantity = 0
    available: Quantity = 0  # what no container has to itself


class ZoneCost(Model, frozen=True):
    name: str = ""
    value: int = 0


class Zone(Model, frozen=True):
    name: str = ""
    type: str = ""
    costs: tuple[ZoneCost, ...] = ()
    resources: tuple[ZoneResource, ...] = ()


class NodeResourceTopology(Object, frozen=True):
    topology_policies: tuple[str, ...] = ()  # the former way to say what `attributes` do
    attributes: tuple[Attribute, ...] = ()
    zones: tuple[Zone, ...] = ()

    @property
    def is_single_zone(self) -> bool:
        """Whether the kubelet refuses what it cannot serve from one zone."""
        if policies := [p for p in self._values("topologyManagerPolicy") if p in _POLICIES]:
            return policies[-1] == SINGLE_NUMA_NODE
        return self._former_policy in ("SingleNUMANodePodLevel", "SingleNUMANodeContainerLevel")

    @property
    def aligns_pods(self) -> bool:
        """Whether the kubelet aligns each pod as a whole, and not each container."""
        if scopes := [s for s in self._values("topologyManagerScope") if s in ("pod", "container")]:
            return scopes[-1] == "pod"
        return self._former_policy.endswith("PodLevel")

    @property
    def most_zones(self) -> int:
        """That the kubelet is set to cope with."""
        texts = self._values("topologyManagerMaxNUMANodes")
        numbers = [int(text) for text in texts if text.isdecimal() and len(text) < 19]
        usable = [_USUAL_MOST_ZONES, *(number for number in numbers if number > 1)]
        return min(usable[-1], _HIGHEST_MOST_ZONES)

    @property
    def _former_policy(self) -> str:
        return self.topology_policies[0] if self.topology_policies else ""

    def _values(self, name: str) -> list[str]:
        return [each.value for each in self.attributes if each.name == name]


# Newest first. Before v0.25, the CRD of scheduler-plugins has only the second.
RESOURCE_TOPOLOGIES = tuple(
    Kind(
        f"topology.node.k8s.io/{version}",
        "NodeResourceTopology",
        "noderesourcetopologies",
        NodeResourceTopology,
        namespaced=False,
        optional=True,
    )
    for version in ("v1alpha2", "v1alpha1")
)
