"""Kubernetes' own filters, and a reserve of CPU and memory beside idle scarce resources."""

from collections.abc import Sequence

from moorage.api.access import Kinds
from moorage.engine.cluster import Cluster
from moorage.engine.jobs.arguments import Arguments
from moorage.engine.plugin import Plugin
from moorage.engine.shape import PodInfo
from moorage.plugins.inter_pod_affinity import InterPodAffinity
from moorage.plugins.node_affinity import NodeAffinity
from moorage.plugins.node_ports import NodePorts
from moorage.plugins.node_unschedulable import NodeUnschedulable
from moorage.plugins.taint_toleration import TaintToleration
from moorage.plugins.topology_spread import PodTopologySpread
from moorage.plugins.volcano.proportional import WithReserves, reserves_of
from moorage.plugins.volumes.limits import NodeVolumeLimits
from moorage.plugins.volumes.zone import VolumeZone

# In the order that they run, by the middle of the argument that turns each off.
_FILTERS: dict[str, type[Plugin]] = {
    "NodeAffinity": NodeAffinity,
    "TaintToleration": TaintToleration,
    "NodePorts": NodePorts,
    "PodAffinity": InterPodAffinity,
    "NodeVolumeLimits": NodeVolumeLimits,
    "VolumeZone": VolumeZone,
    "PodTopologySpread": PodTopologySpread,
}
# Results are always shared, and volumes and device claims always honoured.
_ALWAYS = ("Cache", "VolumeBinding", "DynamicResourceAllocation")


class Predicates(WithReserves):
    reads = tuple(dict.fromkeys(kind for plugin in _FILTERS.values() for kind in plugin.reads))

    def __init__(self, args: Arguments, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        on = [p for name, p in _FILTERS.items() if _is_enabled(args, name, default=True)]
        on.insert(0, NodeUnschedulable)
        self._filters = [plugin(plugin.Args(), cluster) for plugin in on]
        for name in _ALWAYS:
            _is_enabled(args, name, default=True)
        self.reserves = reserves_of(
            args.names("predicate.resources"),
            lambda key: args.number(f"predicate.resources.{key}", 1),
        )
        if _is_enabled(args, "Proportional", default=False) and self.reserves:
            self._filters.append(self)

    def filters(self) -> Sequence[Plugin]:
        return self._filters

    def rests_on(self, pod: PodInfo) -> Kinds:
        return ()  # it reads only for its `filters`, and each speaks for itself


def _is_enabled(args: Arguments, name: str, *, default: bool) -> bool:
    return args.flag(f"predicate.{name}Enable", default=default)
