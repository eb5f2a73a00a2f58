"""Kubernetes' own filters, and a reserve of CPU and memory beside idle scarce resources."""

from collections.abc import Sequence

from moorage.api.requests import CPU, MEMORY
from moorage.engine.arrays import Mask
from moorage.engine.changes import Changes
from moorage.engine.cluster import Cluster
from moorage.engine.jobs.arguments import Arguments
from moorage.engine.jobs.plugin import JobPlugin
from moorage.engine.plugin import Plugin, Refusal
from moorage.engine.shape import PodInfo
from moorage.plugins.inter_pod_affinity import InterPodAffinity
from moorage.plugins.node_affinity import NodeAffinity
from moorage.plugins.node_ports import NodePorts
from moorage.plugins.node_unschedulable import NodeUnschedulable
from moorage.plugins.taint_toleration import TaintToleration
from moorage.plugins.topology_spread import PodTopologySpread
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
_UNITS = {CPU: 1000, MEMORY: 10**9}


class Predicates(JobPlugin):
    reads = tuple(dict.fromkeys(kind for plugin in _FILTERS.values() for kind in plugin.reads))

    def __init__(self, args: Arguments, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        on = [p for name, p in _FILTERS.items() if _is_enabled(args, name, default=True)]
        on.insert(0, NodeUnschedulable)
        self._filters = [plugin(plugin.Args(), cluster) for plugin in on]
        for name in _ALWAYS:
            _is_enabled(args, name, default=True)
        # For each idle unit of a scarce resource, the amounts that must stay idle beside it.
        self._reserves = {
            scarce: {name: _ratio(args, scarce, name) * unit for name, unit in _UNITS.items()}
            for scarce in args.names("predicate.resources")
        }
        if _is_enabled(args, "Proportional", default=False) and self._reserves:
            self._filters.append(self)

    def filters(self) -> Sequence[Plugin]:
        return self._filters

    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[Refusal]:
        requests, columns = pod.shape.requests, self.cluster.resources
        if not requests.keys().isdisjoint(self._reserves):
            return ()
        return [
            Refusal(
                columns[scarce].offered
                & (columns[scarce].free > 0)
                & (
                    columns[name].left_after(requests[name], slice(None)) < columns[scarce].free * n
                ),
                f"node(s) must keep {name} for their idle {scarce}",
            )
            for scarce, reserve in self._reserves.items()
            for name, n in reserve.items()
            if name in requests
        ]

    def may_relent(self, pod: PodInfo, changes: Changes) -> bool:
        return changes.shapes is None or bool(changes.shapes)  # a pod that comes can help too


def _is_enabled(args: Arguments, name: str, *, default: bool) -> bool:
    return args.flag(f"predicate.{name}Enable", default=default)


def _ratio(args: Arguments, scarce: str, resource: str) -> float:
    ratio = args.number(f"predicate.resources.{scarce}.{resource}", 1)
    return 1 if ratio < 0 else ratio
