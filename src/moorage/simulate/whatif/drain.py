"""Cordons nodes and evicts their pods, as `kubectl drain --force --ignore-daemonsets` does."""

from collections import defaultdict, deque
from collections.abc import Sequence

from msgspec.structs import replace

from moorage.api.node import NODE, Node
from moorage.plugins.drained import Drained
from moorage.plugins.node_unschedulable import CORDON
from moorage.simulate.answers import Blocked
from moorage.simulate.budgets import Budget, is_exempt
from moorage.simulate.history import Stay
from moorage.simulate.lifecycle import belongs_to_its_node
from moorage.simulate.simulation import Simulation


def cordon(simulation: Simulation, nodes: Sequence[Node]) -> None:
    engine = simulation.engine
    for node in nodes:
        taints = tuple(dict.fromkeys((*node.spec.taints, CORDON)))
        cordoned = replace(node, spec=replace(node.spec, unschedulable=True, taints=taints))
        engine.observe(NODE, node, cordoned)
        simulation.drained.add(node.key)
    for profile in engine.profiles.values() if nodes else ():
        profile.filters = [Drained(nodes, engine.cluster, belongs_to_its_node), *profile.filters]


def evict_pods(simulation: Simulation) -> dict[str, Blocked]:
    """Evict from the cordoned nodes what the budgets allow, again and again. Returns the rest."""
    for key in sorted(simulation.budgets.idle):
        simulation.findings.note("PodDisruptionBudgets select no pod", key)
    lines: dict[Budget, deque[Stay]] = defaultdict(deque)
    left: list[Stay] = []
    for stay in [s for s in simulation.stays.values() if s.node in simulation.drained]:
        if belongs_to_its_node(stay.pod):
            continue
        budgets = [] if is_exempt(stay.pod) else simulation.budgets.over(stay.pod)
        if not budgets:
            simulation.evict(stay)
        elif len(budgets) > 1:
            left.append(stay)
        elif stay in budgets[0].healthy:
            lines[budgets[0]].append(stay)
        else:  # ahead of the healthy, so that none may go while the first in line may not
            lines[budgets[0]].appendleft(stay)
    _evict_allowed(simulation, lines)
    simulation.settle()
    while _evict_allowed(simulation, lines):
        simulation.settle()
    left += (stay for line in lines.values() for stay in line)
    left.sort(key=lambda stay: stay.pod.key)
    return {stay.pod.key: _blocked(simulation, stay) for stay in left if stay.ended is None}


def _evict_allowed(simulation: Simulation, lines: dict[Budget, deque[Stay]]) -> bool:
    any_went = False
    for budget, line in list(lines.items()):
        while line and (line[0].ended is not None or not budget.objection(line[0])):
            if (stay := line.popleft()).ended is None:
                simulation.evict(stay)
                any_went = True
        if not line:
            del lines[budget]
    return any_went


def _blocked(simulation: Simulation, stay: Stay) -> Blocked:
    budgets = simulation.budgets.over(stay.pod)
    names = sorted(budget.item.key for budget in budgets)
    if len(budgets) == 1:
        message = f"PodDisruptionBudget {names[0]} {budgets[0].objection(stay)}"
    else:
        message = f"no pod under several PodDisruptionBudgets can be evicted: {', '.join(names)}"
    return Blocked(stay.node, names, message)
