"""Groups one node's possible victims so that no gang is left useless."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import GangKey, PodInfo
from moorage.engine.framework.victims import Unit
from moorage.engine.gangs.index import Gangs
from moorage.engine.gangs.leaders import is_named_as_leader
from moorage.engine.gangs.model import Gang

_NOT_STARTED = "9999"  # sorts after any timestamp
_MOST_MEMBERS_JUDGED = 4096  # of one gang; up to 64 members, it is judged on each of its nodes


def start_of(pod: PodInfo) -> str:
    if pod.shape.gang and is_named_as_leader(pod):
        return ""  # as if it were the oldest, so among equals another pod is evicted
    return pod.pod.status.start_time or _NOT_STARTED


def importance(pod: PodInfo) -> tuple[int, str]:
    return -pod.shape.priority, start_of(pod)


class _RunningGang:
    """A gang as a possible victim. Its core is all but the members that it can spare."""

    def __init__(self, gang: Gang, covers: Callable[[PodInfo], bool]) -> None:
        self._gang, self._covers = gang, covers

    def can_spare(self, pods: Iterable[PodInfo]) -> list[PodInfo]:
        """Of these members, in this order, those that it could do without all at once."""
        pods, spare = list(pods), list[PodInfo]()
        if not self._gang.takes_along(pods):
            return pods
        for pod in pods if self._gang.surplus else ():
            if not self._gang.takes_along([*spare, pod]):
                spare.append(pod)
        return spare

    def core(self, spare: Sequence[PodInfo]) -> Unit | None:
        """All but these members, if every member may go."""
        if self._priority is None:
            return None
        left_out = set(spare)
        return Unit([p for p in self._members if p not in left_out], self._priority, is_core=True)

    @cached_property
    def _members(self) -> list[PodInfo]:
        return list(self._gang.members.values())

    @cached_property
    def _priority(self) -> int | None:
        may_go = all(map(self._covers, self._members))
        return max(pod.shape.priority for pod in self._members) if may_go else None


class Grouper:
    """Turns the pods on a node into `Unit`s, for one search.

    Evicting a whole gang costs about the same from any of its nodes, and judging that takes time
    in proportion to its size. So the members judged are counted, and after a few nodes a large
    gang is no longer offered as a victim.
    """

    def __init__(self, cluster: Cluster, covers: Callable[[PodInfo], bool]) -> None:
        self._cluster = cluster
        self._covers = covers
        self._offers: Counter[GangKey] = Counter()
        self._index = cluster.index(Gangs)
        self._gangs: dict[GangKey, _RunningGang | None] = {}

    def units(self, pods: Sequence[PodInfo]) -> list[Unit]:
        """Most important first. A core comes before its own surplus."""
        singles: list[Unit] = []
        by_gang: dict[GangKey, list[PodInfo]] = {}
        for pod in sorted(pods, key=importance):
            key = pod.shape.gang
            if key and self._gang(key) and not self._cluster.is_leaving(pod):
                by_gang.setdefault(key, []).append(pod)
            else:
                singles.append(Unit((pod,), pod.shape.priority))
        if not by_gang:
            return singles
        cores: list[Unit] = []
        for key, here in by_gang.items():
            gang = self._gangs[key]
            assert gang is not None
            spare = gang.can_spare(reversed(here))
            core = None
            if len(spare) < len(here) and self._offers[key] < _MOST_MEMBERS_JUDGED:
                core = gang.core(spare)
                cores += [core] if core else []
            singles += [Unit((pod,), pod.shape.priority, core) for pod in reversed(spare)]
        cores.sort(key=lambda core: -len(core.pods))
        return sorted(cores + singles, key=lambda unit: -unit.priority)

    def note_judged(self, units: Iterable[Unit]) -> None:
        """Count the gangs among these units, which were chosen or refused."""
        for unit in units:
            if unit.is_core and (key := unit.pods[0].shape.gang):
                self._offers[key] += len(unit.pods)

    def are_surplus(self, key: GangKey, pods: Sequence[PodInfo]) -> bool:
        """Whether their gang could do without all of these members at once."""
        gang = self._index[key]
        return bool(gang.spec and gang.size and not gang.takes_along(pods))

    def _gang(self, key: GangKey) -> _RunningGang | None:
        if key not in self._gangs:
            gang = self._index[key]
            self._gangs[key] = _RunningGang(gang, self._covers) if gang.spec and gang.size else None
        return self._gangs[key]
