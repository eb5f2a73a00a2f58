"""Kubernetes' own filters, and a reserve of CPU and memory beside idle scarce resources."""

from collections.abc import Sequence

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
from moorage.plugins.volcano.framework.arguments import Arguments
from moorage.plugins.volcano.nodes.proportional import WithReserves, reserves_of
from moorage.plugins.volumes.binding import VolumeBinding, VolumeBindingArgs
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
_CLAIM_CHECKS = ("VolumeBinding", "DynamicResourceAllocation")
_MOVED = ("GPUSharing", "GPUNumber")
_SHAPE, _WEIGHT = "volumebinding.shape", "volumebinding.weight"


class Predicates(WithReserves):
    reads = tuple(dict.fromkeys(kind for plugin in _FILTERS.values() for kind in plugin.reads))

    def __init__(self, args: Arguments, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        on = [p for name, p in _FILTERS.items() if _is_enabled(args, name, default=True)]
        on.insert(0, NodeUnschedulable)
        self._filters = [plugin(plugin.Args(), cluster) for plugin in on]
        _is_enabled(args, "Cache", default=True)  # results are always shared
        for name in _CLAIM_CHECKS:
            if not _is_enabled(args, name, default=True):
                raise ValueError(
                    f"predicate.{name}Enable: moorage never binds a pod where its claims "
                    "cannot follow; remove the argument"
                )
        for name in _MOVED:
            if _is_enabled(args, name, default=False):
                fix = f"since Volcano 1.9 it is deviceshare.{name}Enable, of the plugin deviceshare"
                args.ignore(f"predicate.{name}Enable", fix)
        self.volumes = VolumeBinding(_volume_args(args), cluster)
        scores = args.get(_SHAPE) is not None or args.get(_WEIGHT) is not None
        self._volume_weight = args.weight(_WEIGHT, 1) * scores
        timeout = args.weight("dynamicresources.filterTimeoutSeconds", 10)
        self.device_args = DynamicResourcesArgs(f"{timeout}s")
        self.reserves = reserves_of(
            args.names("predicate.resources"),
            lambda key: args.number(f"predicate.resources.{key}", 1),
        )
        if _is_enabled(args, "Proportional", default=False) and self.reserves:
            self._filters.append(self)

    def filters(self) -> Sequence[Plugin]:
        return self._filters

    def rests_on(self, pod: PodInfo) -> Kinds:
        return ()  # `reads` is on behalf of its `filters`, which answer this themselves

    def scorers(self) -> Sequence[tuple[Plugin, int]]:
        return ((self.volumes, self._volume_weight),) if self._volume_weight else ()


def _is_enabled(args: Arguments, name: str, *, default: bool) -> bool:
    return args.flag(f"predicate.{name}Enable", default=default)


def _volume_args(args: Arguments) -> VolumeBindingArgs:
    timeout = args.weight("volumebinding.bindTimeoutSeconds", 600)
    shape = args.structured(_SHAPE, tuple[CurvePoint, ...], "[{utilization: 0, score: 10}]")
    try:
        return VolumeBindingArgs(timeout, shape or EMPTIER_IS_BETTER)
    except ValueError as error:
        raise ValueError(f"volumebinding.{error}") from None
