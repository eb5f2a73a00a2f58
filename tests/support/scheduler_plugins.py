"""What the oldest and the newest chart of scheduler-plugins install."""

from typing import NamedTuple

from tests.support.roles import READ

NAME = "scheduler-plugins-scheduler"

_ALL = f"{READ} create delete update patch"
_SCHEDULER_OF_BOTH = {
    "create patch update": "events events.events.k8s.io",
    "create": "pods/binding leases.coordination.k8s.io",
    f"{READ} delete": "pods",
    "patch update": "pods/status",
    f"{READ} patch update": "persistentvolumeclaims persistentvolumes",
    READ: "nodes services replicationcontrollers replicasets.apps statefulsets.apps "
    "poddisruptionbudgets.policy csinodes.storage.k8s.io storageclasses.storage.k8s.io",
}
_FORMER = "podgroups.scheduling.sigs.k8s.io elasticquotas.scheduling.sigs.k8s.io"
_PRESENT = " ".join(
    f"{plural}.scheduling.x-k8s.io{part}"
    for plural in ("podgroups", "elasticquotas")
    for part in ("", "/status")
)
_READ_SINCE = (
    "namespaces csidrivers.storage.k8s.io csistoragecapacities.storage.k8s.io "
    "volumeattachments.storage.k8s.io deviceclasses.resource.k8s.io resourceclaims.resource.k8s.io "
    "resourceslices.resource.k8s.io noderesourcetopologies.topology.node.k8s.io"
)
_GANG_POINTS = ("queueSort", "preFilter", "postFilter", "permit", "reserve", "postBind")
DEFAULT_PLUGINS = (
    "Coscheduling",
    "CapacityScheduling",
    "NodeResourceTopologyMatch",
    "NodeResourcesAllocatable",
)


class Chart(NamedTuple):
    role: dict  # the scheduler's
    file: dict


def _file(version, plugins, **gang_args):
    profile = {
        "schedulerName": NAME,
        "plugins": plugins,
        "pluginConfig": [{"name": "Coscheduling", "args": gang_args}],
    }
    return {
        "apiVersion": f"kubescheduler.config.k8s.io/{version}",
        "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaderElect": False},
        "profiles": [profile],
    }


def _former_plugins():
    plugins = {point: {"enabled": [{"name": "Coscheduling"}]} for point in _GANG_POINTS}
    plugins["queueSort"]["disabled"] = [{"name": "*"}]
    return plugins


_MULTI_POINT = {
    "enabled": [{"name": name} for name in DEFAULT_PLUGINS],
    "disabled": [{"name": "PrioritySort"}],
}
OLDEST = Chart(
    _SCHEDULER_OF_BOTH | {_ALL: _FORMER},
    _file(
        "v1beta1", _former_plugins(), permitWaitingTimeSeconds=10, deniedPGExpirationTimeSeconds=3
    ),
)
NEWEST = Chart(
    _SCHEDULER_OF_BOTH | {_ALL: _PRESENT, "list watch get": _READ_SINCE},
    _file("v1", {"multiPoint": _MULTI_POINT}, permitWaitingTimeSeconds=10),
)
