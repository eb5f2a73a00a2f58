"""Lends a pool's nodes to batch work while services are quiet, and takes them back."""

import asyncio
import time
from functools import partial
from itertools import islice
from typing import Any

import msgspec
import structlog

from moorage.api.access import Access, missing_right
from moorage.api.disruption import DISRUPTION_BUDGET
from moorage.api.duration import seconds
from moorage.api.katalyst.tide import FINALIZER, NODE_POOL, TIDE_NODE_POOL, TideNodePool
from moorage.api.meta import Kind
from moorage.api.node import NODE, Node
from moorage.api.pod import POD, UNFINISHED, Pod
from moorage.controllers.context import Context
from moorage.controllers.katalyst.finalizers import set_finalizers
from moorage.controllers.katalyst.needs import Needs
from moorage.controllers.katalyst.tide.marks import MARKS_ANNOTATION, MOVE_ANNOTATION
from moorage.controllers.katalyst.tide.moves import BudgetsAre, Move, Outcome, Times, decide
from moorage.controllers.katalyst.tide.node_writer import NodeWriter
from moorage.controllers.katalyst.tide.pool import Pool, selects
from moorage.controllers.katalyst.tide.settings import TideArgs
from moorage.controllers.katalyst.tide.validation import faults
from moorage.controllers.katalyst.tide.what_if import WhatIf, waiting
from moorage.controllers.katalyst.writes import checked
from moorage.controllers.loop import Loop
from moorage.controllers.status_writer import StatusWriter
from moorage.controllers.warner import Problem, Warner
from moorage.kube.informer import Informer, wait_whole
from moorage.runtime.controller import Requeue
from moorage.runtime.correlation import Reference
from moorage.runtime.engine_lock import EngineLock

log = structlog.get_logger()

_REPORTER = "tide"
_WRITES_A_PASS = 32
_SOON = Requeue(0.02)
_REST_FACTOR = 10  # a pool waits this many times as long as its last decision took
_FIT_INPUTS = "some of the objects that decide where a pod fits"
_BUDGETS = f"{missing_right([DISRUPTION_BUDGET])} (its moves ignore them)"
_HELD = {
    "online": "Services need a node back, but evicting its pods would exceed a disruption budget",
    "offline": "No node is lent, because evicting its pods would exceed a disruption budget",
}


class Tide:
    delay = 0.5  # pods are refused in bursts
    lull = 10.0  # the wait after a change that seldom matters, such as room on some other node

    def __init__(self, context: Context) -> None:
        manager = context.manager
        args: TideArgs = context.choice.args
        self._context, self._client = context, manager.client
        self._holds = seconds(args.min_online_time), seconds(args.min_offline_time)
        engine = context.new_engine()
        self._what_if, self._lock = WhatIf(engine, time.time), engine.cluster.shared(EngineLock)
        self._observe = self._lock.deferring(self._tell_engine)
        self._needs = Needs(context)
        self._pools = self._needs.informer(TIDE_NODE_POOL)
        self._nodes = manager.informers.of(NODE)
        pods = manager.informers.of(POD, UNFINISHED)
        self._others = [context.optional.of(kind) for kind in self._what_if.kinds]
        self._budgets = context.optional.of(DISRUPTION_BUDGET)
        self._inputs: list[Informer[Any]] = [self._nodes, pods, *self._others]
        self._node_writer = NodeWriter(manager.client, self._nodes.store)
        self._status = StatusWriter(manager.client, TIDE_NODE_POOL)
        self._warner = Warner(manager.events, _REPORTER)
        self._undecided: set[str] = set()
        self._not_before: dict[str, float] = {}
        self._one_at_a_time = asyncio.Lock()  # two pools must not count on the same room
        self._loop = Loop(
            context, checked(context, self._reconcile), self._pools.store.keys, self.delay
        )
        self._pools.subscribe(self._pool_changed)
        self._nodes.subscribe(self._node_changed)
        pods.subscribe(self._pod_changed)
        for informer in self._others:
            informer.subscribe(partial(self._observe, informer.kind))
            informer.do_without(self._access_changed)

    def _access_changed(self, _: Access) -> None:
        if self._budgets.access is Access.FORBIDDEN:
            self._needs.lack(_BUDGETS, "allow that, so that no move exceeds a budget")
        else:
            self._needs.have(_BUDGETS)
        self._loop.wake_all()

    def _pool_changed(self, old: TideNodePool | None, new: TideNodePool | None) -> None:
        if pool := new or old:
            self._status.changed(pool.key)
            self._loop.wake(pool.key, at_once=True)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old and new and _node_inputs(old) == _node_inputs(new):
            return
        self._observe(NODE, old, new)
        for name, pool in self._pools.store.items():
            for node in filter(None, (old, new)):
                if selects(pool, node) or node.metadata.labels.get(NODE_POOL) == name:
                    self._loop.wake(name)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        self._observe(POD, old, new)
        if waiting(new) == "unschedulable":
            for name in self._pools.store:
                self._loop.wake(name)

    def _tell_engine(self, kind: Kind[Any], old: Any, new: Any) -> None:
        if self._what_if.observe(kind, old, new):
            for name in self._undecided:
                self._loop.queue.add_after(name, self.lull)

    async def _reconcile(self, name: str) -> Requeue | None:
        if (rest := self._not_before.pop(name, 0) - time.monotonic()) > 0:
            self._not_before[name] = time.monotonic() + rest
            return Requeue(rest)
        async with self._one_at_a_time:
            await asyncio.gather(*(informer.recover() for informer in self._inputs))
            # A first list that keeps failing after its first page is never whole.
            await wait_whole(*(informer for informer in self._inputs if informer.synced))
            if self._node_writer.cache_is_behind:
                return Requeue()
            self._undecided.discard(name)
            source = self._pools.store.get(name)
            if source is None or not self._context.selects(source.metadata.labels):
                self._warner.report(name, [])
            elif not source.metadata.deletion_timestamp and (wrong := list(faults(source))):
                self._warn(source, "InvalidPool", wrong)
            else:
                return await self._arrange(source)
        return None

    async def _arrange(self, source: TideNodePool) -> Requeue | None:
        """Each step waits until the cache shows the last one."""
        nodes = self._nodes.store.values()
        if self._context.choice.selector:
            pool = Pool(source, (n for n in nodes if self._context.selects(n.metadata.labels)))
        else:
            pool = Pool(source, nodes)
        hold = partial(set_finalizers, self._client, TIDE_NODE_POOL, source, [FINALIZER])
        deleted = bool(source.metadata.deletion_timestamp)
        marks = {MARKS_ANNOTATION: pool.marks.encode()}
        if not deleted and await hold(held=True, annotations=marks):
            return None
        resting = self._node_writer.resting()
        due = (each for each in pool.changes(self._what_if.load) if each[0].key not in resting)
        if changes := list(islice(due, _WRITES_A_PASS)):
            await asyncio.gather(*(self._node_writer.write(*change) for change in changes))
            return _SOON
        unmarked = resting and any(pool.changes(self._what_if.load))
        retry = [min(resting.values())] if resting else []
        if deleted:
            if not unmarked:
                await hold(held=False)
            return _at_the_first_of(retry)
        requeue = await self._move_a_node(source, pool, retry)
        if (status := pool.status()) != source.status:
            await self._status.write(source, msgspec.to_builtins(status))
        return requeue

    async def _move_a_node(
        self, source: TideNodePool, pool: Pool, retry: list[float]
    ) -> Requeue | None:
        # A cache that is no longer followed may lack the very pods that a move would evict.
        if failing := [informer.kind for informer in self._inputs if informer.last_error]:
            kinds = ", ".join(map(repr, failing))
            fix = f"{kinds} can't be followed; if that lasts, allow list and watch"
            self._needs.lack(_FIT_INPUTS, fix)
        else:
            self._needs.have(_FIT_INPUTS)
        unseen = [informer.kind for informer in self._inputs if not _is_followed(informer)]
        if unseen:
            is_lasting = set(failing).issuperset(unseen)
            retry = [*retry, time.time() + (self.lull if is_lasting else self.delay)]
        if NODE in unseen or POD in unseen:
            return _at_the_first_of(retry)
        outcome = await self._lock.run(partial(self._decide, pool))
        if outcome.move:
            self._warner.report(pool.name, [])
            if await self._node_writer.write(outcome.move.node, outcome.move.wanted):
                self._announce(source, outcome.move)
            return _SOON
        self._warn(source, "HeldByBudget", [_HELD[side] for side in outcome.held_by_budget])
        return _at_the_first_of([*outcome.due, *retry])

    def _decide(self, pool: Pool) -> Outcome:
        started, times = time.process_time(), Times(time.time(), *self._holds)
        self._what_if.set_access(
            {i.kind: i.access if _is_followed(i) else Access.FORBIDDEN for i in self._others}
        )
        budgets: BudgetsAre = "known" if _is_followed(self._budgets) else "behind"
        if self._budgets.access is Access.FORBIDDEN:
            budgets = "forbidden"
        outcome = decide(pool, self._what_if, times, self._node_writer.resting(), budgets)
        rest = _REST_FACTOR * (time.process_time() - started)
        self._not_before[pool.name] = time.monotonic() + rest
        if outcome.undecided and not outcome.move:
            self._undecided.add(pool.name)
        return outcome

    def _announce(self, source: TideNodePool, move: Move) -> None:
        reason = "NodeLent" if move.side == "offline" else "NodeTakenBack"
        note = f"Node {move.node.key} is now {move.side}: {move.why}; pods to evict: {move.evicts}"
        log.info("A node changed side", pool=source.key, node=move.node.key, side=move.side)
        self._context.manager.events.record(
            Reference.to(TIDE_NODE_POOL, source),
            "Normal",
            reason,
            "Moving",
            note,
            related=Reference.to(NODE, move.node),
            controller=_REPORTER,
        )

    def _warn(self, source: TideNodePool, reason: str, notes: list[str]) -> None:
        regarding = Reference.to(TIDE_NODE_POOL, source)
        self._warner.report(source.key, [Problem(regarding, reason, note) for note in notes])


def build(context: Context) -> None:
    Tide(context)


def _is_followed(informer: Informer[Any]) -> bool:
    return informer.synced and informer.whole and not informer.may_be_behind


def _node_inputs(node: Node) -> object:
    meta = node.metadata
    move = meta.annotations.get(MOVE_ANNOTATION)
    return meta.labels, move, node.spec, node.status.allocatable, node.is_not_ready


def _at_the_first_of(times: list[float]) -> Requeue | None:
    return Requeue(min(times) - time.time()) if times else None
