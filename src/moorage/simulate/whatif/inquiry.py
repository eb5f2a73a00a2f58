"""Puts the questions to one simulation, in their order."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from moorage.api.pod import Pod
from moorage.api.resource_quota import RESOURCE_QUOTA
from moorage.errors import UserError
from moorage.plugins.volcano.framework.cycles import cycles_of
from moorage.simulate.answers import Added, JobTimes
from moorage.simulate.measures.job_times import job_times
from moorage.simulate.measures.measure import measure
from moorage.simulate.outcome import Outcome
from moorage.simulate.simulation import Simulation
from moorage.simulate.tenants import Tenants
from moorage.simulate.volcano.standing import standings
from moorage.simulate.whatif.how_many import Probe
from moorage.simulate.whatif.node_loss import NodeLoss
from moorage.simulate.whatif.questions import Questions
from moorage.simulate.whatif.replay import Player
from moorage.simulate.whatif.submitting import Submitting
from moorage.simulate.whatif.timetable import Timetable
from moorage.simulate.workloads.others import why_no_pods


def inquire(
    simulation: Submitting,
    questions: Questions,
    table: Timetable | None,
    new_nodes: Sequence[str],
    is_queued: Callable[[Pod], bool],
    on_start: Callable[[], None],
) -> None:
    """Run the simulation, and leave the answers in its outcome. With a `table`, it is a replay."""
    scenario, outcome, answers = simulation.scenario, simulation.outcome, simulation.outcome.answers
    new = set(new_nodes)  # a selector for the old pool would match them too
    loss = NodeLoss(questions, [n for n in outcome.nodes if n.key not in new])
    probe = Probe(questions.how_many, simulation, is_queued) if questions.how_many else None
    if questions.added and not scenario.added:
        fix = "give it Pods or workloads; other objects belong with the input"
        problem = why_no_pods(scenario.not_simulated)
        raise UserError(f"--add: {questions.added[0].source}: {problem}; {fix}")
    missing = [*scenario.not_simulated, *(probe.not_simulated if probe else ())]
    answers.not_simulated = list(dict.fromkeys(missing))
    player = _start(simulation, table, questions.until)
    on_start()
    if loss or scenario.added or not player:
        simulation.settle()
    simulation.remakes_pods = True
    if loss:
        loss.play(simulation)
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
    names = [node.key for node in outcome.nodes]
    in_use = [cluster.usable[cluster.rows[n]] and n not in simulation.drained for n in names]
    replay = outcome.answers.replay
    _measure(outcome, in_use, simulation.tenants, replay.seconds if replay else None)


def measure_to_one_end(outcomes: Sequence[Outcome]) -> None:
    """If a replay leaves pods waiting that another serves, measure it to the longest's end."""
    lengths = [each.answers.replay.seconds for each in outcomes if each.answers.replay]
    if len(set(lengths)) < 2:
        return
    served = [{s.pod.key for s in each.history if s.is_served} for each in outcomes]
    by_any = set[str]().union(*served)
    for outcome, own, seconds in zip(outcomes, served, lengths, strict=True):
        if (measures := outcome.measures) and own != by_any and seconds < max(lengths):
            _measure(outcome, measures.in_use.tolist(), measures.tenancy, max(lengths))


def _measure(
    outcome: Outcome, in_use: Sequence[bool], tenants: Tenants, seconds: float | None
) -> None:
    history, evictions = outcome.history, len(outcome.evictions)
    jobs: Collection[JobTimes] = ()
    if (replay := outcome.answers.replay) and seconds is not None:
        jobs = (replay.jobs if seconds == replay.seconds else job_times(history, seconds)).values()
    measures = measure(
        history,
        outcome.nodes,
        in_use,
        tenants,
        seconds=seconds,
        evictions=evictions,
        absences=outcome.absences,
        jobs=jobs,
    )
    outcome.measures, outcome.answers.metrics = measures, measures.metrics


def _start(simulation: Submitting, table: Timetable | None, until: float | None) -> Player | None:
    scenario = simulation.scenario
    if table is None:
        simulation.start(later=scenario.added)
        return None
    if scenario.objects.get(RESOURCE_QUOTA) and RESOURCE_QUOTA in simulation.engine.kinds:
        topic = "in a replay, ResourceQuotas count all of the input's pods at all times"
        for quota in scenario.objects[RESOURCE_QUOTA]:
            simulation.findings.note(topic, quota.key)
    player = Player(simulation, table, until)
    simulation.start(later=table.arrivals)
    player.begin(held_back=scenario.added)
    return player


def _take_stock(simulation: Simulation) -> None:
    engine, outcome = simulation.engine, simulation.outcome
    outcome.unschedulable |= engine.view.gated()
    if outcome.answers.replay:  # it may end at any moment
        for pod in engine.view.pending_pods():
            outcome.unschedulable.setdefault(pod.key, "it had not been tried yet")
    simulation.report_pods_not_made()
    for key, node in simulation.tied.items():
        if key in outcome.unschedulable:
            outcome.unschedulable[key] = f"its nodeName is {node}; {outcome.unschedulable[key]}"
    outcome.answers.failed_jobs = simulation.jobs.failures()
    if (cycles := cycles_of(engine)) is not None:
        outcome.standings = standings(cycles)


def _fate_of(added: Iterable[str], outcome: Outcome) -> Added:
    keys = set(added)
    return Added(
        sorted(keys & outcome.placements.keys()),
        sorted(keys & outcome.unschedulable.keys()),
        sorted({each.pod for each in outcome.evictions if each.preemptor in keys}),
    )
