"""The plugins that each version of the file knows, their extension points and their defaults."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import get_args

from moorage.api.versions import Features
from moorage.compat.kube_scheduler.model import PluginEntry, Point
from moorage.compat.minimal import stages_of
from moorage.plugins.registry import PLUGINS

# These serve PodGroups' topology constraints, whose pods wait. A file may name them, to no effect.
GROUP_POINTS: tuple[Point, ...] = ("placementGenerate", "placementScore")
GROUP_PLUGINS = ("TopologyPlacementGenerator", "PodGroupPodsCount")

# A group gets its profile's postFilter plugins here, so this point has no list of its own.
GROUP_POST_FILTER: Point = "podGroupPostFilter"

POINTS: tuple[Point, ...] = tuple(
    point for point in get_args(Point)[1:] if point not in (*GROUP_POINTS, GROUP_POST_FILTER)
)

_FILTER = "preFilter filter"
_SCORE = "preScore score"

Defaults = dict[str, tuple[str, int]]  # in order, each with its points and its weight

_OLDEST: Defaults = {
    "SchedulingGates": ("preEnqueue", 0),
    "PrioritySort": ("queueSort", 0),
    "NodeUnschedulable": ("filter", 0),
    "NodeName": ("filter", 0),
    "TaintToleration": (f"filter {_SCORE}", 3),
    "NodeAffinity": (f"{_FILTER} {_SCORE}", 2),
    "NodePorts": (_FILTER, 0),
    "NodeResourcesFit": (f"{_FILTER} {_SCORE}", 1),
    "VolumeRestrictions": (_FILTER, 0),
    "NodeVolumeLimits": (_FILTER, 0),
    "VolumeBinding": (f"{_FILTER} {_SCORE} reserve preBind", 0),
    "VolumeZone": (_FILTER, 0),
    "PodTopologySpread": (f"{_FILTER} {_SCORE}", 2),
    "InterPodAffinity": (f"{_FILTER} {_SCORE}", 2),
    "DynamicResources": (f"preEnqueue {_FILTER} postFilter reserve preBind", 0),
    "DefaultPreemption": ("preEnqueue postFilter", 0),
    "NodeResourcesBalancedAllocation": (_SCORE, 1),
    "ImageLocality": ("score", 1),
    "DefaultBinder": ("bind", 0),
}
# By the gate or rule that brings each.
_LATER: dict[str, Defaults] = {
    "PrioritizedListScore": {"DynamicResources": (f"{_OLDEST['DynamicResources'][0]} score", 2)},
    "GenericWorkload": {"GangScheduling": ("preEnqueue permit", 0)},
    "NodeDeclaredFeatures": {"NodeDeclaredFeatures": (_FILTER, 0)},
    "InPlacePodVerticalScalingSchedulerPreemption": {
        "DeferredPodScheduling": (f"{_FILTER} permit", 0)
    },
}


def _built_in(holds: Callable[[str], bool]) -> Defaults:
    later = (each for rule, added in _LATER.items() if holds(rule) for each in added.items())
    return _OLDEST | dict(later)


# A file is read before the server's version is known. A plugin that it lacks then does nothing.
_EVERY = _built_in(lambda _: True)

# From scheduler-plugins, with the points that its samples enable them at.
_ADDED = {
    "Coscheduling": "queueSort preFilter postFilter reserve permit postBind",
    "CapacityScheduling": "preFilter postFilter reserve",
    "VolcanoJobs": "preFilter",  # this and the next are moorage's own
    "Reservations": "preFilter",
    "NodeResourceTopologyMatch": "filter score reserve postBind",
}
# Where one of them stands in for a default plugin, that plugin does the work here.
STAND_INS = {
    ("Coscheduling", "queueSort"): "PrioritySort",
    ("CapacityScheduling", "postFilter"): "DefaultPreemption",
}

IN_TREE_LIMITS = ("EBSLimits", "GCEPDLimits", "AzureDiskLimits", "CinderLimits")

# The scores that became NodeResourcesFit's strategies.
STRATEGIES = {
    "NodeResourcesLeastAllocated": "LeastAllocated",
    "NodeResourcesMostAllocated": "MostAllocated",
    "RequestedToCapacityRatio": "RequestedToCapacityRatio",
}

_UNTIL_V1BETA3 = {"SelectorSpread": _SCORE} | dict.fromkeys(IN_TREE_LIMITS, _FILTER)
_UNTIL_V1BETA1 = dict.fromkeys([*STRATEGIES, "NodePreferAvoidPods"], "score") | {
    "NodeLabel": "filter score",
    "ServiceAffinity": f"{_FILTER} score",
    "NodeResourceLimits": _SCORE,
}
REMOVED = _UNTIL_V1BETA3.keys() | _UNTIL_V1BETA1.keys()


@dataclass(frozen=True)
class Version:
    removed_since: Mapping[str, str]  # its plugins that v1 lacks, with their points
    defaults: Mapping[Point, tuple[PluginEntry, ...]]
    built_in: Defaults = field(default_factory=lambda: _EVERY)

    @property
    def points(self) -> dict[str, tuple[str, ...]]:
        """Where each plugin may be enabled. One of moorage's own goes where it has a stage."""
        own = {n: tuple(stages_of(n)) for n in PLUGINS if n not in REMOVED and n not in _EVERY}
        listed = {name: points for name, (points, _) in self.built_in.items()}
        listed |= {**self.removed_since, **_ADDED}
        of_groups: dict[str, tuple[str, ...]] = dict.fromkeys(GROUP_PLUGINS, ())
        return own | of_groups | {name: tuple(each.split()) for name, each in listed.items()}


def _before_multi_point(scores: Mapping[str, int]) -> dict[Point, tuple[PluginEntry, ...]]:
    """Gates and device claims came later, but a pod that has them can't be placed without."""
    defaults = {
        point: tuple(PluginEntry(name) for name in _EVERY if point in _EVERY[name][0].split())
        for point in POINTS
    }
    shared = {
        "NodeResourcesBalancedAllocation": 1,
        "DynamicResources": 2,
        "ImageLocality": 1,
        "InterPodAffinity": 1,
        "NodeAffinity": 1,
        "PodTopologySpread": 2,
        "TaintToleration": 1,
        "VolumeBinding": 1,
    }
    defaults["score"] = tuple(PluginEntry(*entry) for entry in {**shared, **scores}.items())
    return defaults


def _multi_point(plugins: Defaults) -> dict[Point, tuple[PluginEntry, ...]]:
    return {"multiPoint": tuple(PluginEntry(name, weight) for name, (_, weight) in plugins.items())}


def v1_of(features: Features) -> Version:
    """v1 as one release of kube-scheduler has it."""
    plugins = _built_in(features.on)
    return Version({}, _multi_point(plugins), plugins)


BY_NAME = {
    "v1": Version({}, _multi_point(_EVERY)),
    "v1beta3": Version(_UNTIL_V1BETA3, _multi_point(_EVERY)),
    "v1beta2": Version(_UNTIL_V1BETA3, _before_multi_point({"NodeResourcesFit": 1})),
    "v1beta1": Version(
        _UNTIL_V1BETA3 | _UNTIL_V1BETA1,
        _before_multi_point({"NodeResourcesLeastAllocated": 1, "NodePreferAvoidPods": 10000}),
    ),
}
