"""Which answers cannot be trusted while some kinds are not being followed."""

from collections.abc import Collection
from typing import Any

from moorage.api.disruption import DISRUPTION_BUDGET
from moorage.api.meta import Kind
from moorage.api.node import NAMESPACE
from moorage.api.selectors import LabelSelector
from moorage.engine.cluster import Cluster
from moorage.engine.shape import PodInfo, Shape
from moorage.plugins.devices.plugin import DynamicResources
from moorage.plugins.siblings import SIBLING_KINDS
from moorage.plugins.volumes.binding import VolumeBinding
from moorage.plugins.volumes.limits import NodeVolumeLimits

_STORAGE = frozenset([*VolumeBinding.reads, *NodeVolumeLimits.reads])
_DEVICES = frozenset(DynamicResources.reads)
# Under the default rules, the kinds of a pod's siblings bear only on scores.
_UNDERSTOOD = frozenset([*_STORAGE, *_DEVICES, *SIBLING_KINDS, NAMESPACE, DISRUPTION_BUDGET])


class Unseen:
    """Good only until the cluster next changes."""

    def __init__(self, kinds: Collection[Kind[Any]], cluster: Cluster) -> None:
        self.budgets = DISRUPTION_BUDGET in kinds
        self._storage = not _STORAGE.isdisjoint(kinds)
        self._devices = not _DEVICES.isdisjoint(kinds)
        self._namespaces = NAMESPACE in kinds
        # A placed pod's anti-affinity bears on any pod that comes.
        placed = (pod.shape for pods in cluster.pods for pod in pods.values())
        self._everything = not _UNDERSTOOD.issuperset(kinds) or (
            self._namespaces and any(shape.derived(_selects_namespaces) for shape in placed)
        )

    def bears_on(self, pod: PodInfo) -> bool:
        """Whether there is no telling where it fits."""
        spec = pod.shape.spec
        return (
            self._everything
            or (self._storage and any(volume.affects_placement for volume in spec.volumes))
            or (self._devices and bool(spec.resource_claims))
            or (self._namespaces and pod.shape.derived(_selects_namespaces))
        )


def _selects_namespaces(shape: Shape) -> bool:
    affinity = shape.spec.affinity
    terms = (*affinity.pod_affinity.required, *affinity.pod_anti_affinity.required)
    return any(term.namespace_selector not in (None, LabelSelector()) for term in terms)
