"""Creates the default Queue, once. Its jobs do not wait for that."""

import asyncio
import contextlib

import structlog

from moorage.api.volcano import QUEUE
from moorage.kube import errors
from moorage.runtime.manager import Manager

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 300.0

log = structlog.get_logger()


class DefaultQueue:
    def __init__(self, manager: Manager, name: str) -> None:
        self._client, self._name = manager.client, name
        self._queues = manager.informers.of(QUEUE)
        manager.add("the default queue", self)

    async def lead(self, stopping: asyncio.Event) -> None:
        pause = _FIRST_PAUSE
        while not stopping.is_set() and self._name not in self._queues.store:
            # Its CRD may come later, and so may the webhook that must admit it.
            if self._queues.served:
                if await self._create():
                    break
                pause = min(2 * pause, _LONGEST_PAUSE)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), pause)
        await stopping.wait()

    async def _create(self) -> bool:
        queue = {
            "apiVersion": QUEUE.api_version,
            "kind": QUEUE.name,
            "metadata": {"name": self._name},
            "spec": {"weight": 1, "reclaimable": True},
        }
        try:
            await self._client.create(QUEUE, queue)
        except errors.AlreadyExists:
            pass
        except errors.WriteRefused:
            raise
        except errors.KubeError as error:
            log.warning("Cannot create the default queue yet", queue=self._name, err=str(error))
            return False
        return True
