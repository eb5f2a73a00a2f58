"""Changes to a pod or a node that might get it past a filter. Each is only a guess until tried."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from msgspec.structs import replace

from moorage.api.affinity import PodAffinity, Toleration
from moorage.api.node import Node, Taint
from moorage.api.pod import Container, Pod, Resources
from moorage.api.quantity import format_amount, nanos, scheduling_units
from moorage.api.requests import CPU, PODS
from moorage.engine import PodInfo
from moorage.engine.engine import Engine
from moorage.explain.model import Change
from moorage.plugins.inter_pod_affinity import InterPodAffinity
from moorage.plugins.node_affinity import NodeAffinity
from moorage.plugins.node_ports import NodePorts
from moorage.plugins.node_resources_fit import NodeResourcesFit
from moorage.plugins.node_unschedulable import CORDON, NodeUnschedulable
from moorage.plugins.taint_toleration import TaintToleration
from moorage.plugins.topology_spread import PodTopologySpread

_NODE_CONDITION = "node.kubernetes.io/"  # such a taint marks a fault, so tolerating it is no fix


@dataclass(frozen=True)
class Edit:
    change: Change
    pod: Callable[[Pod], Pod] | None = None
    node: Callable[[Node], Node] | None = None
    frees: int = 0  # of the resource in `change.key`
    target: int = 0  # or the pod's new request for that


def edited(engine: Engine, pod: PodInfo, edits: Sequence[Edit]) -> PodInfo:
    changed = pod.pod
    for edit in edits:
        changed = edit.pod(changed) if edit.pod else changed
    return pod if changed is pod.pod else engine.view.stand_in(changed)


@contextmanager
def supposing(engine: Engine, row: int, edits: Sequence[Edit]) -> Iterator[None]:
    """Make the edits to a node for a while. If one frees room, no pod may be placed meanwhile."""
    node = real = engine.cluster.nodes[row]
    assert node is not None
    for edit in edits:
        node = edit.node(node) if edit.node else node
    with engine.trial() as trial:
        if node is not real:
            trial.replace_node(node)
        for edit in edits:
            if edit.frees:
                trial.free(row, edit.change.key, edit.frees)
        yield


def is_editable(plugin: object) -> bool:
    return type(plugin) in _GUESSES


def guess(engine: Engine, pod: PodInfo, row: int, plugin: object) -> list[Edit]:
    """The next thing to try against a plugin that refuses this node."""
    node = engine.cluster.nodes[row]
    assert node is not None
    return _GUESSES[type(plugin)](engine, pod, node) if is_editable(plugin) else []


def smaller(resource: str, request: int, target: int) -> Edit:
    less, left = (format_amount(resource, n) for n in (request - target, target))
    description = f"with {less} less {'CPU' if resource == CPU else resource} ({left} in all)"
    change = Change("request", description, resource, left)
    return Edit(change, lambda pod: _cut(pod, resource, target), target=target)


def grain(resource: str) -> int:
    """The step in which a person would write the amount."""
    return 2**20 if resource in ("memory", "ephemeral-storage") else 1


def _resources(engine: Engine, info: PodInfo, node: Node) -> list[Edit]:
    cluster, edits = engine.cluster, []
    row = cluster.rows[node.metadata.name]
    # Room that is freed there goes to the job that has reserved it.
    against = (each for each in engine.view.nominations_against(info) if each.precedence.window)
    is_reserved = any(e.node == node.metadata.name and e.owner.uid != info.uid for e in against)
    for resource, request, free_by_row in engine.view.room_for(info):
        free = free_by_row.item(row)
        if free >= request:
            continue
        if (target := free - free % grain(resource)) > 0:
            edits.append(smaller(resource, request, target))
        elif is_reserved:
            return []
        elif request <= cluster.resources[resource].allocatable.item(row) and free > -(2**61):
            amount = format_amount(resource, request - free)
            what = "pod(s) have left it" if resource == PODS else f"more {resource} is free there"
            change = Change("free", f"once {amount} {what}", resource, amount)
            edits.append(Edit(change, frees=request - free))
        else:
            return []
    return edits


def _cut(pod: Pod, resource: str, target: int) -> Pod:
    """Take from the largest containers first."""
    spec = pod.spec

    def asked(resources: Resources | None) -> int:
        return (
            scheduling_units(resource, nanos(resources.requests.get(resource, 0)))
            if resources
            else 0
        )

    def capped(resources: Resources | None, most: int) -> Resources | None:
        if resources is None or asked(resources) <= most:
            return resources
        lower, limits = {resource: format_amount(resource, max(most, 0))}, resources.limits
        is_tied = limits and limits.get(resource) == resources.requests[resource]
        return Resources(
            resources.requests | lower, limits | lower if limits and is_tied else limits
        )

    room = target - asked(Resources(spec.overhead or {}))
    sidecars = [each for each in spec.init_containers if each.is_sidecar]
    room_for_others = room - sum(asked(each.resources) for each in sidecars)
    containers = list(spec.containers)
    excess = sum(asked(each.resources) for each in containers) - room_for_others
    for index in sorted(range(len(containers)), key=lambda i: -asked(containers[i].resources)):
        old = containers[index].resources
        new = capped(old, asked(old) - max(excess, 0))
        containers[index] = replace(containers[index], resources=new)
        excess -= asked(old) - asked(new)
    first = tuple(
        each
        if each.is_sidecar
        else replace(each, resources=capped(each.resources, room_for_others))
        for each in spec.init_containers
    )
    whole = capped(spec.resources, room)
    return _with(pod, containers=tuple(containers), init_containers=first, resources=whole)


def _taints(engine: Engine, info: PodInfo, node: Node) -> list[Edit]:
    tolerations = info.shape.spec.tolerations
    barring = [
        taint
        for taint in node.spec.taints
        if taint.effect != "PreferNoSchedule" and not any(t.tolerates(taint) for t in tolerations)
    ]
    return (
        []
        if any(t.key.startswith(_NODE_CONDITION) for t in barring)
        else list(map(_tolerate, barring))
    )


def _tolerate(taint: Taint) -> Edit:
    toleration = Toleration(taint.key, "Equal", taint.value, taint.effect)
    written = f"{taint.key}{'=' if taint.value else ''}{taint.value}:{taint.effect}"
    change = Change("toleration", f"with a toleration for {written}", taint.key, taint.value)
    return Edit(change, lambda pod: _with(pod, tolerations=(*pod.spec.tolerations, toleration)))


def _cordon(engine: Engine, info: PodInfo, node: Node) -> list[Edit]:
    def uncordon(node: Node) -> Node:
        taints = tuple(taint for taint in node.spec.taints if taint.key != CORDON.key)
        return replace(node, spec=replace(node.spec, unschedulable=False, taints=taints))

    return [Edit(Change("uncordon", "once it is uncordoned"), node=uncordon)]


def _selection(engine: Engine, info: PodInfo, node: Node) -> list[Edit]:
    spec, labels = info.shape.spec, node.metadata.labels
    if unmet := [
        (key, value) for key, value in spec.node_selector.items() if labels.get(key) != value
    ]:
        return [_unselect(*pair) if pair[0] in labels else _label(*pair) for pair in unmet]
    required = spec.affinity.node_affinity.required
    if required is None or any(term.match_fields for term in required.node_selector_terms):
        return []  # a pod that names its node, as a DaemonSet's does, is of no use elsewhere
    loose = replace(spec.affinity.node_affinity, required=None)
    change = Change("nodeAffinity", "without its required node affinity")
    return [Edit(change, lambda pod: _with_affinity(pod, node_affinity=loose))]


def _label(key: str, value: str) -> Edit:
    def label(node: Node) -> Node:
        labels = node.metadata.labels | {key: value}
        return replace(node, metadata=replace(node.metadata, labels=labels))

    return Edit(Change("label", f"once it has the label {key}={value}", key, value), node=label)


def _unselect(key: str, value: str) -> Edit:
    def unselect(pod: Pod) -> Pod:
        return _with(
            pod, node_selector={k: v for k, v in pod.spec.node_selector.items() if k != key}
        )

    change = Change("nodeSelector", f"without the nodeSelector {key}={value}", key, value)
    return Edit(change, unselect)


def _pod_affinity(engine: Engine, info: PodInfo, node: Node) -> list[Edit]:
    affinity = info.shape.spec.affinity
    if affinity.pod_affinity.required:
        change = Change("podAffinity", "without its required pod affinity")
        return [Edit(change, lambda pod: _with_affinity(pod, pod_affinity=PodAffinity()))]
    if affinity.pod_anti_affinity.required:
        change = Change("podAntiAffinity", "without its required pod anti-affinity")
        return [Edit(change, lambda pod: _with_affinity(pod, pod_anti_affinity=PodAffinity()))]
    return []


def _spread(engine: Engine, info: PodInfo, node: Node) -> list[Edit]:
    constraints = info.shape.spec.topology_spread_constraints
    key = next((c.topology_key for c in constraints if c.when_unsatisfiable == "DoNotSchedule"), "")

    def soften(pod: Pod) -> Pod:
        softened = (
            replace(each, when_unsatisfiable="ScheduleAnyway") if each.topology_key == key else each
            for each in pod.spec.topology_spread_constraints
        )
        return _with(pod, topology_spread_constraints=tuple(softened))

    change = Change("spread", f"with ScheduleAnyway for its spread over {key}", key)
    return [Edit(change, soften)] if key else []


def _ports(engine: Engine, info: PodInfo, node: Node) -> list[Edit]:
    def closed(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(replace(each, ports=()) for each in containers)

    def close(pod: Pod) -> Pod:
        spec = pod.spec
        return _with(
            pod, containers=closed(spec.containers), init_containers=closed(spec.init_containers)
        )

    return [Edit(Change("hostPort", "without its host ports"), close)]


def _with(pod: Pod, **fields: object) -> Pod:
    return replace(pod, spec=replace(pod.spec, **fields))


def _with_affinity(pod: Pod, **fields: object) -> Pod:
    return _with(pod, affinity=replace(pod.spec.affinity, **fields))


_GUESSES: dict[type, Callable[[Engine, PodInfo, Node], list[Edit]]] = {
    InterPodAffinity: _pod_affinity,
    NodeAffinity: _selection,
    NodePorts: _ports,
    NodeResourcesFit: _resources,
    NodeUnschedulable: _cordon,
    PodTopologySpread: _spread,
    TaintToleration: _taints,
}
