"""Every built-in plugin of a tier, by the name that confs use."""

import pkgutil
from functools import cache

from moorage.engine.jobs.plugin import JobPlugin

_HOMES = {
    "priority": "priority:Priority",
    "gang": "gang:Gang",
    "conformance": "conformance:Conformance",
    "drf": "drf:Drf",
    "pdb": "pdb:Pdb",
    "proportion": "proportion:Proportion",
    "capacity": "capacity:Capacity",
    "overcommit": "overcommit:Overcommit",
    "predicates": "predicates:Predicates",
    "nodeorder": "nodeorder:NodeOrder",
    "numa-aware": "numa.plugin:NumaAware",
    "deviceshare": "deviceshare.plugin:DeviceShare",
    "sla": "sla:Sla",
    "cdp": "cdp:Cdp",
    "resourcequota": "resourcequota:ResourceQuotas",
    "binpack": "binpack:Binpack",
    "resource-strategy-fit": "resource_strategy_fit:ResourceStrategyFit",
    "gpu-fragmentation": "gpu_fragmentation.plugin:GpuFragmentationInTier",
    "nodegroup": "nodegroup:NodeGroup",
    "task-topology": "task_topology.plugin:TaskTopology",
    "tdm": "tdm.plugin:Tdm",
    "network-topology-aware": "network.plugin:NetworkTopologyAware",
    "usage": "usage:Usage",
    "rescheduling": "rescheduling:Rescheduling",
    "extender": "extender:Extender",
}


@cache
def job_plugins() -> dict[str, type[JobPlugin]]:
    """Imported on first use, since most processes have no tiers."""
    return {name: pkgutil.resolve_name(f"{__package__}.{home}") for name, home in _HOMES.items()}
