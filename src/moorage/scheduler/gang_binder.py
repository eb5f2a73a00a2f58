"""Binds a gang only after every member's pre-bind writes have succeeded."""

import asyncio

from moorage.engine import PodError
from moorage.engine.decisions import Bind, Placement
from moorage.engine.engine import Engine
from moorage.kube import errors
from moorage.runtime.engine_lock import EngineLock
from moorage.scheduler.binder import Binder
from moorage.scheduler.pre_bind import GangState

_MEMBER_LEFT = "a member of its gang was deleted, relabelled or bound elsewhere meanwhile"


class GangBinder:
    def __init__(self, engine: Engine, binder: Binder) -> None:
        self._engine = engine
        self._binder = binder
        self._preparing: dict[str, tuple[Bind, asyncio.Task[None]]] = {}  # by member

    def start(self, gang: Bind, tasks: asyncio.TaskGroup) -> None:
        if not any(placement.pre_bind_writes for placement in gang.placements):
            self._binder.start_gang(gang.placements, tasks)
            return
        task = tasks.create_task(self._prepare(gang, tasks))
        self._preparing.update({each.pod.uid: (gang, task) for each in gang.placements})

    def pod_changed(self, uid: str) -> None:
        if uid in self._preparing and self._has_left(uid):
            gang, task = self._preparing[uid]
            task.cancel()
            self._abandon(gang, _MEMBER_LEFT)

    def stop(self) -> None:
        for _, task in self._preparing.values():
            task.cancel()

    async def _prepare(self, gang: Bind, tasks: asyncio.TaskGroup) -> None:
        gang_state = GangState()
        try:
            async with asyncio.TaskGroup() as members:
                for placement in gang.placements:
                    members.create_task(self._prepare_member(placement, gang_state))
            await self._engine.cluster.shared(EngineLock).free()  # to hear of any member that left
            for placement in gang.placements:
                if self._engine.cluster.node_row(placement.node) is None:
                    raise PodError(f"node {placement.node} of its gang's plan was deleted")
        except* PodError as failed:
            self._abandon(gang, str(failed.exceptions[0]))
        else:
            self._forget(gang)
            self._binder.start_gang(gang.placements, tasks)

    async def _prepare_member(self, placement: Placement, gang_state: GangState) -> None:
        try:
            await self._binder.pre_bind.run(placement, gang_state)
        except errors.WriteRefused:
            raise
        except (PodError, errors.KubeError) as error:
            raise PodError(f"preparing its gang's member {placement.pod.key}: {error}") from error

    def _has_left(self, uid: str) -> bool:
        placement, now = self._engine.view.assumed(uid), self._engine.cluster.placed(uid)
        if placement is None or now is None:
            return True
        return now.shape.terminating or now.shape.gang != placement.pod.shape.gang

    def _abandon(self, gang: Bind, message: str) -> None:
        self._forget(gang)
        for placement in gang.placements:
            self._binder.refuse(placement, message)

    def _forget(self, gang: Bind) -> None:
        for placement in gang.placements:
            self._preparing.pop(placement.pod.uid, None)
