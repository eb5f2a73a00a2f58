"""Writes each Queue's `status.allocated`: what its running pods request, its children's too."""

from collections.abc import Callable

from moorage.api.amounts import amounts_of, sum_of
from moorage.api.quantity import QuantityError, ResourceList, format_amount
from moorage.api.requests import CPU, MEMORY, Amounts
from moorage.api.volcano import QUEUE, ROOT_QUEUE
from moorage.kube.updates import Updater
from moorage.plugins.volcano.framework.job import JobQueue
from moorage.plugins.volcano.framework.ledger import Jobs
from moorage.plugins.volcano.framework.queue_tree import QueueTree
from moorage.runtime.controller import Controller, own_key
from moorage.runtime.manager import Manager
from moorage.scheduler.deferred import Deferred


class QueueAllocated:
    def __init__(self, manager: Manager, jobs: Jobs, busy: Callable[[], bool]) -> None:
        self._jobs, self._tree = jobs, (-1, QueueTree({}))
        self._updater = Updater(manager.client, manager.informers, QUEUE, "status")
        self._said: dict[str, tuple[str, Amounts]] = {}  # by name: its UID, and our last figures
        controller = Controller(manager, "volcano-queue-allocated", self._write)
        queues = controller.watch(QUEUE, own_key)
        self._keys, self._queues = controller.queue, queues.store
        # One change can reach any queue: the one that a job has left, or a former ancestor.
        later = Deferred[None](self._review_all, busy)
        self._jobs.watchers.append(lambda _: later.add(None))
        queues.subscribe(lambda old, new: later.add(None))

    def _review_all(self, _: None) -> None:
        for name, (_uid, said) in self._said.items():
            if (queue := self._jobs.queues.get(name)) and self._running(queue) != said:
                self._keys.add(name)

    def _running(self, queue: JobQueue) -> Amounts:
        jobs = self._jobs
        if self._tree[0] != jobs.queues_version:
            self._tree = (jobs.queues_version, QueueTree(jobs.queues))
        is_root = queue.name == ROOT_QUEUE
        below = jobs.queues.values() if is_root else self._tree[1].below(queue)
        # Where the conf nests queues, a parent's sums include its children's already.
        return sum_of(each.running for each in below if each is queue or each.parent is None)

    async def _write(self, name: str) -> None:
        item, queue = self._queues.get(name), self._jobs.queues.get(name)
        if item is None or queue is None:
            self._said.pop(name, None)
            return
        running, stored = self._running(queue), item.status.allocated
        # Another scheduler may count other pods, and the two must not overwrite each other.
        if stored is not None and self._said.get(name) == (item.metadata.uid, running):
            return
        if stored is None or _amounts(stored) != running:
            if (document := self._updater.current(name)) is None:
                return
            allocated = {r: format_amount(r, n) for r, n in ({CPU: 0, MEMORY: 0} | running).items()}
            status = (document.get("status") or {}) | {"allocated": allocated}
            if not await self._updater.write(name, document | {"status": status}):
                return
        self._said[name] = (item.metadata.uid, running)


def _amounts(resources: ResourceList) -> Amounts | None:
    try:
        return sum_of([amounts_of(resources)])
    except QuantityError:
        return None
