"""Works out for which pod the incumbent evicted which others. No object says so.

Victims are marked before or after the pod is nominated for their node, and Volcano may nominate
nobody. So they are remembered as they were, and put back for as long as a comparison takes.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from moorage.api.disruption import has_preemption_mark
from moorage.api.pod import Pod
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.status import PodError
from moorage.engine.placement.plan import Plan
from moorage.engine.queue.queued_pod import QueuedPod
from moorage.plugins.volcano.framework.job import job_key
from moorage.plugins.volcano.framework.ledger import Jobs
from moorage.scheduler.volcano.evictions import EVICT
from moorage.shadow.opinions import Opinions, keys_of
from moorage.shadow.records import Comparison, Side
from moorage.shadow.reminders import Reminders
from moorage.shadow.victims import compare_victims

_LONGEST_MEMORY = 600.0  # seconds, for victims that never go


@dataclass
class _Unclaimed:
    """One node's victims, in the order of their marks."""

    since: float
    victims: list[PodInfo] = field(default_factory=list)
    by_volcano: bool = False
    all_gone: bool = False


class Evictions:
    def __init__(
        self, opinions: Opinions, reminders: Reminders, record: Callable[[Comparison], None]
    ) -> None:
        self._opinions = opinions
        self._state = opinions.state
        self._cluster = opinions.state.cluster
        self._reminders = reminders
        self._record = record
        self._unclaimed: dict[str, _Unclaimed] = {}

    def __len__(self) -> int:
        return len(self._unclaimed)

    def marked(self, victim: PodInfo, pod: Pod) -> None:
        """`victim` is the pod as it was before its mark."""
        node = pod.spec.node_name
        unclaimed = self._unclaimed.setdefault(node, _Unclaimed(self._reminders.clock()))
        unclaimed.victims.append(victim)
        unclaimed.by_volcano, unclaimed.all_gone = _has_volcanos_mark(pod), False
        self._reminders.set(("victims", node), partial(self._expire, node))
        for hold in self._state.nominations.on(node):
            if ("nominee", hold.owner.uid) in self._reminders:
                self._claim(hold.owner.uid, node, final=False)

    def nominated(self, uid: str, node: str) -> None:
        self._reminders.set(("nominee", uid), partial(self._claim, uid, node, final=True))
        self._claim(uid, node, final=False)

    def about_to_bind(self, entry: QueuedPod, node: str) -> None:
        uid, row = entry.pod.uid, self._cluster.node_row(node)
        if ("nominee", uid) in self._reminders:
            self._claim(uid, self._state.nominated_node(entry.pod), final=True)
        elif row is not None and node in self._unclaimed and self._unclaimed[node].by_volcano:
            victims = self._unclaimed[node].victims
            with self._undone():
                # The others may have gone for the next pod.
                prefixes = (victims[:count] for count in range(len(victims) + 1))
                if needed := next((p for p in prefixes if self._suffice(entry, row, p)), None):
                    self._compare(entry, row, needed)

    def needs_none(self, entry: QueuedPod, node: str) -> bool:
        """Whether the pod would fit there even if the unclaimed victims had stayed."""
        row = self._cluster.node_row(node)
        with self._undone():
            return row is not None and self._fits(entry, row)

    def forget(self, uid: str) -> None:
        self._reminders.cancel(("nominee", uid))

    def _claim(self, uid: str, node: str, *, final: bool) -> None:
        """Until it is `final`, more victims are expected for as long as the pod would not fit."""
        entry, row = self._state.queue.entries.get(uid), self._cluster.node_row(node)
        if entry is None or row is None or node not in self._unclaimed:
            return
        victims = list(self._unclaimed[node].victims)
        with self._undone():
            if final or self._suffice(entry, row, victims):
                self.forget(uid)
                self._compare(entry, row, victims)

    def _suffice(self, entry: QueuedPod, row: int, victims: Sequence[PodInfo]) -> bool:
        here = self._cluster.pods[row].values()
        gone = [pod for pod in here if pod in victims or self._cluster.is_leaving(pod)]
        with Plan(self._cluster) as plan:
            for pod in gone:
                plan.remove(pod)
            return self._fits(entry, row)

    def _fits(self, entry: QueuedPod, row: int) -> bool:
        try:
            return self._state.within_limit(1, self._state.fits_on, entry, row)
        except PodError:
            return False

    def _compare(self, entry: QueuedPod, row: int, victims: Sequence[PodInfo]) -> None:
        node = self._cluster.names[row]
        del self._unclaimed[node].victims[: len(victims)]
        if not self._unclaimed[node].victims:
            del self._unclaimed[node]
            self._reminders.cancel(("victims", node))
        compared = partial(Comparison, "eviction", entry.pod.key)
        if any(self._cluster.placed(victim.uid) is not victim for victim in victims):
            self._record(compared("unknown", Side(node, victims=keys_of(victims))))
            return
        try:
            look = partial(compare_victims, self._opinions, entry, row, victims)
            self._record(self._opinions.in_time(look))
        except PodError as error:
            self._record(compared("error", moorage=Side(reason=str(error))))

    @contextmanager
    def _undone(self) -> Iterator[None]:
        """Those of other nodes come back too: their room was not there to be had either."""
        cluster = self._cluster
        with Plan(cluster) as plan:
            for node, unclaimed in self._unclaimed.items():
                for victim in unclaimed.victims:
                    present = cluster.placed(victim.uid)
                    if present is victim or not self._can_return(victim, node):
                        continue
                    if present is not None:  # not `plan.remove`, which plugins take for eviction
                        cluster.remove_pod(victim.uid)
                        plan.on_roll_back(partial(cluster.add_pod, present, node))
                    plan.add(victim, node)
            yield

    def _can_return(self, victim: PodInfo, node: str) -> bool:
        has_lost_job = job_key(victim.shape) and self._cluster.index(Jobs).of(victim) is None
        return self._cluster.node_row(node) is not None and not has_lost_job

    def _expire(self, node: str) -> None:
        unclaimed = self._unclaimed[node]
        if not unclaimed.all_gone and self._reminders.clock() < unclaimed.since + _LONGEST_MEMORY:
            unclaimed.all_gone = not any(self._cluster.placed(v.uid) for v in unclaimed.victims)
            self._reminders.set(("victims", node), partial(self._expire, node))
            return
        del self._unclaimed[node]
        theirs = Side(node, victims=keys_of(unclaimed.victims))
        ours = Side(reason="no shadowed pod took their place")
        self._record(Comparison("eviction", theirs.victims[0], "unknown", theirs, ours))


def is_victim(pod: Pod) -> bool:
    return has_preemption_mark(pod) or _has_volcanos_mark(pod)


def _has_volcanos_mark(pod: Pod) -> bool:
    mark = pod.status.condition("Ready")
    return mark is not None and (mark.status, mark.reason) == ("False", EVICT)
