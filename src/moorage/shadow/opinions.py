"""What moorage would do with a waiting pod. Asking changes nothing, and may raise `PodError`."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from moorage.api.pod_group import GroupKey, no_such_group
from moorage.engine.arrays import Mask
from moorage.engine.engine import Engine
from moorage.engine.fit import Fit
from moorage.engine.gangs.index import Gangs
from moorage.engine.gangs.planner import Seat
from moorage.engine.gangs.rehearsal import GangRehearsal
from moorage.engine.gangs.state import Gang
from moorage.engine.queue import Entry
from moorage.engine.remedy import Candidate
from moorage.engine.shape import PodInfo

T = TypeVar("T")


class Opinions:
    def __init__(self, engine: Engine) -> None:
        self.work = engine.work
        self._coordinator = engine.gangs
        self._cluster = engine.cluster
        self._gangs = engine.cluster.index(Gangs)

    def in_time(self, look: Callable[[], T]) -> T:
        """Ask within the time that the largest waiting gang would have."""
        return self.work.within_limit(self._coordinator.most_waiting(), look)

    def objection(self, entry: Entry) -> str:
        """What keeps the pod from every node, whatever their room."""
        if gate := entry.profile.gate(entry.pod):
            return gate
        if (key := _gang_of(entry)) and self._gangs.group(key) is None:
            return no_such_group(key, self._cluster.forbidden)
        denial = entry.profile.admit([entry.pod])
        return denial.message if denial else ""

    def best_node(self, entry: Entry, fit: Fit) -> str:
        return self._cluster.names[self.work.best_row(entry, fit.feasible.nonzero()[0])]

    def eviction(self, entry: Entry, nodes: Mask) -> Candidate | str:
        """The cheapest way to make room on one of these nodes, or why there is none."""
        work, pod, profile = self.work, entry.pod, entry.profile
        with work.holds.set_aside([pod.uid]):
            fit = work.holds.fit(pod, profile, nodes)
            remedy = work.remedy(entry, fit, profile.admit([pod]))
            worthwhile = (c for c in remedy.candidates if work.may_trade(profile, [pod], c.victims))
            return next(worthwhile, remedy.message or "no eviction that it may make would help")

    def staying(self, pods: Iterable[PodInfo]) -> list[PodInfo]:
        """To wait for a pod that is leaving is not to evict it."""
        return [pod for pod in pods if not self._cluster.is_leaving(pod)]

    def incomplete_gang(self, entry: Entry) -> GroupKey | None:
        """The pod's gang, if that has more members than one and too few of them on nodes."""
        key = _gang_of(entry)
        return key if key and self.is_incomplete(key) else None

    def waiting_gang(self, key: GroupKey) -> Gang | None:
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
        rehearsal = GangRehearsal(self.work, gang, group, members, missing)
        setback = rehearsal.rehearse(evicting=evicting)
        return list(rehearsal.seats) if setback is None or rehearsal.seats else setback.message


def _gang_of(entry: Entry) -> GroupKey | None:
    return entry.pod.shape.gang if entry.profile.gang_source else None


def keys_of(pods: Iterable[PodInfo]) -> tuple[str, ...]:
    return tuple(sorted(pod.key for pod in pods))
