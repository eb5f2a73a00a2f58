"""`--remove-nodes` and `--drain`: which nodes they take, and what becomes of the pods."""

from collections.abc import Sequence

from moorage.api import selectors
from moorage.api.node import NODE, Node
from moorage.errors import UserError
from moorage.simulate.answers import Displacement, Drain, Move, Removal
from moorage.simulate.history import Stay
from moorage.simulate.lifecycle import belongs_to_its_node, node_of
from moorage.simulate.simulation import Simulation
from moorage.simulate.whatif.drain import cordon, evict_pods
from moorage.simulate.whatif.questions import NodeChoice, Questions, no_such_node


class NodeLoss:
    def __init__(self, questions: Questions, nodes: Sequence[Node]) -> None:
        self._is_drain_asked = bool(questions.drains)
        self._removed = _choose("--remove-nodes", questions.removals, nodes)
        drained = _choose("--drain", questions.drains, nodes)
        self._drained = {name: node for name, node in drained.items() if name not in self._removed}

    def __bool__(self) -> bool:
        return bool(self._removed or self._drained)

    def play(self, simulation: Simulation) -> None:
        """Nodes are cordoned first, so that no pod of a removed node has to move twice."""
        answers, stays = simulation.outcome.answers, simulation.stays
        cordon(simulation, list(self._drained.values()))
        before = [stay for stay in stays.values() if stay.node]
        if self._removed:
            self._remove(simulation)
        # Those that moved may have evicted others, on any node.
        by_removal = [stay for stay in before if stay.ended is not None]
        before = [stay for stay in stays.values() if stay.node]
        if self._is_drain_asked:
            blocked = evict_pods(simulation)
            own = (s for s in stays.values() if s.node in self._drained)
            staying = _nodes_of([stay for stay in own if belongs_to_its_node(stay.pod)])
            answers.drain = Drain(list(self._drained), staying=staying, blocked=blocked)
            _sort_out(simulation, [s for s in before if s.ended is not None], answers.drain)
        if self._removed:
            own = (s for s in by_removal if s.node in self._removed)
            gone = _nodes_of([stay for stay in own if belongs_to_its_node(stay.pod)])
            answers.removal = Removal(list(self._removed), gone_with_node=gone)
            _sort_out(simulation, [s for s in by_removal if s.pod.key not in gone], answers.removal)

    def _remove(self, simulation: Simulation) -> None:
        outcome, removed = simulation.outcome, self._removed
        simulation.removed.update(removed)
        for stay in list(simulation.stays.values()):
            if belongs_to_its_node(stay.pod) and (stay.node or node_of(stay.pod)) in removed:
                simulation.discard(stay)
            elif stay.node in removed:
                simulation.evict(stay)
        for node in removed.values():
            simulation.engine.observe(NODE, node, None)
        outcome.nodes = [node for node in outcome.nodes if node.key not in removed]
        simulation.settle()


def _choose(flag: str, choices: Sequence[NodeChoice], nodes: Sequence[Node]) -> dict[str, Node]:
    by_name = {node.key: node for node in nodes}
    chosen: dict[str, Node] = {}
    for choice in choices:
        if choice.selector is None:
            if choice.text not in by_name:
                raise no_such_node(flag, choice.text, list(by_name))
            chosen[choice.text] = by_name[choice.text]
        elif found := [n for n in nodes if selectors.matches(choice.selector, n.metadata.labels)]:
            chosen |= {node.key: node for node in found}
        else:
            raise UserError(f'{flag}: no node\'s labels match "{choice.text}"; check the selector')
    return chosen


def _nodes_of(stays: Sequence[Stay]) -> dict[str, str]:
    return dict(sorted((stay.pod.key, stay.node) for stay in stays))


def _sort_out(simulation: Simulation, ended: Sequence[Stay], answer: Displacement) -> None:
    outcome = simulation.outcome
    for stay in sorted(ended, key=lambda stay: stay.pod.key):
        key = stay.pod.key
        if stay.pod.metadata.deletion_timestamp:
            continue
        if key in outcome.gone:
            (answer.not_replaced if simulation.jobs.of(stay.pod) else answer.lost)[key] = stay.node
        elif key in outcome.placements:
            answer.moved[key] = Move(stay.node, outcome.placements[key])
        else:
            answer.no_longer_fit[key] = stay.node
