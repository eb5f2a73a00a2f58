"""Pods within a quota go first. Spare room then goes to the queue that has had least lately."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from moorage.api.pod import Pod
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.decisions import Cause, Decision, Evict
from moorage.engine.placement.run_times import RunTimes
from moorage.engine.placement.state import EngineState
from moorage.engine.queue.fair_share_order import FairShareOrder
from moorage.engine.queue.order import TimedOrder
from moorage.engine.queue.queued_pod import QueuedPod
from moorage.plugins.queues.ledger import QueueLedger
from moorage.plugins.queues.shares import claims_of
from moorage.plugins.queues.tree import Queue

_RERANK_SECONDS = 10.0  # recent use changes with time alone


@dataclass(frozen=True, slots=True)
class _Batch:
    """Active pods that go one after another: a gang's, or those of one shape."""

    queue: Queue | None
    likeness: Hashable
    rank: Any = field(compare=False)


class QueueOrder(TimedOrder):
    """Within a queue, pods go as they would without queues, but for those that were evicted."""

    keeps_places = True

    def __init__(self, state: EngineState) -> None:
        self._state = state
        self._ledger = state.cluster.index(QueueLedger)
        self._replacements = self._ledger.replacements
        self._order: FairShareOrder[Queue, _Batch] = FairShareOrder(self, state.cluster.priority_of)
        self._tree_version = self._ledger.tree_version
        self._ranked_at = -math.inf

    # The active pods.

    def __len__(self) -> int:
        return len(self._order.entries)

    def __contains__(self, uid: str) -> bool:
        return uid in self._order.entries

    def add(self, entry: QueuedPod) -> None:
        shape = entry.pod.shape
        is_back = self._replacements.includes(entry.pod)
        likeness = shape.gang or shape, shape.priority, is_back, entry.turn
        batch = _Batch(self._ledger.chosen_by(shape), likeness, self.rank_among_alike(entry))
        self._order.add(entry, batch)

    def discard(self, uid: str) -> None:
        self._order.discard(uid)

    def pop(self) -> QueuedPod | None:
        order, changed, now = self._order, self._ledger.changed, self._state.clock()
        if not order.entries:
            changed.clear()
            return None
        if now >= self._ranked_at + _RERANK_SECONDS:
            self._ranked_at = now
            order.rerank_queues()
        while changed:
            order.outdate(changed.popitem()[0])
        return order.pop()

    def foremost(self) -> Iterable[str]:
        return self._order.entries

    def comes_next(self, shape: Shape) -> bool:
        return self._order.has_more_like_the_last

    def rank_among_alike(self, entry: QueuedPod) -> Any:
        is_new = not self._replacements.includes(entry.pod)
        return entry.profile.queue_sort.sort_key(entry.pod), is_new, entry.turn

    def standing(self, pod: PodInfo) -> tuple[Any, ...]:
        queue = self._ledger.chosen_by(pod.shape)
        return (
            self.queue_rank(queue, borrows=self.borrows(pod), among_siblings=False) if queue else ()
        )

    def ranker(self) -> Callable[[QueuedPod], Any]:
        return lambda entry: (self.standing(entry.pod), self.rank_among_alike(entry))

    # What `FairShareOrder` asks.

    def queue_of(self, job: _Batch) -> Queue | None:
        return job.queue

    def queue_rank(self, queue: Queue, *, borrows: bool, among_siblings: bool) -> tuple[Any, ...]:
        ledger, path = self._ledger, [queue] if among_siblings else queue.path[::-1]
        return borrows, *[(ledger.load(each), ledger.fullness(each), each.name) for each in path]

    def job_rank(self, job: _Batch) -> Any:
        return job.rank

    def pod_rank(self, pod: PodInfo) -> Any:
        return 0

    def borrows(self, pod: PodInfo) -> bool:
        """The rest of its gang is taken to be like it. If room is kept for them, they count."""
        gang = None if self._state.nominations.of(pod.uid) else self._state.gangs.awaited_by(pod)
        others = max((gang.missing or 1) - 1, 0) if gang else 0
        more = {name: n * others for name, n in pod.shape.requests.items()} if others else None
        return not claims_of(self._ledger, [pod], more)

    # Time, and changes to the queues.

    def observe_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and (new is None or new.spec.node_name):
            self._replacements.forget(old.metadata.uid, is_gone=new is None)

    def around(self, decide: Callable[[], Decision | None]) -> Decision | None:
        self.look_on()
        decision = decide()
        if isinstance(decision, Evict) and decision.cause is Cause.MAX_RUNTIME:
            for pod in decision.victims:
                self._replacements.note_ended(pod)
        return decision

    def look_on(self) -> None:
        state, ledger = self._state, self._ledger
        if self._tree_version != ledger.tree_version:
            self._tree_version = ledger.tree_version
            for entry, _ in list(self._order.entries.values()):
                self.discard(entry.pod.uid)
                self.add(entry)
            state.nominations.follow_tenants()
            state.cluster.shared(RunTimes).follow_max_runtimes()
            state.tracker.changes += 1  # reservations rest on those
            state.queue.events.nodes = True  # it wakes every pod
        if state.cluster.now() >= ledger.next_unprotected:
            ledger.next_unprotected = math.inf
            state.cluster.note_change()
            state.queue.events.external = True

    def next_due(self) -> float | None:
        return self._state.clock() if self._tree_version != self._ledger.tree_version else None

    def next_alarm(self) -> float | None:
        return self.next_deadline()

    def next_deadline(self) -> float | None:
        """When a pod that was spared for its `minRuntime` may be evicted."""
        left = self._ledger.next_unprotected - self._state.cluster.now()
        return self._state.clock() + max(left, 0) if left < math.inf else None
