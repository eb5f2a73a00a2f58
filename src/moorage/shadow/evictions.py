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
from moorage.api.volcano import EVICT
from moorage.engine import PodError, PodInfo
from moorage.engine.engine import Engine
from moorage.plugins.volcano.framework.job import job_key
from moorage.plugins.volcano.framework.ledger import Jobs
from moorage.shadow.pods import keys_of
from moorage.shadow.records import Comparison, Side
from moorage.shadow.reminders import Reminders
from moorage.shadow.victims import compare_victims

_LONGEST_MEMORY = 600.0  # seconds, for victims that never go


@dataclass
class _Unclaimed:
    """One node's victims whose preemptor is not yet known, in the order of their marks."""

    since: float
    victims: list[PodInfo] = field(default_factory=list)
    by_volcano: bool = False
    all_gone: bool = False


class Evictions:
    def __init__(
        self, engine: Engine, reminders: Reminders, record: Callable[[Comparison], None]
    ) -> None:
        self._engine, self._view, self._cluster = engine, engine.view, engine.cluster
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
        for nomination in self._view.nominations_on(node):
            if ("nominee", nomination.owner.uid) in self._reminders:
                self._claim(nomination.owner.uid, node, final=False)

    def nominated(self, uid: str, node: str) -> None:
        self._reminders.set(("nominee", uid), partial(self._claim, uid, node, final=True))
        self._claim(uid, node, final=False)

    def about_to_bind(self, pod: PodInfo, node: str) -> None:
        uid, row = pod.uid, self._cluster.node_row(node)
        if ("nominee", uid) in self._reminders:
            self._claim(uid, self._view.nominated_node(pod), final=True)
        elif row is not None and node in self._unclaimed and self._unclaimed[node].by_volcano:
            victims = self._unclaimed[node].victims
            with self._undone():
                # The others may have gone for the next pod.
                prefixes = (victims[:count] for count in range(len(victims) + 1))
                if needed := next((p for p in prefixes if self._suffice(pod, row, p)), None):
                    self._compare(pod, row, needed)

    def needs_none(self, pod: PodInfo, node: str) -> bool:
        """Whether the pod would fit there even if the unclaimed victims had stayed."""
        row = self._cluster.node_row(node)
        with self._undone():
            return row is not None and self._fits(pod, row)

    def forget(self, uid: str) -> None:
        self._reminders.cancel(("nominee", uid))

    def _claim(self, uid: str, node: str, *, final: bool) -> None:
        """Until it is `final`, more victims are expected for as long as the pod would not fit."""
        pod, row = self._view.pending(uid), self._cluster.node_row(node)
        if pod is None or row is None or node not in self._unclaimed:
            return
        victims = list(self._unclaimed[node].victims)
        with self._undone():
            if final or self._suffice(pod, row, victims):
                self.forget(uid)
                self._compare(pod, row, victims)

    def _suffice(self, pod: PodInfo, row: int, victims: Sequence[PodInfo]) -> bool:
        here = self._cluster.pods[row].values()
        gone = [each for each in here if each in victims or self._cluster.is_leaving(each)]
        with self._engine.trial() as trial:
            for each in gone:
                trial.remove(each)
            return self._fits(pod, row)

    def _fits(self, pod: PodInfo, row: int) -> bool:
        try:
            return self._view.fits_on(pod, row)
        except PodError:
            return False

    def _compare(self, pod: PodInfo, row: int, victims: Sequence[PodInfo]) -> None:
        node = self._cluster.names[row]
        del self._unclaimed[node].victims[: len(victims)]
        if not self._unclaimed[node].victims:
            del self._unclaimed[node]
            self._reminders.cancel(("victims", node))
        compared = partial(Comparison, "eviction", pod.key)
        if any(self._cluster.placed(victim.uid) is not victim for victim in victims):
            self._record(compared("unknown", Side(node, victims=keys_of(victims))))
            return
        try:
            self._record(compare_victims(self._engine, pod, row, victims))
        except PodError as error:
            self._record(compared("error", moorage=Side(reason=str(error))))

    @contextmanager
    def _undone(self) -> Iterator[None]:
        """Put the victims back. Those of other nodes too, since their room was not free either."""
        with self._engine.trial() as trial:
            for node, unclaimed in self._unclaimed.items():
                for victim in unclaimed.victims:
                    has_changed = self._cluster.placed(victim.uid) is not victim
                    if has_changed and self._can_return(victim, node):
                        trial.restore(victim, node)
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
