"""What moorage would do with a waiting pod. Asking changes nothing, and may raise `PodError`."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from moorage.api.pod_group import GroupKey
from moorage.engine.cache.arrays import Mask
from moorage.engine.cache.shape import PodInfo
from moorage.engine.engine import Engine
from moorage.engine.framework.fit import Fit
from moorage.engine.framework.post_filter import Candidate
from moorage.engine.gangs.index import Gangs
from moorage.engine.placement.gang.queued import QueuedGang
from moorage.engine.placement.proposal import Seat
from moorage.engine.queue.queued_pod import QueuedPod

T = TypeVar("T")


class Opinions:
    def __init__(self, engine: Engine) -> None:
        self.state = engine.state
        self._engine = engine
        self._coordinator = engine.gangs
        self._cluster = engine.cluster
        self._gangs = engine.cluster.index(Gangs)

    def in_time(self, look: Callable[[], T]) -> T:
        """Ask within the time that the largest waiting gang would have."""
        return self.state.within_limit(self._coordinator.most_waiting(), look)

    def objection(self, entry: QueuedPod) -> str:
        """What keeps the pod from every node, whatever their room."""
        if gate := entry.profile.gate(entry.pod):
            return gate
        if (gang := self._gangs.of(entry.pod)) and gang.problem:
            return gang.problem
        denial = entry.profile.admit([entry.pod])
        return denial.message if denial else ""

    def best_node(self, entry: QueuedPod, fit: Fit) -> str:
        return self._cluster.names[self.state.best_row(entry, fit.feasible.nonzero()[0])]

    def eviction(self, entry: QueuedPod, nodes: Mask) -> Candidate | str:
        """The cheapest way to make room on one of these nodes, or why there is none."""
        state, pod, profile = self.state, entry.pod, entry.profile
        with state.nominations.set_aside([pod.uid]):
            fit = state.nominated_pods.fit(pod, profile, nodes)
            remedy = state.post_filter(entry, fit, profile.admit([pod]))
            worthwhile = (
                c for c in remedy.candidates if state.may_trade(profile, [pod], c.victims)
            )
            return next(worthwhile, remedy.message or "no eviction that it may make would help")

    def staying(self, pods: Iterable[PodInfo]) -> list[PodInfo]:
        """To wait for a pod that is leaving is not to evict it."""
        return [pod for pod in pods if not self._cluster.is_leaving(pod)]

    def incomplete_gang(self, entry: QueuedPod) -> GroupKey | None:
        """The pod's gang, if that has more members than one and too few of them on nodes."""
        key = entry.pod.shape.gang
        return key if key and self.is_incomplete(key) else None

    def waiting_gang(self, key: GroupKey) -> QueuedGang | None:
        return self._coordinator.queued(key)

    def is_incomplete(self, key: GroupKey) -> bool:
        gang = self._gangs[key]
        return bool(gang.spec and gang.spec.min_count > 1 and gang.missing)

    def seats(self, key: GroupKey, *, evicting: bool = False) -> list[Seat] | str:
        """Where an incomplete gang's waiting members would go, or why they would not."""
        proposal = self._engine.propose(key, evicting=evicting)
        return list(proposal.seats) if proposal.fits or proposal.seats else proposal.message


def keys_of(pods: Iterable[PodInfo]) -> tuple[str, ...]:
    return tuple(sorted(pod.key for pod in pods))
