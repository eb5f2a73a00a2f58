"""DaemonSets."""

import copy

import msgspec

from moorage.api.node import NODE, Node
from moorage.api.pod import PodSpec
from moorage.api.selectors import (
    NodeSelectorTerm,
    SelectorError,
    matches,
)
from moorage.simulate.admission import NODE_FAILURE_TAINTS
from moorage.simulate.lifecycle import NAME_FIELD, node_of, pinned
from moorage.simulate.manifests import Body, Manifest
from moorage.simulate.names import short_hash
from moorage.simulate.workloads.ownership import owned_pods
from moorage.simulate.workloads.stateful_set import REVISION_HASH
from moorage.simulate.world import PodMaker, World

_TOLERATED_CONDITIONS = ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")


def expand_daemon_set(world: World, daemon_set: Manifest) -> None:
    template = copy.deepcopy(daemon_set.spec["template"])
    _add_tolerations(template["spec"])
    # The controller picks nodes by the template as written, before admission adds to it.
    rules = ("nodeName", "nodeSelector", "affinity", "tolerations")
    wants = msgspec.convert({k: v for k, v in template["spec"].items() if k in rules}, PodSpec)
    served = {node_of(pod) for pod in owned_pods(world, daemon_set)}
    nodes = [
        name
        for name, node in world.objects[NODE].items()
        if name not in served and _should_run_on(wants, node)
    ]
    if not nodes or not world.has_room_for(len(nodes), daemon_set):
        return
    maker = PodMaker(world, daemon_set, template=template)
    labels = maker.labels | {REVISION_HASH: short_hash(template), "pod-template-generation": "1"}
    spec = maker.spec(labels)
    names = world.free_names(daemon_set.namespace, f"{daemon_set.name}-")
    for node in nodes:
        maker.make(next(names), labels, pinned(spec, node))


def _add_tolerations(spec: Body) -> None:
    conditions = [*_TOLERATED_CONDITIONS, *(["network-unavailable"] * spec.get("hostNetwork", 0))]
    taints = [(key, "NoExecute") for key in NODE_FAILURE_TAINTS]
    taints += [(f"node.kubernetes.io/{condition}", "NoSchedule") for condition in conditions]
    tolerations = spec.setdefault("tolerations", [])
    for key, effect in taints:
        toleration = {"key": key, "operator": "Exists", "effect": effect}
        if toleration not in tolerations:
            tolerations.append(toleration)


def _should_run_on(spec: PodSpec, node: Node) -> bool:
    required = spec.affinity.node_affinity.required
    return (
        spec.node_name in ("", node.metadata.name)
        and spec.node_selector.items() <= node.metadata.labels.items()
        and (required is None or any(_selects(term, node) for term in required.node_selector_terms))
        and all(
            any(toleration.tolerates(taint) for toleration in spec.tolerations)
            for taint in node.spec.taints
            if taint.effect != "PreferNoSchedule"
        )
    )


def _selects(term: NodeSelectorTerm, node: Node) -> bool:
    try:
        term.check()
    except SelectorError:
        return False
    return (
        bool(term.match_expressions or term.match_fields)
        and matches(term.match_expressions, node.metadata.labels)
        and matches(term.match_fields, {NAME_FIELD: node.metadata.name})
    )
