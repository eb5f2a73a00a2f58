"""Creates the default Queue, and the Queue `root` once another names it as its parent.

Volcano's controller does that to every queue from 1.11 on. No job waits for either creation.
"""

from collections.abc import Iterator
from contextlib import suppress

from moorage.api.volcano import QUEUE, ROOT_QUEUE, Queue
from moorage.kube import errors
from moorage.runtime.controller import Controller, Requeue
from moorage.runtime.manager import Manager

_CRD_POLL_SECONDS = 1.0


class BuiltInQueues:
    def __init__(self, manager: Manager, default: str) -> None:
        self._client = manager.client
        controller = Controller(manager, "volcano-built-in-queues", self._create)
        self._queues = controller.watch(QUEUE, _root_if_named)
        controller.queue.add(default)

    async def _create(self, name: str) -> Requeue | None:
        """A failure is retried, since the webhook that must admit it may start later."""
        if not self._queues.served:
            return Requeue(_CRD_POLL_SECONDS)
        if name not in self._queues.store:
            queue = {
                "apiVersion": QUEUE.api_version,
                "kind": QUEUE.name,
                "metadata": {"name": name},
                "spec": {"weight": 1, "reclaimable": name != ROOT_QUEUE},
            }
            with suppress(errors.AlreadyExists):
                await self._client.create(QUEUE, queue)
        return None


def _root_if_named(queue: Queue) -> Iterator[str]:
    if queue.spec.parent == ROOT_QUEUE:
        yield ROOT_QUEUE
