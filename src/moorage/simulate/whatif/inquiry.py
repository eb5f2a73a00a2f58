"""Puts the questions to one simulation, in their order."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from moorage.api.pod import Pod
from moorage.api.resource_quota import RESOURCE_QUOTA
from moorage.errors import UserError
from moorage.simulate.outcome import Outcome
from moorage.simulate.simulation import Simulation
from moorage.simulate.volcano.standing import standings
from moorage.simulate.whatif.answers import Added
from moorage.simulate.whatif.drain import choose_nodes, drain
from moorage.simulate.whatif.how_many import Probe
from moorage.simulate.whatif.measure import measure
from moorage.simulate.whatif.questions import Questions
from moorage.simulate.whatif.replay import Player
from moorage.simulate.whatif.tenants import Tenants
from moorage.simulate.whatif.timetable import read_timetable
from moorage.simulate.workloads.others import why_no_pods


def inquire(
    simulation: Simulation,
    questions: Questions,
    new_nodes: Sequence[str],
    is_queued: Callable[[Pod], bool],
    on_start: Callable[[], None],
) -> None:
    """Run the simulation, and leave the answers in its outcome."""
    scenario, outcome, answers = simulation.scenario, simulation.outcome, simulation.outcome.answers
    new = set(new_nodes)  # a selector for the old pool would match them too
    to_drain = choose_nodes(questions.drains, [n for n in outcome.nodes if n.key not in new])
    probe = Probe(questions.how_many, simulation, is_queued) if questions.how_many else None
    if questions.added and not scenario.added:
        fix = "give it Pods or workloads; other objects belong with the input"
        problem = why_no_pods(scenario.not_simulated)
        raise UserError(f"--add: {questions.added[0].source}: {problem}; {fix}")
    missing = [*scenario.not_simulated, *(probe.not_simulated if probe else ())]
    answers.not_simulated = list(dict.fromkeys(missing))
    player = _start(simulation, questions)
    on_start()
    if to_drain or scenario.added or not player:
        simulation.settle()
    simulation.remakes_pods = True
    if to_drain:
        answers.drain = drain(simulation, to_drain)
    if player:
        answers.replay = player.play()
    elif scenario.added:
        for pod in scenario.pods:
            if pod.key in scenario.added:
                simulation.arrive(pod)
        simulation.settle()
    _take_stock(simulation)
    if scenario.added:
        answers.added = _fate_of(scenario.added, outcome)
    if questions.more_nodes:
        counts = Counter(outcome.placements.values())
        answers.added_nodes = {name: counts[name] for name in new_nodes}
    if probe:
        answers.how_many = probe.count()


def take_measures(simulation: Simulation) -> None:
    outcome, cluster = simulation.outcome, simulation.engine.cluster
    answers = outcome.answers
    drained = set(answers.drain.nodes if answers.drain else ())
    outcome.measures = measure(
        outcome.history,
        outcome.nodes,
        [cluster.usable[cluster.rows[n.key]] and n.key not in drained for n in outcome.nodes],
        Tenants(simulation.scenario),
        seconds=answers.replay.seconds if answers.replay else None,
        evictions=len(outcome.evictions),
    )
    answers.metrics = outcome.measures.metrics


def _start(simulation: Simulation, questions: Questions) -> Player | None:
    scenario = simulation.scenario
    if not questions.replay:
        simulation.start(later=scenario.added)
        return None
    if scenario.objects.get(RESOURCE_QUOTA) and RESOURCE_QUOTA in simulation.engine.kinds:
        topic = "in a replay, ResourceQuotas count all of the input's pods at all times"
        for quota in scenario.objects[RESOURCE_QUOTA]:
            simulation.findings.note(topic, quota.key)
    table = read_timetable(scenario, simulation.findings, simulation.clock.start)
    player = Player(simulation, table, questions.until)
    simulation.start(later=table.arrivals)
    player.begin(held_back=scenario.added)
    return player


def _take_stock(simulation: Simulation) -> None:
    engine, outcome = simulation.engine, simulation.outcome
    outcome.unschedulable |= engine.gated()
    if outcome.answers.replay:  # it may end at any moment
        for entry in engine.queue.entries.values():
            outcome.unschedulable.setdefault(entry.pod.key, "it had not been tried yet")
    if engine.cycles is not None:
        outcome.standings = standings(engine.cycles)


def _fate_of(added: Iterable[str], outcome: Outcome) -> Added:
    keys = set(added)
    return Added(
        sorted(keys & outcome.placements.keys()),
        sorted(keys & outcome.unschedulable.keys()),
        sorted({each.pod for each in outcome.evictions if each.preemptor in keys}),
    )
