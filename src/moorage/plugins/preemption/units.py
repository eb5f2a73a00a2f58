"""Groups one node's possible victims so that no gang is left useless."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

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
        self._priorities: dict[Gang, int | None] = {}

    def units(self, pods: Sequence[PodInfo]) -> list[Unit]:
        """Most important first. A core comes before its own surplus."""
        singles: list[Unit] = []
        by_gang: dict[GangKey, list[PodInfo]] = {}
        for pod in sorted(pods, key=importance):
            key = pod.shape.gang
            if key and self._index[key].spec and not self._cluster.is_leaving(pod):
                by_gang.setdefault(key, []).append(pod)
            else:
                singles.append(Unit((pod,), pod.shape.priority))
        if not by_gang:
            return singles
        wholes: list[Unit] = []
        for key, here in by_gang.items():
            for unit in self._of_gang(self._index[key], here[::-1]):
                (wholes if unit.is_core or len(unit.pods) > 1 else singles).append(unit)
        wholes.sort(key=lambda unit: 0 if unit.core else -len(unit.pods))
        return sorted(wholes + singles, key=lambda unit: -unit.priority)

    def note_judged(self, units: Iterable[Unit]) -> None:
        """Count the gangs among these units, which were chosen or refused."""
        for unit in units:
            if unit.is_core and (key := unit.pods[0].shape.gang):
                self._offers[key] += len(unit.pods)

    def are_surplus(self, key: GangKey, pods: Sequence[PodInfo]) -> bool:
        """Whether their gang could do without all of these members at once."""
        gang = self._index[key]
        return bool(gang.spec and gang.size and not gang.takes_along(pods))

    def _of_gang(self, gang: Gang, here: list[PodInfo]) -> list[Unit]:
        """`here` are least important first. Any of the units may go, if it takes those below it."""
        going = _can_spare(gang, here)
        units = [Unit((pod,), pod.shape.priority) for pod in going]
        offered = set(going)
        for pod in here if self._offers[gang.key] < _MOST_MEMBERS_JUDGED else ():
            if pod in offered:
                continue
            wholes = gang.takes_along([*going, pod])
            whole = next((each for each in wholes if pod.uid in each.members), None)
            if whole is None or (priority := self._priority_of(whole)) is None:
                continue
            rest = [each for each in whole.members.values() if each not in offered]
            unit = Unit(rest, priority, is_core=not whole.is_optional)
            for below in units:
                if below.core is None and below.pods[0].uid in whole.members:
                    below.core = unit
            units.append(unit)
            going.append(pod)
            offered.update(rest)
        return units[::-1]

    def _priority_of(self, gang: Gang) -> int | None:
        """None unless every member may go."""
        if gang not in self._priorities:
            members = gang.members.values()
            may_go = all(map(self._covers, members))
            self._priorities[gang] = max(p.shape.priority for p in members) if may_go else None
        return self._priorities[gang]


def _can_spare(gang: Gang, pods: list[PodInfo]) -> list[PodInfo]:
    """Of these members, in this order, those that it could do without all at once."""
    if not gang.takes_along(pods):
        return list(pods)
    spare: list[PodInfo] = []
    for pod in pods if gang.surplus else ():
        if not gang.takes_along([*spare, pod]):
            spare.append(pod)
    return spare
