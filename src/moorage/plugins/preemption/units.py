"""Groups one node's possible victims so that no gang is left useless."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from moorage.api.pod_group import GroupKey
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.engine.gangs.index import Gangs
from moorage.engine.gangs.roles import is_essential, is_named_as_leader, role_of
from moorage.plugins.preemption.policy import Unit

_NOT_STARTED = "9999"  # sorts after any timestamp
_MOST_MEMBERS_JUDGED = 4096  # of one gang; up to 64 members, it is judged on each of its nodes


def start_of(pod: PodInfo) -> str:
    if pod.shape.gang and is_named_as_leader(pod):
        return ""  # so it loses every tie
    return pod.pod.status.start_time or _NOT_STARTED


def importance(pod: PodInfo) -> tuple[int, str]:
    return -pod.shape.priority, start_of(pod)


class _RunningGang:
    """Its members are listed only when it might go whole."""

    def __init__(self, index: Gangs, key: GroupKey, covers: Callable[[PodInfo], bool]) -> None:
        self._index, self._key, self._covers = index, key, covers
        self.size = index.size(key)
        self._surplus = index.surplus(key)
        self._spare_by_role = index.spare_by_role(key)

    def can_spare(self, pods: Iterable[PodInfo]) -> list[PodInfo]:
        """Of these members, in this order, those that it could do without all at once."""
        spare, left = [], dict(self._spare_by_role)
        for pod in pods:
            role = role_of(pod.shape)
            if left.get(role, 1) > 0 and not is_essential(pod):
                spare.append(pod)
                if role in left:
                    left[role] -= 1
        return spare[: self._surplus]

    def core(self, spare: Sequence[PodInfo]) -> Unit | None:
        """All but these members, if every member may go."""
        if self._priority is None:
            return None
        left_out = set(spare)
        return Unit([p for p in self._members if p not in left_out], self._priority, is_core=True)

    @cached_property
    def _members(self) -> list[PodInfo]:
        return self._index.members(self._key)

    @cached_property
    def _priority(self) -> int | None:
        may_go = all(map(self._covers, self._members))
        return max(pod.shape.priority for pod in self._members) if may_go else None


class Grouper:
    """Serves one search.

    A whole gang costs about the same from any of its nodes, and judging it takes time in proportion
    to its size. So `offers` counts the members judged, and a large gang is soon offered no more.
    """

    def __init__(
        self,
        cluster: Cluster,
        covers: Callable[[PodInfo], bool],
        offers: Counter[GroupKey],
        *,
        keeps_gangs: bool,
    ) -> None:
        self._cluster = cluster
        self._covers = covers
        self._offers = offers
        self._index = cluster.index(Gangs) if keeps_gangs else None
        self._gangs: dict[GroupKey, _RunningGang | None] = {}

    def units(self, pods: Sequence[PodInfo]) -> list[Unit]:
        """Most important first. A core comes before its own surplus."""
        singles: list[Unit] = []
        by_gang: dict[GroupKey, list[PodInfo]] = {}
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
        """These were chosen, or the policy refused them."""
        for unit in units:
            if unit.is_core and (key := unit.pods[0].shape.gang):
                self._offers[key] += len(unit.pods)

    def keeps_gangs_useful(self, victims: Sequence[PodInfo]) -> bool:
        by_gang: dict[GroupKey, list[PodInfo]] = {}
        for pod in victims:
            if pod.shape.gang and not self._cluster.is_leaving(pod):
                by_gang.setdefault(pod.shape.gang, []).append(pod)
        self._gangs.clear()  # the cluster may have changed since the search
        return all(
            len(lost) in (gang.size, len(gang.can_spare(lost)))
            for key, lost in by_gang.items()
            if (gang := self._gang(key))
        )

    def are_surplus(self, key: GroupKey, pods: Sequence[PodInfo]) -> bool:
        """Whether their gang could do without all of these members at once."""
        gang = self._gang(key)
        return gang is not None and len(gang.can_spare(pods)) == len(pods)

    def _gang(self, key: GroupKey) -> _RunningGang | None:
        if key not in self._gangs:
            index, self._gangs[key] = self._index, None
            if index and index.group(key) and index.size(key):
                self._gangs[key] = _RunningGang(index, key, self._covers)
        return self._gangs[key]
