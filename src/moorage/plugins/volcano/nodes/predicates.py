"""Kubernetes' own filters, and a reserve of CPU and memory beside idle scarce resources."""

from collections.abc import Callable, Sequence
from typing import Annotated

from moorage.api.access import Kinds
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import Plugin
from moorage.plugins.devices.plugin import DynamicResourcesArgs
from moorage.plugins.inter_pod_affinity import InterPodAffinity
from moorage.plugins.node_affinity import NodeAffinity
from moorage.plugins.node_ports import NodePorts
from moorage.plugins.node_unschedulable import NodeUnschedulable
from moorage.plugins.score_curve import EMPTIER_IS_BETTER, CurvePoint
from moorage.plugins.taint_toleration import TaintToleration
from moorage.plugins.topology_spread import PodTopologySpread
from moorage.plugins.volcano.framework.arguments import TierArgs, Weight, argument, ignored, like
from moorage.plugins.volcano.framework.switches import Switches
from moorage.plugins.volcano.nodes.proportional import Ratios, WithReserves, reserves_of
from moorage.plugins.volumes.binding import VolumeBinding, VolumeBindingArgs
from moorage.plugins.volumes.limits import NodeVolumeLimits
from moorage.plugins.volumes.zone import VolumeZone

_SHAPE, _WEIGHT = "volumebinding.shape", "volumebinding.weight"


class PredicatesArgs(TierArgs, frozen=True):
    node_affinity: bool = argument("predicate.NodeAffinityEnable", True)
    taints: bool = argument("predicate.TaintTolerationEnable", True)
    ports: bool = argument("predicate.NodePortsEnable", True)
    pod_affinity: bool = argument("predicate.PodAffinityEnable", True)
    volume_limits: bool = argument("predicate.NodeVolumeLimitsEnable", True)
    volume_zone: bool = argument("predicate.VolumeZoneEnable", True)
    spread: bool = argument("predicate.PodTopologySpreadEnable", True)
    cache: bool = argument("predicate.CacheEnable", True)  # no effect: results are always shared
    volumes: bool = argument("predicate.VolumeBindingEnable", True)
    devices: bool = argument("predicate.DynamicResourceAllocationEnable", True)
    gpu_sharing: bool = argument("predicate.GPUSharingEnable", False)
    gpu_number: bool = argument("predicate.GPUNumberEnable", False)
    proportional: bool = argument("predicate.ProportionalEnable", False)
    resources: str = argument("predicate.resources", "")
    ratios: Ratios = argument("predicate.resources.*", {})
    bind_timeout: Weight = argument("volumebinding.bindTimeoutSeconds", 600)
    volume_weight: Weight = argument(_WEIGHT, 1)
    volume_shape: Annotated[tuple[CurvePoint, ...], like("[{utilization: 0, score: 10}]")] = (
        argument(_SHAPE, ())
    )
    device_timeout: Weight = argument("dynamicresources.filterTimeoutSeconds", 10)


# In the order that they run, each with whether it is on.
_FILTERS: dict[type[Plugin], Callable[[PredicatesArgs], bool]] = {
    NodeUnschedulable: lambda args: True,
    NodeAffinity: lambda args: args.node_affinity,
    TaintToleration: lambda args: args.taints,
    NodePorts: lambda args: args.ports,
    InterPodAffinity: lambda args: args.pod_affinity,
    NodeVolumeLimits: lambda args: args.volume_limits,
    VolumeZone: lambda args: args.volume_zone,
    PodTopologySpread: lambda args: args.spread,
}


class Predicates(WithReserves):
    Args = PredicatesArgs
    reads = tuple(dict.fromkeys(kind for plugin in _FILTERS for kind in plugin.reads))

    def __init__(self, args: PredicatesArgs, switches: Switches, cluster: Cluster) -> None:
        super().__init__(args, switches, cluster)
        self._filters = [p(p.Args(), cluster) for p, is_on in _FILTERS.items() if is_on(args)]
        if not (args.volumes and args.devices):
            name = "DynamicResourceAllocation" if args.volumes else "VolumeBinding"
            raise ValueError(
                f"predicate.{name}Enable: moorage never binds a pod where its claims "
                "cannot follow; remove the argument"
            )
        for name, is_on in (("GPUSharing", args.gpu_sharing), ("GPUNumber", args.gpu_number)):
            if is_on:
                fix = f"since Volcano 1.9 it is deviceshare.{name}Enable, of the plugin deviceshare"
                self.warnings.append(ignored(f"predicate.{name}Enable", fix))
        self.volumes = VolumeBinding(_volume_args(args), cluster)
        self._volume_weight = args.volume_weight if args.given & {_SHAPE, _WEIGHT} else 0
        self.device_args = DynamicResourcesArgs(f"{args.device_timeout}s")
        self.reserves = reserves_of(args.ratios)
        if args.proportional and self.reserves:
            self._filters.append(self)

    def filters(self) -> Sequence[Plugin]:
        return self._filters

    def rests_on(self, pod: PodInfo) -> Kinds:
        return ()  # `reads` is on behalf of its `filters`, which answer this themselves

    def scorers(self) -> Sequence[tuple[Plugin, int]]:
        return ((self.volumes, self._volume_weight),) if self._volume_weight else ()


def _volume_args(args: PredicatesArgs) -> VolumeBindingArgs:
    try:
        return VolumeBindingArgs(args.bind_timeout, args.volume_shape or EMPTIER_IS_BETTER)
    except ValueError as error:
        raise ValueError(f"volumebinding.{error}") from None
