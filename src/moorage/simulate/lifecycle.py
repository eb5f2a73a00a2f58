"""What a pod looks like at each step of its life, and whether anything makes it again."""

from functools import lru_cache

from msgspec.structs import replace

from moorage.api import workloads
from moorage.api.meta import format_time
from moorage.api.node import NODE
from moorage.api.pod import Pod, PodCondition, PodSpec, PodStatus
from moorage.api.selectors import NodeSelector, NodeSelectorTerm, Requirement
from moorage.simulate.kinds import DAEMON_SET

NAME_FIELD = "metadata.name"

_MIRROR = "kubernetes.io/config.mirror"
_NEW = PodStatus()


def is_static(pod: Pod) -> bool:
    owner = pod.metadata.controller
    return _MIRROR in pod.metadata.annotations or (owner is not None and owner.kind == NODE.name)


def belongs_to_its_node(pod: Pod) -> bool:
    owner = pod.metadata.controller
    return is_static(pod) or (owner is not None and owner.kind == DAEMON_SET.name)


def is_made_again(pod: Pod) -> bool:
    meta = pod.metadata
    return workloads.is_made_again(meta) and not meta.deletion_timestamp and not is_static(pod)


def unplaced(pod: Pod) -> Pod:
    spec = replace(pod.spec, node_name="") if pod.spec.node_name else pod.spec
    status = PodStatus(resource_claim_statuses=pod.status.resource_claim_statuses)
    return replace(pod, spec=spec, status=status)


def pinned(spec: PodSpec, node_name: str) -> PodSpec:
    term = NodeSelectorTerm(match_fields=(Requirement(NAME_FIELD, "In", (node_name,)),))
    node_affinity = replace(spec.affinity.node_affinity, required=NodeSelector((term,)))
    return replace(spec, affinity=replace(spec.affinity, node_affinity=node_affinity))


def node_of(pod: Pod) -> str:
    """The one that it is on or is pinned to."""
    required = pod.spec.affinity.node_affinity.required or NodeSelector()
    pinned_to = (
        field.values[0]
        for term in required.node_selector_terms
        for field in term.match_fields
        if field.operator == "In"
    )
    return pod.spec.node_name or next(pinned_to, "")


def running(pod: Pod, since: float) -> Pod:
    return replace(pod, status=_running(pod.status, since) if pod.status != _NEW else _fresh(since))


def _running(status: PodStatus, since: float) -> PodStatus:
    time = format_time(since)
    scheduled = PodCondition("PodScheduled", "True", last_transition_time=time)
    conditions = (scheduled, *(c for c in status.conditions if c.type != scheduled.type))
    return replace(status, phase="Running", start_time=time, conditions=conditions)


@lru_cache(maxsize=1)
def _fresh(since: float) -> PodStatus:
    """New pods that start at one moment share it."""
    return _running(_NEW, since)


def with_condition(pod: Pod, condition: PodCondition) -> Pod:
    others = (each for each in pod.status.conditions if each.type != condition.type)
    return replace(pod, status=replace(pod.status, conditions=(*others, condition)))


def succeeded(pod: Pod) -> Pod:
    return replace(pod, status=replace(pod.status, phase="Succeeded"))
