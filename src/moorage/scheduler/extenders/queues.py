"""Puts the engine's questions to the extenders without holding up other pods."""

import asyncio
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any, Protocol

from moorage.engine import Candidate, PodError, PodInfo, decisions
from moorage.engine.decisions import Ask, Decision, NodeAnswer, NodeQuestion
from moorage.engine.engine import Engine
from moorage.plugins.preemption.victims import best_first
from moorage.runtime.engine_lock import EngineLock
from moorage.scheduler.extenders.client import ExtenderError

_FEWEST_NODES = 100

_Queue = asyncio.PriorityQueue[tuple[Any, int, Ask]]


class Extenders(decisions.Extenders, Protocol):
    """Of either protocol, kube-scheduler's or Volcano's. Asking may raise `ExtenderError`."""

    def concerned(self, pod: PodInfo) -> Hashable:
        """The same for pods that the same extenders have a say about."""

    async def ask_nodes(self, pod: PodInfo, nodes: list[str], batch: int) -> NodeAnswer: ...

    async def ask_victims(
        self,
        pod: PodInfo,
        candidates: Sequence[Candidate],
        pod_on: Callable[[str, str], PodInfo | None],
    ) -> Sequence[Candidate]: ...


def batch_size(nodes: int, percentage: int) -> int:
    """How many nodes an extender is sent at once. A percentage of 0 adapts to the cluster."""
    return max(_FEWEST_NODES, nodes * (percentage or max(5, 50 - nodes // 125)) // 100)


class ExtenderQueues:
    """Pods that concern the same extenders share a queue, and are asked about one at a time.

    Extenders keep state, and are written for a scheduler that asks about one pod at a time.
    """

    def __init__(
        self,
        engine: Engine,
        extenders: Extenders,
        percentages: Mapping[str, int],
        act: Callable[[Decision | None, float], None],
    ) -> None:
        self._engine = engine
        self._lock = engine.cluster.shared(EngineLock)
        self._extenders = extenders
        self._percentages = percentages  # by profile
        self._act = act
        self._queues: dict[Hashable, _Queue] = {}
        self._unserved: asyncio.Queue[_Queue] = asyncio.Queue()
        self._arrival = count()

    def submit(self, ask: Ask) -> None:
        question = ask.first
        concerned = self._extenders.concerned(question.pod)
        if concerned not in self._queues:
            self._queues[concerned] = asyncio.PriorityQueue()
            self._unserved.put_nowait(self._queues[concerned])
        rank = question.profile.queue_sort.sort_key(question.pod)
        self._queues[concerned].put_nowait((rank, next(self._arrival), ask))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(self._serve(await self._unserved.get()))

    async def _serve(self, queue: _Queue) -> None:
        while True:
            _, _, ask = await queue.get()
            started = time.monotonic()
            try:
                go_on = await self._ask(ask)
            except (ExtenderError, PodError) as error:
                go_on = partial(self._engine.question_failed, ask, str(error))
            await self._lock.run(partial(self._conclude, go_on, started))
            await asyncio.sleep(0)

    def _conclude(self, go_on: Callable[[], Decision | None], started: float) -> None:
        self._act(go_on(), time.monotonic() - started)

    async def _ask(self, ask: Ask) -> Callable[[], Decision | None]:
        """Gives the way to tell the engine of the answer."""
        engine, question, pod = self._engine, ask.first, ask.first.pod
        if ask.gang:
            return partial(engine.answer_nodes, ask, await self._ask_for_gang(ask.nodes))
        if isinstance(question, NodeQuestion):
            percentage = self._percentages.get(question.profile.name, 0)
            batch = batch_size(engine.cluster.node_count, percentage)
            answer = await self._extenders.ask_nodes(pod, await self._nodes_for(question), batch)
            return partial(engine.answer_nodes, ask, [answer])
        await self._lock.free()
        candidates = question.result.candidates
        # A copy, since the reply may come while a decision has lifted some of them.
        pods = {each.node: self._pods_on(each.node) for each in candidates}
        accepted = await self._extenders.ask_victims(
            pod, candidates, lambda node, uid: pods.get(node, {}).get(uid)
        )
        return partial(engine.answer_victims, ask, best_first(accepted))

    async def _ask_for_gang(self, members: Sequence[NodeQuestion]) -> list[NodeAnswer]:
        """A gang may need many nodes, so every member is asked about all of them."""
        answers: list[NodeAnswer] = []
        for member in members:
            nodes, member.nodes = await self._nodes_for(member), []
            answer = await self._extenders.ask_nodes(member.pod, nodes, max(len(nodes), 1))
            answers.append(answers[-1] if answers and answers[-1] == answer else answer)
        return answers

    async def _nodes_for(self, question: NodeQuestion) -> list[str]:
        return await self._lock.run(partial(self._engine.nodes_for, question))

    def _pods_on(self, node: str) -> dict[str, PodInfo]:
        row = self._engine.cluster.rows.get(node)
        return {} if row is None else dict(self._engine.cluster.pods[row])
