"""kube-scheduler's extenders: which of them a pod concerns, and how their answers combine."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence

import structlog

from moorage.api.node import NODE
from moorage.api.pod import Pod
from moorage.engine import Candidate, PodInfo
from moorage.engine.decisions import NodeAnswer, Placement
from moorage.kube.informer import Informer
from moorage.runtime.manager import Manager
from moorage.scheduler.extenders.client import ExtenderError
from moorage.scheduler.extenders.extender import Extender
from moorage.scheduler.extenders.settings import ExtenderSettings

_BINDS_AT_ONCE = 16

log = structlog.get_logger()


class KubeExtenders:
    def __init__(
        self,
        settings: Sequence[ExtenderSettings],
        pods: Callable[[Callable[[Pod], bool] | None], Informer[Pod]],
        manager: Manager,
    ) -> None:
        """`pods` gives the pod informer, given which pods' JSON it must keep."""
        whole = [each for each in settings if not each.node_cache_capable]
        self._needs_victims = any(each.preempt_verb for each in whole)
        needs_nodes = any(each.filter_verb or each.prioritize_verb for each in whole)
        raw_pod = pods(self._is_sent if settings else None).raw
        raw_node = manager.informers.of(
            NODE, keep_raw=(lambda _: True) if needs_nodes else None
        ).raw
        ordered = sorted(settings, key=lambda each: each.ignorable)
        self._all = [Extender(each, raw_pod, raw_node) for each in ordered]
        self._binder = next((each for each in self._all if each.settings.bind_verb), None)
        self._bind_slots = asyncio.Semaphore(_BINDS_AT_ONCE)
        self._client = manager.client
        self.leaves_out: Callable[[PodInfo], bool] = lambda _: False  # pods of Volcano's profiles

    async def __aenter__(self) -> None:
        pass

    async def __aexit__(self, *_: object) -> None:
        for extender in self._all:
            await extender.client.close()

    def concerned(self, pod: PodInfo) -> tuple[Extender, ...]:
        if not self._all or self.leaves_out(pod):
            return ()
        return tuple(extender for extender in self._all if extender.manages(pod.shape.spec))

    def judge_nodes(self, pod: PodInfo) -> bool:
        return any(
            e.settings.filter_verb or e.settings.prioritize_verb for e in self.concerned(pod)
        )

    def judge_victims(self, pod: PodInfo) -> bool:
        return any(extender.settings.preempt_verb for extender in self.concerned(pod))

    def binds(self, pod: PodInfo) -> bool:
        return self._binder is not None and self._binder in self.concerned(pod)

    async def ask_nodes(self, pod: PodInfo, nodes: list[str], batch: int) -> NodeAnswer:
        """Send the best nodes first, and go on through the rest while none is allowed."""
        refused: dict[str, str] = {}
        unresolvable: set[str] = set()
        allowed: list[str] = []
        for start in range(0, len(nodes), batch):
            allowed = nodes[start : start + batch]
            for extender in self.concerned(pod):
                if not extender.settings.filter_verb or not allowed:
                    continue
                try:
                    answer = await extender.filter(pod, allowed)
                except ExtenderError as error:
                    _pass_over(error)
                    continue
                allowed = [name for name in allowed if name in answer.allowed]
                refused |= answer.refused
                unresolvable |= answer.unresolvable
            if allowed:
                break
        scores = await self._scores(pod, allowed) if len(allowed) > 1 else {}
        return NodeAnswer(set(allowed), refused, frozenset(unresolvable), scores)

    async def ask_victims(
        self,
        pod: PodInfo,
        candidates: Sequence[Candidate],
        pod_on: Callable[[str, str], PodInfo | None],
    ) -> Sequence[Candidate]:
        for extender in self.concerned(pod):
            try:
                if candidates and extender.settings.preempt_verb:
                    candidates = await extender.preempt(pod, candidates, pod_on)
                elif candidates and extender.settings.filter_verb:
                    # Its filter has not seen these nodes, and might refuse one after the evictions.
                    answer = await extender.filter(pod, [each.node for each in candidates])
                    candidates = [each for each in candidates if each.node in answer.allowed]
            except ExtenderError as error:
                _pass_over(error)
        return candidates

    async def bind(self, placement: Placement, still_wanted: Callable[[], bool]) -> bool:
        """False if nothing was sent. The extender writes for us, so our own guards apply."""
        async with self._bind_slots:
            if self._binder is None or self._client.dry_run or not still_wanted():
                return False
            self._client.check_may_write()
            await self._binder.bind(placement)
        return True

    async def _scores(self, pod: PodInfo, nodes: list[str]) -> dict[str, int]:
        async def ask(extender: Extender) -> dict[str, int]:
            try:
                return await extender.prioritize(pod, nodes)
            except ExtenderError as error:  # a score is never worth a failed attempt
                log.warning("Going on without an extender's scores", err=str(error))
                return {}

        total: Counter[str] = Counter()
        scoring = [each for each in self.concerned(pod) if each.settings.prioritize_verb]
        for scores in await asyncio.gather(*map(ask, scoring)):
            total.update(scores)
        return total

    def _is_sent(self, pod: Pod) -> bool:
        if pod.spec.node_name:
            return self._needs_victims
        return any(extender.manages(pod.spec) for extender in self._all)


def _pass_over(error: ExtenderError) -> None:
    if not error.ignorable:
        raise error
    log.warning("Going on without an ignorable extender", err=str(error))
