"""A user's hooks as the votes of a plugin in a Volcano tier."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any
from weakref import WeakKeyDictionary

from moorage.custom import answers
from moorage.custom.failures import WrongAnswer
from moorage.custom.source import Source
from moorage.custom.stages import LAST, SHARED_STAGES, Custom, Judges, Orders
from moorage.custom.viewing import job_view, pod_view, queue_view
from moorage.engine.cache.arrays import Floats, RowList
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.status import PodError, Status
from moorage.engine.gangs.index import Gangs
from moorage.errors import UserError
from moorage.plugins.volcano.framework.arguments import Arguments
from moorage.plugins.volcano.framework.hooks import JobPlugin, Vote
from moorage.plugins.volcano.framework.job import Job, JobQueue, QuotaRequest, Victim

# The tier's hooks that go by another name in a user's file.
_STAGE_OF = {"task_order": "order", "allocatable": "admit"}
_ASKED_OUT_OF_TURN = ("queue_order", "job_order", "pipelined")
_SHUFFLE_SECONDS = 60.0  # its `victims` is given every running pod, so not in every cycle


class CustomJobPlugin(Judges, JobPlugin):
    has_fractions = True

    def __init__(self, args: Arguments, cluster: Cluster) -> None:
        JobPlugin.__init__(self, args, cluster)
        if not self.source.serves_tiers:
            raise ValueError("it is a controller; name it under controllers.run instead")
        values = {key: args.get(key) for key in args.keys_under("")}
        try:
            self.attach(self.source.read_args(values, "arguments"))
        except UserError as error:
            raise ValueError(str(error)) from None
        self._failed: WeakKeyDictionary[Job | JobQueue, str] = WeakKeyDictionary()
        self._next_shuffle = 0.0

    def serves(self, hook: str) -> bool:
        hooks = self.source.hooks
        tells_failures = hook == "valid" and any(name in hooks for name in _ASKED_OUT_OF_TURN)
        return tells_failures or _STAGE_OF.get(hook, hook) in hooks

    def cycle_started(self) -> None:
        self._for_nobody("cycle_started", lambda hook: hook())

    def cycle_ended(self) -> None:
        self._for_nobody("cycle_ended", lambda hook: hook())

    def queue_order(self, queue: JobQueue) -> Any:
        return self._out_of_turn("queue_order", queue, LAST)

    def job_order(self, job: Job) -> Any:
        return self._out_of_turn("job_order", job, LAST)

    def pipelined(self, job: Job) -> bool | None:
        vote: bool | None = self._out_of_turn("pipelined", job, None)
        return vote

    def enqueueable(self, job: Job) -> Vote:
        def vote(hook: Callable[..., Any]) -> str | None:
            answer = hook(job_view(job))
            return None if answer is None else answers.reason(answer, "it is refused")

        reason = self.ask("enqueueable", vote)
        return self.denial_for(reason) if reason else None if reason is None else True

    def valid(self, job: Job) -> Status | None:
        for subject in (job, job.queue):
            if subject is not None and (stage := self._failed.get(subject)):
                self._ask_about(stage, subject)
                del self._failed[subject]
        return self._refusal("valid", partial(job_view, job))

    def overused(self, queue: JobQueue) -> Status | None:
        return self._refusal("overused", partial(queue_view, queue), refuses_with=True)

    def allocatable(self, request: QuotaRequest) -> Status | None:
        return self.denial(request.pods)

    def ready(self, job: Job) -> Status | None:
        return self._refusal("ready", partial(job_view, job))

    def starving(self, job: Job) -> bool:
        return bool(self.ask("starving", lambda hook: answers.yes_or_no(hook(job_view(job)))))

    def preemptive(self, request: QuotaRequest) -> bool:
        job = request.job
        return bool(self.ask("preemptive", lambda hook: answers.yes_or_no(hook(job_view(job)))))

    def preemptable(
        self, request: QuotaRequest, candidates: Sequence[Victim]
    ) -> Iterable[Victim] | None:
        return self._victims_among("preemptable", request, candidates)

    def reclaimable(
        self, request: QuotaRequest, candidates: Sequence[Victim]
    ) -> Iterable[Victim] | None:
        return self._victims_among("reclaimable", request, candidates)

    def victims(self, *, shuffling: bool) -> Iterable[PodInfo]:
        if not shuffling or self.handle.cluster.now() < self._next_shuffle:
            return ()
        self._next_shuffle = self.handle.cluster.now() + _SHUFFLE_SECONDS
        gangs = self.cluster.index(Gangs)
        pods = {pod_view(pod): pod for key in self.jobs.jobs for pod in gangs[key].members.values()}
        return self._for_nobody("victims", lambda hook: answers.among(hook(list(pods)), pods)) or ()

    def best_node(self, pod: PodInfo, rows: RowList, scores: Floats) -> int | None:
        def choose(hook: Callable[..., Any]) -> int | None:
            row_of = {self.cluster.names[row]: row for row in rows.tolist()}
            name = hook(pod_view(pod), dict(zip(row_of, scores.tolist(), strict=True)))
            if name is not None and (not isinstance(name, str) or name not in row_of):
                raise WrongAnswer(f"returned {name!r:.80}; return None, or one of the nodes' names")
            return None if name is None else row_of[name]

        row: int | None = self.ask("best_node", choose)
        return row

    def _victims_among(
        self, stage: str, request: QuotaRequest, candidates: Sequence[Victim]
    ) -> list[Victim] | None:
        def choose(hook: Callable[..., Any]) -> set[PodInfo] | None:
            pods = {pod_view(pod): pod for victim in candidates for pod in victim.pods}
            answer = hook(job_view(request.job), list(pods))
            return None if answer is None else set(answers.among(answer, pods))

        chosen = self.ask(stage, choose)
        return None if chosen is None else [v for v in candidates if chosen.issuperset(v.pods)]

    def _refusal(
        self, stage: str, view: Callable[[], Any], *, refuses_with: bool = False
    ) -> Status | None:
        def judge(hook: Callable[..., Any]) -> str:
            answer = hook(view())
            if refuses_with:
                return f"its queue is {stage}" if answers.yes_or_no(answer) else ""
            return answers.reason(answer, f"it is not {stage}")

        reason = self.ask(stage, judge) if stage in self.source.hooks else ""
        return self.denial_for(reason) if reason else None

    def _ask_about(self, stage: str, subject: Job | JobQueue) -> Any:
        def answer(hook: Callable[..., Any]) -> Any:
            given = hook(job_view(subject) if isinstance(subject, Job) else queue_view(subject))
            if stage == "pipelined":
                return None if given is None else answers.yes_or_no(given)
            return answers.sort_key(given)

        return self.ask(stage, answer)

    def _out_of_turn(self, stage: str, subject: Job | JobQueue, fallback: Any) -> Any:
        """No pod is being decided, so a failure is kept for `valid` to tell."""
        try:
            return self._ask_about(stage, subject)
        except PodError:
            self._failed[subject] = stage
            return fallback

    def _for_nobody(self, stage: str, use: Callable[[Callable[..., Any]], Any]) -> Any:
        try:
            return self.ask(stage, use)
        except PodError as error:
            self.handle.notice(str(error))
            return None


class _OrdersTasks(Orders):
    def task_order(self, pod: PodInfo) -> Any:
        return self.own_key(pod)


@cache
def job_plugin(source: Source) -> type[JobPlugin]:
    stages: dict[str, type[Custom]] = SHARED_STAGES | {"order": _OrdersTasks}
    bases = [stage for name, stage in stages.items() if name in source.hooks]
    members = {"source": source, "__init__": CustomJobPlugin.__init__, "has_fractions": True}
    return type(source.name, (*bases, CustomJobPlugin), members)
