"""Explains a pod or gang of a simulation: at the turn that starts it, or else at the end."""

import time
from collections.abc import Sequence
from contextlib import suppress

from moorage.api.pod_group import GroupKey
from moorage.config.model import Configuration
from moorage.engine.cache.shape import PodInfo
from moorage.engine.engine import Engine
from moorage.engine.queue.queued_pod import QueuedPod
from moorage.explain.bench import Bench
from moorage.explain.inquiry import inquire
from moorage.explain.model import Explanation
from moorage.explain.subject import Subject, UnknownSubject
from moorage.files.documents import Document
from moorage.simulate.findings import Findings
from moorage.simulate.run import simulate

_SECONDS = 60.0


class _Answered(Exception):
    """Ends the simulation early."""


def explain_simulated(
    documents: list[Document],
    configuration: Configuration,
    findings: Findings,
    subject: Subject,
    seed: int | None = None,
) -> Explanation:
    watcher = _Watcher(subject)
    try:
        with suppress(_Answered):
            simulate(documents, configuration, findings, seed=seed, on_start=watcher.attach)
    except UnknownSubject as error:
        raise UnknownSubject("\n  note: ".join([str(error), *findings.notes])) from None
    found = watcher.found or watcher.inquire()
    found.turn = None  # in a simulation nobody is left ahead of it
    found.notes += findings.notes
    return found


class _Watcher:
    _engine: Engine
    _target: PodInfo | GroupKey

    def __init__(self, subject: Subject) -> None:
        self.found: Explanation | None = None
        self._subject = subject

    def attach(self, engine: Engine) -> None:
        self._engine, self._target = engine, self._subject.find(engine)
        if isinstance(self._target, PodInfo) and self._target.uid in engine.cluster.pod_rows:
            self._answer()
        engine.state.on_attempt = self._before_attempt

    def inquire(self, *, verdict_only: bool = False) -> Explanation:
        bench = Bench(self._engine, time.monotonic, _SECONDS)
        return inquire(bench, self._subject.find(self._engine), verdict_only=verdict_only)

    def _before_attempt(self, entries: Sequence[QueuedPod]) -> None:
        if isinstance(target := self._target, PodInfo):
            is_its_turn = any(entry.pod.uid == target.uid for entry in entries)
        else:
            is_its_turn = entries[0].pod.shape.gang == target
        if is_its_turn and self.inquire(verdict_only=True).outcome in ("bound", "fits", "evicts"):
            self._answer()

    def _answer(self) -> None:
        self.found = self.inquire()
        raise _Answered
