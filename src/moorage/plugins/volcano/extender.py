"""Volcano's extender, an HTTP service that votes. The scheduler calls it; this reads answers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated

from msgspec.structs import replace

from moorage.api.duration import seconds
from moorage.api.urls import is_http_url
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.status import (
    AWAITING_ANSWER,
    SCHEDULER_ERROR,
    WAITING_FOR_GANG,
    Status,
)
from moorage.engine.gangs.index import Gangs
from moorage.plugins.volcano.extender_answers import (
    ENQUEUEABLE,
    OVERUSED,
    PREEMPTABLE,
    READY,
    RECLAIMABLE,
    Answer,
    Answers,
    Query,
)
from moorage.plugins.volcano.framework.arguments import Duration, TierArgs, Warn, argument, like
from moorage.plugins.volcano.framework.hooks import (
    JobEnqueueable,
    JobReady,
    Overused,
    Preemptable,
    Reclaimable,
    Undecided,
    Vote,
)
from moorage.plugins.volcano.framework.job import (
    WAITING_FOR_QUEUE,
    Job,
    JobQueue,
    QuotaRequest,
    Victim,
)
from moorage.plugins.volcano.framework.switches import Switches

OPEN, CLOSE, PREDICATE, PRIORITIZE = "onSessionOpen", "onSessionClose", "predicate", "prioritize"

_ALLOCATE, _DEALLOCATE = "extender.allocateFuncVerb", "extender.deallocateFuncVerb"
_DEFAULT_TIMEOUT = "1s"


@dataclass(frozen=True)
class Service:
    url_prefix: str = field(repr=False)  # it may hold a login
    timeout: float
    ignorable: bool
    insecure: bool
    verbs: Mapping[str, str]  # by the name in its argument; only those that are in use
    managed: frozenset[str] = frozenset()

    def minds(self, pod: PodInfo) -> bool:
        if not self.managed:
            return True
        spec = pod.shape.spec
        asked = filter(None, (c.resources for c in (*spec.containers, *spec.init_containers)))
        return any(self.managed.intersection([*r.requests, *(r.limits or ())]) for r in asked)


class ExtenderArgs(TierArgs, frozen=True):
    url_prefix: str = argument("extender.urlPrefix", "")
    timeout: Duration = argument("extender.httpTimeout", _DEFAULT_TIMEOUT)
    ignorable: bool = argument("extender.ignorable", False)
    insecure: bool = argument("extender.insecure", False)
    managed: Annotated[frozenset[str], like("[nvidia.com/gpu]")] = argument(
        "extender.managedResources", frozenset()
    )
    open: str = argument("extender.onSessionOpenVerb", "")
    close: str = argument("extender.onSessionCloseVerb", "")
    predicate: str = argument("extender.predicateVerb", "")
    prioritize: str = argument("extender.prioritizeVerb", "")
    enqueueable: str = argument("extender.jobEnqueueableVerb", "")
    overused: str = argument("extender.queueOverusedVerb", "")
    ready: str = argument("extender.jobReadyVerb", "")
    preemptable: str = argument("extender.preemptableVerb", "")
    reclaimable: str = argument("extender.reclaimableVerb", "")
    allocate: str = argument(_ALLOCATE, "")
    deallocate: str = argument(_DEALLOCATE, "")

    def __repr__(self) -> str:
        """The URL may hold a login."""
        return "ExtenderArgs(...)"


class Extender(JobEnqueueable, Overused, JobReady, Preemptable, Reclaimable):
    Args = ExtenderArgs
    tells_jobs_apart = True

    def __init__(self, args: ExtenderArgs, switches: Switches, cluster: Cluster) -> None:
        super().__init__(args, switches, cluster)
        self.service = _service(args, switches, self.warnings.append)
        # A hook that has no verb is off.
        self.switches = replace(
            switches,
            enqueueable=switches.enqueueable and bool(args.enqueueable),
            overused=switches.overused and bool(args.overused),
            ready=switches.ready and bool(args.ready),
            preemptable=switches.preemptable and bool(args.preemptable),
            reclaimable=switches.reclaimable and bool(args.reclaimable),
        )
        self._answers = cluster.shared(Answers)

    def enqueueable(self, job: Job) -> Vote:
        query = Query(ENQUEUEABLE, job)
        return self._vote(query, WAITING_FOR_QUEUE, "the extender does not admit it")

    def overused(self, queue: JobQueue) -> Status | None:
        message = f"the extender finds Queue {queue.name} overused"
        vote = self._vote(Query(OVERUSED, queue), WAITING_FOR_QUEUE, message)
        return vote if isinstance(vote, Status) else None

    def ready(self, job: Job) -> Status | None:
        names, rows = self.cluster.names, self.cluster.pod_rows
        members = list(self.cluster.index(Gangs)[job.key].members.values())
        query = Query(READY, job, seats={pod.uid: names[rows[pod.uid]] for pod in members})
        vote = self._vote(query, WAITING_FOR_GANG, "the extender does not find it ready")
        return vote if isinstance(vote, Status) else None

    def preemptable(
        self, request: QuotaRequest, candidates: Sequence[Victim]
    ) -> Iterable[Victim] | None:
        return self._choose(PREEMPTABLE, request, candidates)

    def reclaimable(
        self, request: QuotaRequest, candidates: Sequence[Victim]
    ) -> Iterable[Victim] | None:
        return self._choose(RECLAIMABLE, request, candidates)

    def _answer(self, query: Query) -> Answer | None:
        if self._answers.on_query is None:  # as in a simulation
            return Answer()
        self._answers.follow(self.service)
        return self._answers.look_up(query)

    def _vote(self, query: Query, reason: str, message: str) -> Vote:
        """Refusals are unresolvable, since no eviction is known to change the extender's answer."""
        answer = self._answer(query)
        if answer is None:
            return Status(AWAITING_ANSWER, "the extender is being asked", unresolvable=True)
        if answer.failure and not self.service.ignorable:
            return Status(SCHEDULER_ERROR, answer.failure, unresolvable=True)
        if answer.vote < 0:
            return Status(reason, message, unresolvable=True)
        return True if answer.vote else None

    def _choose(
        self, hook: str, request: QuotaRequest, candidates: Sequence[Victim]
    ) -> list[Victim] | None:
        if not self.service.minds(request.pods[0]):
            return None
        evictees = {pod.uid: pod for victim in candidates for pod in victim.pods}
        answer = self._answer(Query(hook, request.job, evictor=request.pods[0], evictees=evictees))
        if answer is None or answer.failure:
            raise Undecided
        if not answer.vote:
            return None
        return [each for each in candidates if all(pod.uid in answer.victims for pod in each.pods)]


def _service(args: ExtenderArgs, switches: Switches, warn: Warn) -> Service:
    if args.allocate or args.deallocate:
        raise ValueError(
            f"{_ALLOCATE if args.allocate else _DEALLOCATE}: moorage does not tell an extender of "
            "each trial placement; remove the argument, and judge nodes with extender.predicateVerb"
        )
    verbs = {
        OPEN: args.open,
        CLOSE: args.close,
        PREDICATE: args.predicate,
        PRIORITIZE: args.prioritize,
        ENQUEUEABLE: args.enqueueable,
        OVERUSED: args.overused,
        READY: args.ready,
        PREEMPTABLE: args.preemptable,
        RECLAIMABLE: args.reclaimable,
    }
    if not any(verbs.values()):
        warn("it does nothing until it has a verb, such as extender.predicateVerb")
    elif not is_http_url(args.url_prefix):
        raise ValueError(
            "extender.urlPrefix must be a URL, like http://127.0.0.1:8713, "
            "with any password percent-encoded"
        )
    is_on = {PREDICATE: switches.filters, PRIORITIZE: switches.scorers}
    return Service(
        args.url_prefix,
        seconds(args.timeout) or seconds(_DEFAULT_TIMEOUT),
        args.ignorable,
        args.insecure,
        {name: verb for name, verb in verbs.items() if verb and is_on.get(name, True)},
        args.managed,
    )
