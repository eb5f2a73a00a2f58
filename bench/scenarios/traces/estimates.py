"""How close the expected starts come to the true ones, in a replay through the real engine."""

import math
import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from bench.scenario import Target, markdown_table, progress
from bench.scenarios.traces.baselines import start_by_limits
from bench.scenarios.traces.measure import write_inputs
from bench.scenarios.traces.report import Part
from bench.scenarios.traces.sources import Trace
from moorage.compat.any_config import load_any_config
from moorage.config.plugins import with_every_plugin
from moorage.engine import Start, Unknown
from moorage.engine.decisions import Decision, Unschedulable
from moorage.engine.engine import Engine
from moorage.files.documents import read_documents
from moorage.simulate.findings import Findings
from moorage.simulate.run import rare_collections, simulate
from moorage.simulate.traces.files import is_trace, read_traces
from moorage.simulate.whatif.questions import Questions

_AIM = 0.8
_SLACK = 0.5  # start times are whole seconds in a pod's status


class Answer(NamedTuple):
    """Waits in seconds, as expected when the job came."""

    least: float
    likely: float
    most: float


@dataclass
class Asked:
    waits: list[float] = field(default_factory=list)  # the true ones, of all jobs
    refused: int = 0  # jobs that could not start as they came
    answers: dict[int, Answer | str] = field(default_factory=dict)  # by job; or why it is unknown
    seconds: float = 0.0  # of CPU, for all the answers


class Accuracy(NamedTuple):
    """All but `within` are medians."""

    jobs: int
    wait: float
    error: float
    ratio: float
    within: float
    width: float


class _Asker:
    """Asks about a job that was refused as it came, once the engine has nothing left to decide."""

    def __init__(self, trace: Trace, is_chosen: Callable[[], bool]) -> None:
        self.asked = Asked()
        self._numbers = {f"{job.team}/{job.name}-0": n for n, job in enumerate(trace.jobs)}
        self._is_chosen = is_chosen
        self._due: dict[str, int] = {}

    def attach(self, engine: Engine) -> None:
        decide = engine.decide

        def decide_and_ask() -> Decision | None:
            if (decision := decide()) is None:
                self._ask(engine)
            for each in decision.rejections if isinstance(decision, Unschedulable) else ():
                if (number := self._numbers.pop(each.pod.key, None)) is not None:
                    self._due[each.pod.uid] = number
            return decision

        engine.decide = decide_and_ask  # type: ignore[method-assign]

    def _ask(self, engine: Engine) -> None:
        due, self._due, now = self._due, {}, engine.cluster.now()
        for uid, number in due.items():
            if (pod := engine.view.pending(uid)) is None:
                continue
            self.asked.refused += 1
            if self._is_chosen():
                started = time.process_time()
                start = engine.view.starts().start_of(pod)
                self.asked.seconds += time.process_time() - started
                self.asked.answers[number] = _as_answer(start, now)


def _as_answer(start: Start | Unknown, now: float) -> Answer | str:
    if isinstance(start, Unknown):
        return start.reason
    return Answer(start.earliest - now, start.expected - now, start.latest - now)


@rare_collections()
def replay_asking(trace: Trace, folder: Path, seed: int, share: float) -> Asked:
    """With the command's defaults. `share` of the jobs that must wait are asked about."""
    folder.mkdir(parents=True, exist_ok=True)
    paths, findings = [Path(each) for each in write_inputs(trace, folder)], Findings()
    dice = random.Random(seed)
    asker = _Asker(trace, lambda: dice.random() < share)
    replay = simulate(
        read_documents((path for path in paths if not is_trace(path)), findings.error),
        with_every_plugin(load_any_config(None), None),
        findings,
        seed=seed,
        prepare=asker.attach,
        questions=Questions(replay=True),
        traces=read_traces(list(filter(is_trace, paths)), findings),
    ).answers.replay
    assert replay is not None
    asker.asked.waits = [replay.pods[f"{job.team}/{job.name}-0"].waited for job in trace.jobs]
    return asker.asked


def accuracy(pairs: Sequence[tuple[float, Answer]]) -> Accuracy:
    """Of true waits and their estimates."""
    return Accuracy(
        len(pairs),
        median(wait for wait, _ in pairs),
        median(abs(each.likely - wait) for wait, each in pairs),
        median(abs(each.likely - wait) / max(wait, 1) for wait, each in pairs),
        fmean(each.least - _SLACK <= wait <= each.most + _SLACK for wait, each in pairs),
        median(each.most - each.least for _, each in pairs),
    )


def estimates_part(trace: Trace, asked: Asked) -> Part:
    known = {n: each for n, each in asked.answers.items() if isinstance(each, Answer)}
    unknown = Counter(each for each in asked.answers.values() if isinstance(each, str))
    figures = {}
    if known:
        figures["moorage"] = accuracy([(asked.waits[n], each) for n, each in known.items()])
    naive = {n: start_by_limits(trace, asked.waits, n) for n in known}
    if known and math.inf not in naive.values():
        pairs = [(asked.waits[n], Answer(wait, wait, wait)) for n, wait in naive.items()]
        figures["From limits alone"] = accuracy(pairs)
    title = f"Start estimates: {trace.name}, {len(trace.jobs):,} jobs"
    header = [title, "Jobs", "Median wait, s", "Median error, s", "Median error over wait"]
    rows = [
        [name, f"{f.jobs:,}", f"{f.wait:,.0f}", f"{f.error:,.0f}", f"{f.ratio:.2f}"]
        + ([f"{f.within:.1%}", f"{f.width:,.0f}"] if name == "moorage" else ["", ""])
        for name, f in figures.items()
    ]
    table = markdown_table([*header, "Within the range", "Its median width, s"], rows)
    count = max(len(asked.answers), 1)
    reasons = "".join(f", {n:,} {reason}" for reason, n in unknown.most_common())
    table += (
        f"\n\n{asked.refused:,} jobs had to wait, and a seeded sample of {len(asked.answers):,} "
        f"were asked about as they came, at {1000 * asked.seconds / count:.0f} ms of CPU each. "
        f"{unknown.total() / count:.1%} were unknown{reasons}."
    )
    targets = []
    if known and trace.is_whole and trace.name == "kth":
        within = figures["moorage"].within
        goal = f"kth: {_AIM:.0%} of true starts fall within the range"
        targets.append(Target(goal, f"{within:.1%}", within >= _AIM))
    return Part(table, targets, [], {"accuracy": figures, "unknown": unknown})


def run_estimates(trace: Trace, folder: Path, seed: int, share: float) -> Part:
    progress(f"traces: start estimates for {len(trace.jobs):,} jobs of {trace.name}")
    return estimates_part(trace, replay_asking(trace, folder / trace.name, seed, share))
