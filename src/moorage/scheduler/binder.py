"""Turns placements into bindings, and never frees the room of a pod that might be bound."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from typing import Literal

import structlog

from moorage.api.pod import POD
from moorage.engine import PodError
from moorage.engine.decisions import Placement
from moorage.engine.engine import Engine
from moorage.kube import errors
from moorage.kube.client import Client
from moorage.kube.informer import Informers
from moorage.runtime.engine_lock import EngineLock
from moorage.scheduler.extenders.client import ExtenderError
from moorage.scheduler.extenders.group import KubeExtenders
from moorage.scheduler.failures import DOUBT_SECONDS, is_passing, is_turned_away, is_webhook_failure
from moorage.scheduler.metrics import SchedulerMetrics
from moorage.scheduler.pre_bind import GangState, PreBind
from moorage.scheduler.reporter import Reporter
from moorage.scheduler.status import read_pod

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0
_SET_ASIDE_SECONDS = 60.0  # longer than a webhook's longest timeout and a pod's usual backoff

Outcome = Literal["settled", "again", "unreachable"]

log = structlog.get_logger()


class _Delivery:
    """What is known about one placement's binding, across its sends."""

    __slots__ = ("doubt_until", "final_refusal", "in_gang", "node_uid", "placement")

    def __init__(self, placement: Placement, node_uid: str | None, in_gang: bool) -> None:
        self.placement = placement
        self.in_gang = in_gang
        self.node_uid = node_uid
        self.doubt_until = -math.inf  # a send whose outcome is unknown may commit until then
        self.final_refusal = ""  # set when there must be no further send

    @property
    def in_doubt(self) -> bool:
        """Whether an earlier send, which got no clear answer, may yet bind the pod."""
        return time.monotonic() < self.doubt_until


class Binder:
    doubt_seconds = DOUBT_SECONDS

    def __init__(
        self,
        engine: Engine,
        client: Client,
        informers: Informers,
        extenders: KubeExtenders,
        reporter: Reporter,
        metrics: SchedulerMetrics,
        *,
        limit: int,
        wake: Callable[[], None],
    ) -> None:
        self._engine = engine
        self._lock = engine.cluster.shared(EngineLock)
        self._client = client
        self.pre_bind = PreBind(client, informers, reporter, engine.cluster.features)
        self._extenders = extenders
        self._reporter = reporter
        self._metrics = metrics
        self._wake = wake
        self._limit = limit
        self._slots = asyncio.Semaphore(limit)
        self._queued = 0  # being sent, or waiting for a slot
        # A webhook that hangs would fill every slot, so a namespace where one failed uses these.
        self._side_slots = asyncio.Semaphore(limit)
        self._set_aside_until: dict[str, float] = {}
        self._preparing: dict[str, asyncio.Task[None]] = {}
        self._stopping = False

    @property
    def busy(self) -> bool:
        return self._queued > 0

    @property
    def backed_up(self) -> bool:
        return self._queued > self._limit

    @property
    def full(self) -> bool:
        """Deciding runs a little ahead of sending, so that both work in batches."""
        return self._queued >= 2 * self._limit

    def start(self, placement: Placement, tasks: asyncio.TaskGroup) -> None:
        self._start(placement, tasks, in_gang=False)

    def start_gang(self, placements: Sequence[Placement], tasks: asyncio.TaskGroup) -> None:
        """Its members come with their pre-bind work done, and are sent even after `stop`.

        Only so many of them queue at once, or other pods would wait for all of a large gang.
        """
        turns = asyncio.Semaphore(self._limit) if len(placements) > 2 * self._limit else None
        for placement in placements:
            self._start(placement, tasks, in_gang=True, turns=turns)

    def _start(
        self,
        placement: Placement,
        tasks: asyncio.TaskGroup,
        *,
        in_gang: bool,
        turns: asyncio.Semaphore | None = None,
    ) -> None:
        delivery = _Delivery(placement, self._node_uid(placement.node), in_gang)
        by_extender = self._extenders.binds(placement.pod)
        # Pre-bind work and extenders may be slow, so neither counts against the limit.
        if placement.pre_bind_writes and not in_gang:
            task = tasks.create_task(self._prepare_and_bind(delivery, by_extender))
            self._preparing[placement.pod.uid] = task
        elif by_extender:
            tasks.create_task(self._bind_prepared(delivery, by_extender))
        elif turns:
            tasks.create_task(self._bind_in_turn(delivery, turns))
        else:
            self._queued += 1
            tasks.create_task(self._bind(delivery))

    def pod_changed(self, uid: str) -> None:
        if uid in self._preparing and not self._engine.view.assumed(uid):
            self._preparing.pop(uid).cancel()

    def stop(self) -> None:
        """Start nothing more. Sends in flight, or in doubt, are seen to their end."""
        self._stopping = True
        for task in self._preparing.values():
            task.cancel()

    async def _prepare_and_bind(self, delivery: _Delivery, by_extender: bool) -> None:
        placement = delivery.placement
        pod, started = placement.pod, time.monotonic()
        try:
            await self.pre_bind.run(placement, GangState())
        except errors.WriteRefused:
            raise
        except (PodError, errors.KubeError) as error:
            self._time("PreBind", "Error", placement, started)
            self.refuse(placement, str(error))
            return
        finally:
            self._preparing.pop(pod.uid, None)
        self._time("PreBind", "Success", placement, started)
        await self._bind_prepared(delivery, by_extender)

    async def _bind_prepared(self, delivery: _Delivery, by_extender: bool) -> None:
        if by_extender and await self._bind_by_extender(delivery):
            return
        self._queued += 1
        await self._bind(delivery)

    async def _bind_in_turn(self, delivery: _Delivery, turns: asyncio.Semaphore) -> None:
        async with turns:
            await self._bind_prepared(delivery, by_extender=False)

    async def _bind_by_extender(self, delivery: _Delivery) -> bool:
        """Whether that settled it."""
        placement = delivery.placement
        try:
            if await self._extenders.bind(placement, lambda: self._may_send(delivery)):
                self._reporter.bound(placement)
                return True
        except ExtenderError as error:
            if error.may_have_acted:
                delivery.doubt_until = time.monotonic() + self.doubt_seconds
            if not error.ignorable:
                delivery.final_refusal = str(error)
        return False

    async def _bind(self, delivery: _Delivery) -> None:
        """The caller has counted this in `_queued`."""
        pause = _FIRST_PAUSE
        while True:
            try:
                async with self._slots:
                    aside = self._is_set_aside(delivery.placement)
                    outcome = None if aside else await self._send_until_answered(delivery)
            finally:
                self._queued -= 1
                if not self.backed_up:
                    self._wake()
            if aside:
                async with self._side_slots:
                    outcome = await self._send_until_answered(delivery)
            if outcome == "settled":
                return
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
            self._queued += 1

    async def _send_until_answered(self, delivery: _Delivery) -> Outcome:
        """It keeps its slot through an outage, in which no other pod could be bound either."""
        pause = _FIRST_PAUSE
        while (outcome := await self._send(delivery)) == "unreachable":
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        return outcome

    def _is_set_aside(self, placement: Placement) -> bool:
        until = self._set_aside_until.get(placement.pod.pod.metadata.namespace)
        return until is not None and time.monotonic() < until

    def _set_aside(self, placement: Placement) -> None:
        now = time.monotonic()
        current = {name: until for name, until in self._set_aside_until.items() if until > now}
        current[placement.pod.pod.metadata.namespace] = now + _SET_ASIDE_SECONDS
        self._set_aside_until = current

    def _node_uid(self, name: str) -> str | None:
        cluster = self._engine.cluster
        node = cluster.nodes[cluster.rows[name]] if name in cluster.rows else None
        return None if node is None else node.metadata.uid

    def _may_send(self, delivery: _Delivery) -> bool:
        wanted = delivery.in_doubt or delivery.in_gang or not self._stopping
        return wanted and self._engine.is_assumed(delivery.placement)

    async def _send(self, delivery: _Delivery) -> Outcome:
        placement, cluster = delivery.placement, self._engine.cluster
        if not self._may_send(delivery):
            row = cluster.pod_rows.get(placement.pod.uid)
            watched = not self._engine.is_assumed(placement) and row is not None
            if watched and delivery.in_doubt and cluster.names[row or 0] == placement.node:
                self._reporter.bound(placement)  # only the reply was lost
            return "settled"
        # A new node of the same name may be smaller. In doubt, though, only a resend can settle it.
        node_uid = self._node_uid(placement.node)
        if node_uid is None or (node_uid != delivery.node_uid and not delivery.in_doubt):
            return await self._after_refusal(delivery, f"node {placement.node} was deleted")
        if delivery.final_refusal:
            return await self._after_refusal(delivery, delivery.final_refusal)
        meta, started = placement.pod.pod.metadata, time.monotonic()
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": meta.name, "namespace": meta.namespace, "uid": meta.uid},
            "target": {"kind": "Node", "name": placement.node},
        }
        try:
            await self._client.create(
                POD, binding, meta.namespace, name=meta.name, subresource="binding"
            )
        except errors.WriteRefused:
            raise
        except errors.KubeError as error:
            self._time("Bind", "Error", placement, started)
            return await self._after_error(delivery, error)
        self._time("Bind", "Success", placement, started)
        self._reporter.bound(placement)
        return "settled"

    async def _after_error(self, delivery: _Delivery, error: errors.KubeError) -> Outcome:
        turned_away = is_turned_away(error)
        if error.after_unknown_outcome or (error.may_have_committed and not turned_away):
            delivery.doubt_until = time.monotonic() + self.doubt_seconds
        if is_webhook_failure(error):
            self._set_aside(delivery.placement)
        if turned_away or isinstance(error, errors.Conflict) or not is_passing(error):
            message = f'running Bind plugin "DefaultBinder": {error}'
            return await self._after_refusal(delivery, message)
        log.warning("Binding again", pod=delivery.placement.pod.key, err=str(error))
        own_fault = isinstance(error, errors.ApiError) and error.code == 500
        return "again" if own_fault else "unreachable"

    async def _after_refusal(self, delivery: _Delivery, message: str) -> Outcome:
        """A refusal can mean that the pod is bound already, even by our own earlier send."""
        placement, in_doubt = delivery.placement, delivery.in_doubt
        try:
            pod = await read_pod(self._client, placement.pod.pod)
        except errors.KubeError as error:
            log.warning("Cannot read a refused pod", pod=placement.pod.key, err=str(error))
            if in_doubt or is_passing(error):
                return "again"
            pod = placement.pod.pod  # no send of ours bound it, and the watch shows anyone else's
        await self._lock.free()
        if pod is not None and pod.spec.node_name:
            if self._engine.is_assumed(placement):
                self._engine.observe(POD, None, pod)
            if pod.spec.node_name == placement.node:
                self._reporter.bound(placement)
        elif pod is None or pod.metadata.deletion_timestamp:
            self._engine.binding_failed(placement, message)  # the watch will take it off the queue
        elif in_doubt:
            return "again"
        else:
            self.refuse(placement, message)
        self._wake()
        return "settled"

    def refuse(self, placement: Placement, message: str) -> None:
        self._lock.deferring(self._refuse)(placement, message)

    def _refuse(self, placement: Placement, message: str) -> None:
        if rejection := self._engine.binding_failed(placement, message):
            self._reporter.rejected([rejection], time.monotonic() - placement.started)
        self._wake()

    def _time(self, stage: str, status: str, placement: Placement, started: float) -> None:
        self._metrics.stage(stage, status, placement.profile.name, time.monotonic() - started)
