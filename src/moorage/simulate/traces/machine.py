"""The cluster that a history's header describes, for when the input has no Nodes."""

from collections.abc import Sequence

from moorage.api.node import NODE
from moorage.errors import UserError
from moorage.simulate.defaults import KUBELET_MAX_PODS
from moorage.simulate.manifests import Manifest
from moorage.simulate.traces.model import Trace
from moorage.simulate.world import MOST_NEW_NODES


def nodes_for(traces: Sequence[Trace], given: Sequence[Manifest]) -> list[Manifest]:
    if not traces or any(each.kind is NODE for each in given):
        return []
    trace = max(traces, key=lambda each: each.machine[1] if each.machine else 0)
    count, cpus = trace.machine or (0, 0)
    if count > MOST_NEW_NODES:
        problem = f"its {count:,} nodes pass the limit of {MOST_NEW_NODES:,}"
        raise UserError(f"{trace.source}: {problem}; give MaxNodes, or name a file of Nodes too")
    sizes = (cpus // count + (number < cpus % count) for number in range(count))
    return [_node(f"node-{number}", size, trace.source) for number, size in enumerate(sizes, 1)]


def _node(name: str, cpus: int, place: str) -> Manifest:
    """It has room for a pod on each CPU."""
    capacity = {"cpu": cpus, "pods": max(cpus, KUBELET_MAX_PODS)}
    return Manifest(NODE, {"metadata": {"name": name}, "status": {"capacity": capacity}}, place)
