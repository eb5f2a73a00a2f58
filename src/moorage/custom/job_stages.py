"""A user's hooks as those of a plugin in a Volcano tier, with a class for each, as in `stages`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from moorage.custom import answers
from moorage.custom.failures import WrongAnswer
from moorage.custom.source import Source
from moorage.custom.stages import LAST, SHARED_STAGES, Custom, Judges, Orders, compose
from moorage.custom.viewing import job_view, pod_view, queue_view
from moorage.engine.cache.arrays import Floats, RowList
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.status import PodError, Status
from moorage.engine.gangs.index import Gangs
from moorage.errors import UserError
from moorage.plugins.volcano.framework import hooks
from moorage.plugins.volcano.framework.arguments import Warn
from moorage.plugins.volcano.framework.hooks import JobPlugin, Vote
from moorage.plugins.volcano.framework.job import Job, JobQueue, QuotaRequest, Victim

T = TypeVar("T")

_SHUFFLE_SECONDS = 60.0  # its `victims` is given every running pod, so not in every cycle


class CustomJobPlugin(JobPlugin, Custom):
    @classmethod
    def read_args(cls, values: Mapping[str, Any], warn: Warn) -> object:
        """Unlike a built-in plugin's, they are strict."""
        if not cls.source.serves_tiers:
            raise ValueError("it is a controller; name it under controllers.run instead")
        try:
            return cls.source.read_args(values, "arguments")
        except UserError as error:
            raise ValueError(str(error)) from None

    def _check(self, stage: str, job: Job) -> Status | None:
        default = f"it is not {stage}"
        reason = self.ask(stage, lambda hook: answers.reason(hook(job_view(job)), default))
        return self.refusal(reason)

    def _agrees(self, stage: str, job: Job) -> bool:
        return self.ask(stage, lambda hook: answers.yes_or_no(hook(job_view(job))))

    def _victims_among(
        self, stage: str, request: QuotaRequest, candidates: Sequence[Victim]
    ) -> list[Victim] | None:
        def choose(hook: Callable[..., Any]) -> set[PodInfo] | None:
            pods = {pod_view(pod): pod for victim in candidates for pod in victim.pods}
            answer = hook(job_view(request.job), list(pods))
            return None if answer is None else set(answers.among(answer, pods))

        chosen = self.ask(stage, choose)
        return None if chosen is None else [v for v in candidates if chosen.issuperset(v.pods)]

    def _ask_or_log(self, stage: str, use: Callable[[Callable[..., Any]], T]) -> T | None:
        """For a hook that concerns no single job, so that its failure can only be logged."""
        try:
            return self.ask(stage, use)
        except PodError as error:
            self.handle.notice(str(error))
            return None


class _CycleStart(CustomJobPlugin, hooks.CycleStart):
    def cycle_started(self) -> None:
        self._ask_or_log("cycle_started", lambda hook: hook())


class _CycleEnd(CustomJobPlugin, hooks.CycleEnd):
    def cycle_ended(self) -> None:
        self._ask_or_log("cycle_ended", lambda hook: hook())


class _JobValid(CustomJobPlugin, hooks.JobValid):
    """It also reports the failures of hooks that are called while no pod is being attempted."""

    @cached_property
    def _failed(self) -> WeakKeyDictionary[Job | JobQueue, str]:
        return WeakKeyDictionary()

    def valid(self, job: Job) -> Status | None:
        for subject in (job, job.queue):
            if subject is not None and (stage := self._failed.get(subject)):
                self._ask_about(stage, subject)  # it raises if the hook still fails
                del self._failed[subject]
        return self._check("valid", job) if "valid" in self.source.hooks else None

    def _ask_or_defer(self, stage: str, subject: Job | JobQueue, fallback: Any) -> Any:
        try:
            return self._ask_about(stage, subject)
        except PodError:
            self._failed[subject] = stage
            return fallback

    def _ask_about(self, stage: str, subject: Job | JobQueue) -> Any:
        def answer(hook: Callable[..., Any]) -> Any:
            given = hook(job_view(subject) if isinstance(subject, Job) else queue_view(subject))
            if stage == "pipelined":
                return None if given is None else answers.yes_or_no(given)
            return answers.sort_key(given)

        return self.ask(stage, answer)


class _QueueOrder(_JobValid, hooks.QueueOrder):
    def queue_order(self, queue: JobQueue) -> Any:
        return self._ask_or_defer("queue_order", queue, LAST)


class _JobOrder(_JobValid, hooks.JobOrder):
    def job_order(self, job: Job) -> Any:
        return self._ask_or_defer("job_order", job, LAST)


class _JobPipelined(_JobValid, hooks.JobPipelined):
    def pipelined(self, job: Job) -> bool | None:
        vote: bool | None = self._ask_or_defer("pipelined", job, None)
        return vote


class _TaskOrder(Orders, CustomJobPlugin, hooks.TaskOrder):
    def task_order(self, pod: PodInfo) -> Any:
        return self.own_key(pod)


class _JobEnqueueable(CustomJobPlugin, hooks.JobEnqueueable):
    def enqueueable(self, job: Job) -> Vote:
        def vote(hook: Callable[..., Any]) -> str | None:
            answer = hook(job_view(job))
            return None if answer is None else answers.reason(answer, "it is refused")

        reason = self.ask("enqueueable", vote)
        return None if reason is None else self.refusal(reason) or True


class _Overused(CustomJobPlugin, hooks.Overused):
    def overused(self, queue: JobQueue) -> Status | None:
        is_over = self.ask("overused", lambda hook: answers.yes_or_no(hook(queue_view(queue))))
        return self.refusal("its queue is overused") if is_over else None


class _Allocatable(Judges, CustomJobPlugin, hooks.Allocatable):
    def allocatable(self, request: QuotaRequest) -> Status | None:
        return self.denial(request.pods)


class _JobReady(CustomJobPlugin, hooks.JobReady):
    def ready(self, job: Job) -> Status | None:
        return self._check("ready", job)


class _BestNode(CustomJobPlugin, hooks.BestNode):
    def best_node(self, pod: PodInfo, rows: RowList, scores: Floats) -> int | None:
        def choose(hook: Callable[..., Any]) -> int | None:
            row_of = {self.cluster.names[row]: row for row in rows.tolist()}
            name = hook(pod_view(pod), dict(zip(row_of, scores.tolist(), strict=True)))
            if name is not None and (not isinstance(name, str) or name not in row_of):
                raise WrongAnswer(f"returned {name!r:.80}; return None, or one of the nodes' names")
            return None if name is None else row_of[name]

        return self.ask("best_node", choose)


class _JobStarving(CustomJobPlugin, hooks.JobStarving):
    def starving(self, job: Job) -> bool:
        return self._agrees("starving", job)


class _Preemptive(CustomJobPlugin, hooks.Preemptive):
    def preemptive(self, request: QuotaRequest) -> bool:
        return self._agrees("preemptive", request.job)


class _Preemptable(CustomJobPlugin, hooks.Preemptable):
    def preemptable(
        self, request: QuotaRequest, candidates: Sequence[Victim]
    ) -> Iterable[Victim] | None:
        return self._victims_among("preemptable", request, candidates)


class _Reclaimable(CustomJobPlugin, hooks.Reclaimable):
    def reclaimable(
        self, request: QuotaRequest, candidates: Sequence[Victim]
    ) -> Iterable[Victim] | None:
        return self._victims_among("reclaimable", request, candidates)


class _VictimTasks(CustomJobPlugin, hooks.VictimTasks):
    _next_shuffle = 0.0

    def victims(self, *, shuffling: bool) -> Iterable[PodInfo]:
        if not shuffling or self.cluster.now() < self._next_shuffle:
            return ()
        self._next_shuffle = self.cluster.now() + _SHUFFLE_SECONDS
        gangs = self.cluster.index(Gangs)
        pods = {pod_view(pod): pod for key in self.jobs.jobs for pod in gangs[key].members.values()}
        return self._ask_or_log("victims", lambda hook: answers.among(hook(list(pods)), pods)) or ()


# By the hook's name in a user's file. A class comes before any that it inherits.
_STAGES: dict[str, type[Custom]] = SHARED_STAGES | {
    "cycle_started": _CycleStart,
    "cycle_ended": _CycleEnd,
    "queue_order": _QueueOrder,
    "job_order": _JobOrder,
    "pipelined": _JobPipelined,
    "valid": _JobValid,
    "order": _TaskOrder,
    "enqueueable": _JobEnqueueable,
    "overused": _Overused,
    "admit": _Allocatable,
    "ready": _JobReady,
    "best_node": _BestNode,
    "starving": _JobStarving,
    "preemptive": _Preemptive,
    "preemptable": _Preemptable,
    "reclaimable": _Reclaimable,
    "victims": _VictimTasks,
}


@cache
def job_plugin(source: Source) -> type[JobPlugin]:
    return compose(source, CustomJobPlugin, _STAGES, has_fractions=True)
