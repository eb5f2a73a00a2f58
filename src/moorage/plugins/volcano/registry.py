"""Every built-in plugin of a tier, by the name that confs use."""

import pkgutil
from functools import cache

from moorage.plugins.volcano.framework.hooks import JobPlugin

_HOMES = {
    "priority": "ordering.priority:Priority",
    "gang": "ordering.gang:Gang",
    "conformance": "eviction.conformance:Conformance",
    "drf": "ordering.drf:Drf",
    "pdb": "eviction.pdb:Pdb",
    "proportion": "shares.proportion:Proportion",
    "capacity": "shares.capacity:Capacity",
    "overcommit": "shares.overcommit:Overcommit",
    "predicates": "nodes.predicates:Predicates",
    "nodeorder": "nodes.nodeorder:NodeOrder",
    "numa-aware": "devices.numa.plugin:NumaAware",
    "deviceshare": "devices.deviceshare.plugin:DeviceShare",
    "sla": "ordering.sla:Sla",
    "cdp": "eviction.cdp:Cdp",
    "resourcequota": "shares.resourcequota:ResourceQuotas",
    "binpack": "nodes.binpack:Binpack",
    "resource-strategy-fit": "nodes.resource_strategy_fit:ResourceStrategyFit",
    "gpu-fragmentation": "devices.gpu_fragmentation:GpuFragmentationInTier",
    "nodegroup": "nodes.nodegroup:NodeGroup",
    "task-topology": "nodes.task_topology.plugin:TaskTopology",
    "tdm": "nodes.tdm.plugin:Tdm",
    "network-topology-aware": "nodes.network.plugin:NetworkTopologyAware",
    "usage": "nodes.usage:Usage",
    "rescheduling": "eviction.rescheduling:Rescheduling",
    "extender": "extender:Extender",
}


@cache
def job_plugins() -> dict[str, type[JobPlugin]]:
    """Imported on first use, since most processes have no tiers."""
    return {name: pkgutil.resolve_name(f"{__package__}.{home}") for name, home in _HOMES.items()}
