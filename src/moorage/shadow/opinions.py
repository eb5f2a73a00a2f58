"""What moorage would do with a waiting pod. Asking changes nothing, and may raise `PodError`."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from moorage.api.pod_group import GroupKey, no_such_group
from moorage.engine.cache.arrays import Mask
from moorage.engine.cache.shape import PodInfo
from moorage.engine.engine import Engine
from moorage.engine.framework.fit import Fit
from moorage.engine.framework.post_filter import Candidate
from moorage.engine.gangs.index import Gangs
from moorage.engine.placement.gang.planner import Seat
from moorage.engine.placement.gang.queued import QueuedGang
from moorage.engine.placement.gang.rehearsal import GangRehearsal
from moorage.engine.queue.queue import QueuedPod

T = TypeVar("T")


class Opinions:
    def __init__(self, engine: Engine) -> None:
        self.state = engine.state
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
        if (key := _gang_of(entry)) and self._gangs.group(key) is None:
            return no_such_group(key, self._cluster.forbidden)
        denial = entry.profile.admit([entry.pod])
        return denial.message if denial else ""

    def best_node(self, entry: QueuedPod, fit: Fit) -> str:
        return self._cluster.names[self.state.best_row(entry, fit.feasible.nonzero()[0])]

    def eviction(self, entry: QueuedPod, nodes: Mask) -> Candidate | str:
        """The cheapest way to make room on one of these nodes, or why there is none."""
        state, pod, profile = self.state, entry.pod, entry.profile
        with state.nominations.set_aside([pod.uid]):
            fit = state.nominations.fit(pod, profile, nodes)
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
        key = _gang_of(entry)
        return key if key and self.is_incomplete(key) else None

    def waiting_gang(self, key: GroupKey) -> QueuedGang | None:
        return self._coordinator.gang(key)

    def is_incomplete(self, key: GroupKey) -> bool:
        group = self._gangs.group(key)
        return bool(group and group.spec.min_member > 1 and (self._gangs.missing(key) or 0) > 0)

    def seats(self, key: GroupKey, *, evicting: bool = False) -> list[Seat] | str:
        """Where an incomplete gang's waiting members would go, or why they would not."""
        gang, group = self._coordinator.gang(key), self._gangs.group(key)
        if gang is None or group is None:
            return no_such_group(key, self._cluster.forbidden)
        if why := self._coordinator.why_incomplete(gang):
            return why
        members, missing = self._coordinator.ungated(gang), self._gangs.missing(key) or 0
        rehearsal = GangRehearsal(self.state, gang, group, members, missing)
        setback = rehearsal.rehearse(evicting=evicting)
        return list(rehearsal.seats) if setback is None or rehearsal.seats else setback.message


def _gang_of(entry: QueuedPod) -> GroupKey | None:
    return entry.pod.shape.gang if entry.profile.gang_source else None


def keys_of(pods: Iterable[PodInfo]) -> tuple[str, ...]:
    return tuple(sorted(pod.key for pod in pods))
