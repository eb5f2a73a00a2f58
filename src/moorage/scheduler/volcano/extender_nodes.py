"""A Volcano extender's verbs on nodes: predicate and prioritize."""

import asyncio
import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec

from moorage.engine import Candidate, PodInfo
from moorage.engine.decisions import NodeAnswer
from moorage.plugins.volcano.extender import PREDICATE, PRIORITIZE, Service
from moorage.scheduler.extenders.client import ExtenderError, lower_keys
from moorage.scheduler.volcano.extender_sessions import Sessions
from moorage.scheduler.volcano.extender_wire import Wire

_CALLS_AT_ONCE = 16
_ERROR, _UNSCHEDULABLE = 1, 2
_LARGEST_SCORE = 1e15  # so that sums stay finite


class _Verdict(msgspec.Struct):
    status: list[dict[str, Any]] | str = []  # later releases give one reason, and a code beside it
    code: int = 0

    def objections(self) -> list[tuple[Any, str]]:
        """Codes with reasons."""
        if isinstance(self.status, str):
            return [(self.code or _ERROR, self.status)] if self.status else []
        entries = lower_keys(self.status)
        return [(e["code"], str(e.get("reason") or "")) for e in entries if e.get("code")]


class _Scores(msgspec.Struct):
    nodescore: dict[str, float] = {}
    errormessage: str = ""


class NodeVerbs:
    """Each method raises `ExtenderError`, unless the extender is ignorable."""

    def __init__(self, sessions: Sessions, wire: Wire) -> None:
        self.last_call = 0.0
        self._sessions = sessions
        self._wire = wire

    async def ask_nodes(
        self, service: Service, pod: PodInfo, nodes: list[str], batch: int
    ) -> NodeAnswer:
        """The best nodes first, and on through the rest while none is allowed."""
        objections: dict[str, list[tuple[Any, str]]] = {}
        allowed: list[str] = []
        for start in range(0, len(nodes), batch):
            some = nodes[start : start + batch]
            objections |= await self._objections(service, pod, dict.fromkeys(some, ()))
            if allowed := [name for name in some if name not in objections]:
                break
        return NodeAnswer(
            set(allowed),
            {name: found[0][1] for name, found in objections.items()},
            frozenset(
                name
                for name, found in objections.items()
                if any(code != _UNSCHEDULABLE for code, _ in found)
            ),
            await self._scores(service, pod, allowed),
        )

    async def ask_victims(
        self, service: Service, pod: PodInfo, candidates: Sequence[Candidate]
    ) -> list[Candidate]:
        """Drop the candidates whose node the extender would refuse even without the victims."""
        victims = {each.node: {victim.uid for victim in each.victims} for each in candidates}
        objections = await self._objections(service, pod, victims)
        return [each for each in candidates if each.node not in objections]

    async def _objections(
        self, service: Service, pod: PodInfo, nodes: Mapping[str, Collection[str]]
    ) -> dict[str, list[tuple[Any, str]]]:
        """By refused node. Each of `nodes` has the UIDs of the pods to leave out of it."""
        found: dict[str, list[tuple[Any, str]]] = {}
        task, left = self._wire.task(pod), list(reversed(list(nodes)))
        failures: list[ExtenderError] = []

        async def ask(most: int) -> None:
            for _ in range(most):
                await self._wire.lock.free()
                if failures or not left:
                    return
                name = left.pop()
                if (node := self._wire.node(name, nodes[name])) is None:
                    continue
                request = {"task": task, "node": node}
                try:
                    verdict = await self._sessions.call(service, PREDICATE, request, _Verdict)
                except ExtenderError as error:
                    failures.append(error)
                    return
                finally:
                    self.last_call = time.monotonic()
                if objections := verdict.objections():
                    found[name] = objections

        if PREDICATE in service.verbs:
            await ask(1)  # alone, so that an extender that is down gets one call for a pod
            await asyncio.gather(*(ask(len(left)) for _ in range(_CALLS_AT_ONCE)))
        if failures and not service.ignorable:
            raise failures[0]
        return found

    async def _scores(self, service: Service, pod: PodInfo, nodes: list[str]) -> dict[str, float]:
        if PRIORITIZE not in service.verbs or len(nodes) < 2:
            return {}
        sent = await self._wire.nodes(nodes)
        request = {"task": self._wire.task(pod), "nodes": list(sent.values())}
        try:
            reply = await self._sessions.call(service, PRIORITIZE, request, _Scores)
            if reply.errormessage:
                raise self._sessions.error(service, PRIORITIZE, reply.errormessage)
        except ExtenderError:
            if service.ignorable:
                return {}
            raise
        return {
            name: max(-_LARGEST_SCORE, min(score, _LARGEST_SCORE))
            for name, score in reply.nodescore.items()
        }
