"""Ready pods in order: the best queue's best job's best task."""

from collections.abc import Callable
from typing import Any

from moorage.engine.cache.shape import PodInfo
from moorage.engine.queue.queued_pod import QueuedPod
from moorage.heap import KeyedHeap
from moorage.plugins.volcano.framework.job import Job, JobQueue
from moorage.plugins.volcano.framework.ledger import Jobs
from moorage.plugins.volcano.framework.tiers import Tiers


class Lane:
    """Jobs that have no queue go first, since all that they get is an explanation."""

    def __init__(self, jobs: Jobs, tiers: Tiers, borrows: Callable[[PodInfo], bool]) -> None:
        self.entries: dict[str, tuple[QueuedPod, Job]] = {}
        self._ledger = jobs
        self._tiers = tiers
        self._borrows = borrows
        self._tasks: dict[Job, KeyedHeap[str]] = {}
        self._jobs: dict[JobQueue | None, KeyedHeap[Job]] = {}
        self._filed_under: dict[Job, JobQueue | None] = {}
        self._queue_ranks: dict[JobQueue, tuple[object, Any]] = {}

    def add(self, entry: QueuedPod, job: Job) -> None:
        self.entries[entry.pod.uid] = (entry, job)
        if job not in self._tasks:
            self._tasks[job] = KeyedHeap()
            self._file(job)
        self._tasks[job].push(entry.pod.uid, self._tiers.task_rank(entry.pod))

    def discard(self, uid: str) -> None:
        _, job = self.entries.pop(uid)
        self._tasks[job].discard(uid)
        if not self._tasks[job]:
            del self._tasks[job]
            self._unfile(job)

    def pop(self) -> QueuedPod:
        queues = self._jobs
        queue = next(iter(queues)) if len(queues) == 1 else min(queues, key=self._rank)
        entry = self._first_of(queue)
        self.discard(entry.pod.uid)
        return entry

    def rerank(self, job: Job) -> None:
        if job in self._tasks:
            if self._filed_under[job] is not job.queue:
                self._unfile(job)
            self._file(job)

    def rerank_all(self) -> None:
        for job in self._tasks:
            self.rerank(job)

    def _first_of(self, queue: JobQueue | None) -> QueuedPod:
        return self.entries[self._tasks[self._jobs[queue].first()].first()][0]

    def _file(self, job: Job) -> None:
        self._filed_under[job] = job.queue
        rank = self._tiers.job_rank(job) if job.queue else ()
        self._jobs.setdefault(job.queue, KeyedHeap()).push(job, rank)

    def _unfile(self, job: Job) -> None:
        queue = self._filed_under.pop(job)
        self._jobs[queue].discard(job)
        if not self._jobs[queue]:
            del self._jobs[queue]
            if queue is not None:
                self._queue_ranks.pop(queue, None)

    def _rank(self, queue: JobQueue | None) -> Any:
        if queue is None:
            return ()
        ledger, known = self._ledger, self._queue_ranks.get(queue)
        joint = self._tiers.orders_queues_jointly
        version = ledger.version if joint else (ledger.demand_version, queue.version)
        pod = self._first_of(queue).pod
        if known is None or known[0] != (version, pod.shape):
            # A borrower that went first would be reclaimed from at once.
            borrows = self._tiers.policy.reclaims and self._borrows(pod)
            priority, *rest = self._tiers.queue_rank(queue)
            known = self._queue_ranks[queue] = ((version, pod.shape), (priority, borrows, *rest))
        return known[1]
