"""Puts the questions of Volcano's profiles to the extender of the conf in force."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Any

from moorage.api.meta import Kind
from moorage.api.node import NODE
from moorage.api.pod import POD, UNFINISHED
from moorage.api.pod_group import VOLCANO_GROUP
from moorage.api.resource_quota import RESOURCE_QUOTA
from moorage.api.volcano import QUEUE
from moorage.engine import Candidate, PodInfo
from moorage.engine.decisions import NodeAnswer
from moorage.engine.engine import Engine
from moorage.kube.informer import Informer, Informers
from moorage.plugins.volcano.extender import PREDICATE, PRIORITIZE, Extender, Service
from moorage.plugins.volcano.extender_answers import Answers, Query
from moorage.plugins.volcano.framework.handle import Handle
from moorage.plugins.volcano.framework.job import Job, job_key
from moorage.plugins.volcano.framework.ledger import Jobs
from moorage.plugins.volcano.framework.tiers import ActiveTiers
from moorage.scheduler.extenders.group import KubeExtenders
from moorage.scheduler.volcano.extender_nodes import NodeVerbs
from moorage.scheduler.volcano.extender_sessions import Sessions
from moorage.scheduler.volcano.extender_votes import vote_on
from moorage.scheduler.volcano.extender_wire import Wire

_QUERIES_AT_ONCE = 8
_IN_SESSIONS: tuple[Kind[Any], ...] = (VOLCANO_GROUP, QUEUE, RESOURCE_QUOTA)


class VolcanoExtender:
    """It is asked about the pods of Volcano's profiles. `KubeExtenders` get all the others."""

    def __init__(
        self, engine: Engine, informers: Informers, others: KubeExtenders, wake: Callable[[], None]
    ) -> None:
        self._engine = engine
        self._others = others
        self._wake = wake
        self._handle = engine.cluster.shared(Handle)
        self._active = engine.cluster.shared(ActiveTiers)
        self._jobs = engine.cluster.index(Jobs)
        self._answers = engine.cluster.shared(Answers)
        self._tiers: object = None
        self._service: Service | None = None
        self._has_queries = asyncio.Event()
        self._refused: set[Job] = set()  # the extender has denied their pods some node
        pods = informers.of(POD, UNFINISHED, self._is_in_use)
        nodes = informers.of(NODE, keep_raw=self._is_in_use)
        self._wire = Wire(engine, pods.raw, nodes.raw)
        self._sessions = Sessions(self._wire, self._in_force)
        self._nodes = NodeVerbs(self._sessions, self._wire)
        watched: list[Informer[Any]] = [pods, nodes, *map(informers.of, _IN_SESSIONS)]
        for informer in watched:
            informer.subscribe(self._sessions.note_change)
        self._answers.on_query = self._has_queries.set
        others.leaves_out = self._is_ours

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._each_period(self._sessions.renew))
                tasks.create_task(self._each_period(self._ask_again))
                for _ in range(_QUERIES_AT_ONCE):
                    tasks.create_task(self._ask_new())
        finally:
            await self._sessions.close()

    def concerned(self, pod: PodInfo) -> Hashable:
        return self if self._is_ours(pod) else self._others.concerned(pod)

    def judge_nodes(self, pod: PodInfo) -> bool:
        service = self._in_force()
        if service and self._is_ours(pod):
            return (PREDICATE in service.verbs or PRIORITIZE in service.verbs) and service.minds(
                pod
            )
        return self._others.judge_nodes(pod)

    def judge_victims(self, pod: PodInfo) -> bool:
        return self._others.judge_victims(pod)

    async def ask_nodes(self, pod: PodInfo, nodes: list[str], batch: int) -> NodeAnswer:
        if not (service := self._in_force()) or not self._is_ours(pod):
            return await self._others.ask_nodes(pod, nodes, batch)
        answer = await self._nodes.ask_nodes(service, pod, nodes, batch)
        if answer.refused:
            self._note_refusal(pod)
        return answer

    async def ask_victims(
        self,
        pod: PodInfo,
        candidates: Sequence[Candidate],
        pod_on: Callable[[str, str], PodInfo | None],
    ) -> Sequence[Candidate]:
        if not (service := self._in_force()) or not self._is_ours(pod):
            return await self._others.ask_victims(pod, candidates, pod_on)
        accepted = await self._nodes.ask_victims(service, pod, candidates)
        if not accepted:
            self._note_refusal(pod)
        return accepted

    def _note_refusal(self, pod: PodInfo) -> None:
        if job := self._jobs.of(pod):
            self._refused.add(job)

    def _is_ours(self, pod: PodInfo) -> bool:
        return job_key(pod.shape) is not None

    def _is_in_use(self, _: object) -> bool:
        return self._in_force() is not None

    def _in_force(self) -> Service | None:
        if self._tiers is not (tiers := self._active.tiers):
            services = (each.service for each in tiers.plugins if isinstance(each, Extender))
            self._tiers, self._service = tiers, next(services, None)
            self._answers.follow(self._service)
        return self._service

    async def _each_period(self, work: Callable[[], Awaitable[None]]) -> None:
        """Long work is followed by as long a rest."""
        while True:
            started = time.monotonic()
            await work()
            await asyncio.sleep(max(self._active.tiers.policy.period, time.monotonic() - started))

    async def _ask_new(self) -> None:
        while True:
            await self._has_queries.wait()
            await self._wire.lock.free()
            service = self._in_force()  # first, since a new conf ends the old one's queries
            if service and self._answers.unasked:
                await self._ask(service, self._answers.unasked.popleft())
            else:
                self._has_queries.clear()

    async def _ask_again(self) -> None:
        """The extender may change its mind while nothing changes in the cluster."""
        await self._wire.lock.free()
        service = self._in_force()
        if time.monotonic() >= self._nodes.last_call + self._active.tiers.policy.period:
            refused, self._refused = self._refused, set()
            for job in (job for job in refused if job.waiting):
                self._handle.wake(job)
                self._wake()
        for query in self._answers.standing():
            if service and self._answers.matters(query):
                await self._ask(service, query)

    async def _ask(self, service: Service, query: Query) -> None:
        answer = await vote_on(query, service, self._sessions, self._wire)
        await self._wire.lock.free()
        if self._answers.store(query, answer):
            self._wake()
