"""The engine driven on a virtual clock, with every binding confirmed at once."""

import dataclasses
import gc
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from moorage.api.disruption import DISRUPTION_BUDGET
from moorage.api.pod import Pod
from moorage.api.volcano import QUEUE_ANNOTATION
from moorage.compat.any_config import load_any_config
from moorage.config.engine import build_engine
from moorage.config.load import with_node_selector, with_version
from moorage.config.model import Configuration
from moorage.config.plugins import with_every_plugin
from moorage.engine.engine import Engine
from moorage.errors import UserError
from moorage.files.documents import Document, read_documents
from moorage.files.text import printable
from moorage.files.wording import duration
from moorage.plugins.preemption.budgets import Budgets
from moorage.plugins.queues.ledger import QueueLedger
from moorage.plugins.queues.mismatches import mismatches
from moorage.plugins.queues.settings import QueueSettings
from moorage.plugins.volcano.framework.cycles import cycles_of
from moorage.plugins.volcano.framework.handle import Handle
from moorage.plugins.volcano.framework.job import Task
from moorage.simulate.answers import JobTimes
from moorage.simulate.clock import VirtualClock
from moorage.simulate.devices import with_device_counts
from moorage.simulate.findings import Findings
from moorage.simulate.kinds import CRON_JOB
from moorage.simulate.load import Scenario, load_scenario
from moorage.simulate.outcome import Outcome
from moorage.simulate.progress import Progress
from moorage.simulate.recordings.opening import open_recordings
from moorage.simulate.shoots import place_shoots
from moorage.simulate.snapshots import features_for, leave_others_pods
from moorage.simulate.tenants import Tenants
from moorage.simulate.traces.files import is_trace, read_traces
from moorage.simulate.traces.model import Trace
from moorage.simulate.volcano.detection import with_volcano_if_needed
from moorage.simulate.volcano.timeline import starting_time
from moorage.simulate.whatif.comparison import Run
from moorage.simulate.whatif.hiding import without_times
from moorage.simulate.whatif.how_many_nodes import fewest_nodes, with_nodes
from moorage.simulate.whatif.inquiry import inquire, measure_to_one_end, take_measures
from moorage.simulate.whatif.new_nodes import NewNodes
from moorage.simulate.whatif.questions import Questions
from moorage.simulate.whatif.submitting import Submitting
from moorage.simulate.whatif.timetable import period_of, read_timetable

_NO_QUESTIONS = Questions()

# Nearly all that a simulation makes lasts until its end, and the rest is seldom in a cycle.
_ALLOCATIONS_PER_COLLECTION = 1_000_000


@contextmanager
def rare_collections() -> Iterator[None]:
    """Keep the garbage collector from going over a large simulation again and again."""
    before = gc.get_threshold()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*before)


class Study(NamedTuple):
    runs: list[Run]  # one for each configuration
    seed: int | None
    notes: list[str]  # on the input


@rare_collections()
def simulate_files(
    paths: Sequence[Path],
    configs: Sequence[Path],
    node_selector: str | None,
    seed: int | None,
    plugins_dir: Path | None = None,
    *,
    version: str | None = None,
    questions: Questions = _NO_QUESTIONS,
    measured: bool = False,
) -> Study:
    files: Sequence[Path | None] = configs or [None]
    configurations = [
        with_node_selector(load_any_config(file, plugins_dir=plugins_dir), node_selector)
        for file in files
    ]
    configurations = [with_version(c, version, "--kubernetes-version") for c in configurations]
    findings, progress = Findings(), Progress(sys.stderr)
    histories = [path for path in paths if is_trace(path)]
    if histories and not questions.replay:
        raise UserError(f"{histories[0]}: is a history of jobs; add --replay")
    read = read_documents((p for p in paths if not is_trace(p)), findings.error)
    documents = open_recordings(read, findings, replay=questions.replay)
    traces = read_traces(histories, findings) if histories else []
    if not configs:
        everything = [*documents, *questions.added, *questions.how_many]
        detected = with_volcano_if_needed(configurations[0], everything, findings)
        configurations = [with_every_plugin(detected, plugins_dir)]
    is_comparison = len(configs) > 1
    if (is_comparison or questions.how_many_nodes) and seed is None:
        seed = random.randrange(1_000_000)
    teams = next(filter(None, (each.scheduler.queues for each in configurations)), ())
    runs = []
    try:
        for file, configuration in zip(files, configurations, strict=True):
            progress.title = name = printable(str(file or ""))
            asked, needed = questions, None
            if questions.how_many_nodes:
                assert seed is not None
                findings.raise_errors()
                trial = partial(_try, documents, configuration, traces, progress, name)
                needed = fewest_nodes(trial, questions, seed, traces)
                asked, progress.title = with_nodes(questions, needed.count or 0), name
            outcome = simulate(
                documents,
                configuration,
                findings,
                seed=seed,
                questions=asked,
                traces=traces,
                measured=measured or is_comparison or bool(questions),
                teams=teams,
                progress=progress,
            )
            outcome.answers.how_many_nodes = needed
            runs.append(Run(name, outcome))
    finally:
        progress.clear()
    measure_to_one_end([run.outcome for run in runs])
    return Study(runs, seed, findings.notes)


def _try(
    documents: Iterable[Document],
    configuration: Configuration,
    traces: Sequence[Trace],
    progress: Progress,
    name: str,
    questions: Questions,
    seed: int,
) -> Outcome:
    """One run of a search for nodes. Its notes would be of a cluster that nobody is shown."""
    gc.collect()  # the last run's engine
    progress.title = f"{name} with {questions.more_nodes[-1].count:,} more nodes".strip()
    return simulate(
        documents,
        configuration,
        Findings(),
        seed=seed,
        questions=replace(questions, how_many=()),
        traces=traces,
        measured=questions.max_wait is not None,
        progress=progress,
    )


def replay_jobs(
    paths: Sequence[Path], config: Path | None = None, seed: int | None = 0
) -> dict[str, JobTimes]:
    """Each job's times under `simulate --replay`, in order of arrival."""
    configs, questions = [config] if config else [], Questions(replay=True)
    [run] = simulate_files(paths, configs, None, seed, questions=questions).runs
    assert run.outcome.answers.replay is not None
    return run.outcome.answers.replay.jobs


def simulate(
    documents: Iterable[Document],
    configuration: Configuration,
    findings: Findings,
    *,
    seed: int | None = None,
    prepare: Callable[[Engine], None] = lambda _: None,
    on_start: Callable[[Engine], None] = lambda _: None,
    questions: Questions = _NO_QUESTIONS,
    traces: Sequence[Trace] = (),
    measured: bool = False,
    teams: Sequence[QueueSettings] = (),
    progress: Progress | None = None,
) -> Outcome:
    """`prepare` is called before the engine is shown the input, and `on_start` just after.

    `teams` are the queues to report by, if not the configuration's own.
    """
    clock, documents = VirtualClock(), list(documents)
    everything = [*documents, *questions.added, *questions.how_many]
    features = features_for(everything, configuration, findings)
    engine = build_engine(
        configuration.scheduler,
        clock=clock,
        features=features,
        seed=seed,
        adopt_all=True,
        now=clock.unix_time,
    )
    is_queued, new_nodes = partial(_is_queued, engine), NewNodes(questions.more_nodes, findings)
    volcano = configuration.scheduler.volcano
    load = partial(
        load_scenario,
        documents,
        engine.kinds,
        findings,
        is_queued,
        features=features,
        added=questions.added,
        more=new_nodes.manifests,
        traces=traces,
        volcano_name=volcano.scheduler_names[0] if volcano else "",
        has_queues=bool(configuration.scheduler.queues),
    )
    scenario = _with_firings(load, findings, questions.until) if questions.replay else load()
    saved = scenario.pods, scenario.settled, scenario.playback
    leave_others_pods(engine, configuration.scheduler, *saved, findings)
    engine.cluster.index(Budgets).are_known = repr(DISRUPTION_BUDGET) not in scenario.forbidden
    clock.start = _start_of(scenario)
    if scenario.queue_usage and configuration.scheduler.queues:
        engine.cluster.index(QueueLedger).restore(scenario.queue_usage)
    engine.cluster.shared(Handle).on_notice = partial(findings.note, "the scheduler warns")
    if not any(scenario.objects.values()) and not scenario.pods and not scenario.garden:
        found = "".join(f" ({note})" for note in findings.notes)
        raise UserError(f"the input holds no Nodes, Pods or workloads{found}; check the files")
    cycles = cycles_of(engine)
    in_tiers = cycles.tiers.plugins if cycles is not None else ()
    extenders = [*configuration.scheduler.extenders, *(p for p in in_tiers if p.name == "extender")]
    if extenders:
        findings.note("extenders are not called in a simulation", f"{len(extenders)} configured")
    prepare(engine)
    table = read_timetable(scenario, findings, clock.start) if questions.replay else None
    scenario = without_times(scenario, table) if table else scenario
    tenants = Tenants(scenario, teams or configuration.scheduler.queues)
    simulation = Submitting(engine, scenario, clock, findings, progress or Progress(), tenants)
    inquire(simulation, questions, table, new_nodes.names, is_queued, partial(on_start, engine))
    if configuration.scheduler.queues:
        for topic, subject in mismatches(engine.cluster.index(QueueLedger)):
            findings.note(topic, subject)
    outcome = simulation.outcome
    outcome.nodes = with_device_counts(engine, outcome.nodes)
    if measured:
        take_measures(simulation)
    if scenario.garden:
        outcome.shoots = place_shoots(scenario.garden, configuration, findings)
    return outcome


def _start_of(scenario: Scenario) -> float:
    return scenario.start or starting_time(chain(scenario.pods, *scenario.objects.values()))


def _with_firings(
    load: Callable[..., Scenario], findings: Findings, until: float | None
) -> Scenario:
    """The rest of the input says when a replay begins, and so when its CronJobs fire."""
    scenario = load(period=(0.0, 0.0))
    if not scenario.objects.get(CRON_JOB):
        return scenario
    table = read_timetable(scenario, findings, _start_of(scenario))
    start, end = period_of(scenario, table, until)
    if until is None:
        findings.note("without --until, CronJobs fire for", duration(end - start))
    return dataclasses.replace(load(period=(start, end)), start=scenario.start)


def _is_queued(engine: Engine, pod: Pod) -> bool:
    """What another scheduler has bound takes up room, but no queue's share unless it names one."""
    name = pod.spec.scheduler_name
    profile, memberships = engine.profile_for(name), engine.view.memberships_of(pod)
    if profile is None or not any(isinstance(m, Task) for m in memberships):
        return False
    is_foreign = bool(pod.spec.node_name) and name != profile.name
    return not is_foreign or QUEUE_ANNOTATION in pod.metadata.annotations
