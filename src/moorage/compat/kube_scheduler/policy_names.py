"""The predicates, priorities and providers of Policy files, and the plugins that do their work."""

from typing import Any

from moorage.compat.kube_scheduler.plugin_args import strategy_args
from moorage.compat.kube_scheduler.policy_model import Policy, Predicate, Priority
from moorage.compat.minimal import without_defaults
from moorage.plugins.score_curve import EMPTIER_IS_BETTER

# No Policy could turn these off. Some came later, but can't be overlooked.
ALWAYS = (
    "SchedulingGates",
    "PrioritySort",
    "NodeUnschedulable",
    "TaintToleration",
    "DynamicResources",
    "DefaultPreemption",
    "NodeDeclaredFeatures",
    "DeferredPodScheduling",
)

PREDICATES: dict[str, tuple[str, ...]] = {
    "GeneralPredicates": ("NodeResourcesFit", "NodeName", "NodePorts", "NodeAffinity"),
    "PodFitsResources": ("NodeResourcesFit",),
    "HostName": ("NodeName",),
    "PodFitsHostPorts": ("NodePorts",),
    "PodFitsPorts": ("NodePorts",),
    "MatchNodeSelector": ("NodeAffinity",),
    "MatchInterPodAffinity": ("InterPodAffinity",),
    "EvenPodsSpread": ("PodTopologySpread",),
    "NoDiskConflict": ("VolumeRestrictions",),
    "NoVolumeZoneConflict": ("VolumeZone",),
    "CheckVolumeBinding": ("VolumeBinding",),
    "NoVolumeNodeConflict": ("VolumeBinding",),
    "MaxCSIVolumeCountPred": ("NodeVolumeLimits",),
    # These disks are now attached by CSI drivers, which report each node's limit.
    "MaxEBSVolumeCount": ("NodeVolumeLimits",),
    "MaxGCEPDVolumeCount": ("NodeVolumeLimits",),
    "MaxAzureDiskVolumeCount": ("NodeVolumeLimits",),
    "MaxCinderVolumeCount": ("NodeVolumeLimits",),
    "CheckNodeUnschedulable": ("NodeUnschedulable",),
    "PodToleratesNodeTaints": ("TaintToleration",),
    "PodToleratesNodeNoExecuteTaints": ("TaintToleration",),
    # Node conditions now arrive as taints.
    "CheckNodeCondition": ("NodeUnschedulable", "TaintToleration"),
    "CheckNodeMemoryPressure": ("TaintToleration",),
    "CheckNodeDiskPressure": ("TaintToleration",),
    "CheckNodePIDPressure": ("TaintToleration",),
}
PREDICATES_WITH_ARGUMENT = {
    "CheckNodeLabelPresence": "labelsPresence",
    "CheckServiceAffinity": "serviceAffinity",
}

SELECTOR_SPREAD = ("SelectorSpreadPriority", "ServiceSpreadingPriority")
EVEN_SPREAD = "EvenPodsSpreadPriority"
RATIO = "RequestedToCapacityRatioPriority"

PRIORITIES: dict[str, str | None] = {
    "LeastRequestedPriority": "NodeResourcesFit",
    "MostRequestedPriority": "NodeResourcesFit",
    RATIO: "NodeResourcesFit",
    "BalancedResourceAllocation": "NodeResourcesBalancedAllocation",
    **dict.fromkeys((*SELECTOR_SPREAD, EVEN_SPREAD), "PodTopologySpread"),
    "NodeAffinityPriority": "NodeAffinity",
    "TaintTolerationPriority": "TaintToleration",
    "InterPodAffinityPriority": "InterPodAffinity",
    "ImageLocalityPriority": "ImageLocality",
    "NodePreferAvoidPodsPriority": "NodePreferAvoidPods",
    "ResourceLimitsPriority": "NodeResourceLimits",
    "EqualPriority": None,
}

STRATEGY_ARGS: dict[str, dict[str, Any]] = {
    "LeastRequestedPriority": strategy_args("LeastAllocated", {}),
    "MostRequestedPriority": strategy_args("MostAllocated", {}),
    RATIO: strategy_args(
        "RequestedToCapacityRatio", {"shape": without_defaults(EMPTIER_IS_BETTER)}
    ),
}

_DEFAULT_PREDICATES = (
    "GeneralPredicates",
    "MatchInterPodAffinity",
    "EvenPodsSpread",
    "NoDiskConflict",
    "NoVolumeZoneConflict",
    "CheckVolumeBinding",
    "MaxCSIVolumeCountPred",
)
_DEFAULT_PRIORITIES = {
    "BalancedResourceAllocation": 1,
    "SelectorSpreadPriority": 1,
    EVEN_SPREAD: 2,
    "NodeAffinityPriority": 1,
    "TaintTolerationPriority": 1,
    "InterPodAffinityPriority": 1,
    "ImageLocalityPriority": 1,
    "NodePreferAvoidPodsPriority": 10000,
}


def _provider(resource_priority: str) -> Policy:
    priorities = {resource_priority: 1} | _DEFAULT_PRIORITIES
    return Policy(
        predicates=tuple(map(Predicate, _DEFAULT_PREDICATES)),
        priorities=tuple(Priority(name, weight) for name, weight in priorities.items()),
    )


DEFAULT_PROVIDER = "DefaultProvider"
PROVIDERS = {
    DEFAULT_PROVIDER: _provider("LeastRequestedPriority"),
    "ClusterAutoscalerProvider": _provider("MostRequestedPriority"),
}
