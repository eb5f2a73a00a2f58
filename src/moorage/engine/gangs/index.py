"""What a gang is, and which of its members are on nodes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

from moorage.api.meta import Kind
from moorage.api.pod_group import GroupKey, PodGroup
from moorage.engine.cache.arrays import Ints, Mask
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.shape import PodInfo
from moorage.engine.cache.tally import add_count
from moorage.engine.framework.plugin import Status
from moorage.engine.gangs.roles import role_of
from moorage.engine.gangs.runs import Runs


class Quorum(NamedTuple):
    """How many members must be on nodes at once: in all, and of each role."""

    members: int
    roles: Mapping[str, int] = {}


class Demand(NamedTuple):
    """What a gang is looking for. Each sequence has an entry for each size of member."""

    need: int
    members: Sequence[int]
    free: Sequence[Ints]  # at most how many of them each node has room for
    empty: Sequence[Ints]  # the same if the node were empty
    now: bool  # only free room will do; otherwise it will evict, or wait


@dataclass(frozen=True)
class GangRules:
    """Times are in seconds."""

    timeout: float  # for a half-bound gang whose group sets none
    release_half_bound: bool | None  # None: only if it never had its minimum
    starvation: float  # how long a gang waits before it may hold room; 0 for never
    longest_hold: float  # 0 for no limit
    backoff: float  # the least time between a failed attempt and the next
    holds_at_once: bool = False  # it need not starve first
    needs_min_resources: bool = True  # free in the cluster, when it starts
    # The sets of nodes, best first, one of which must take the whole gang. None for anywhere.
    domains: Callable[[Demand], Iterable[Mask]] | None = None
    objection: Callable[[], Status | None] = lambda: None  # asked with its members seated


@runtime_checkable
class GangSource(Protocol):
    """A plugin that turns gangs on for its profile. It `reads` the kinds of their groups."""

    def gang_rules(self, key: GroupKey) -> GangRules: ...


class Gangs(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.runs = Runs(self.group, cluster.now)
        self._placed: dict[GroupKey, dict[str, PodInfo]] = {}  # without those that are leaving
        self._roles: dict[GroupKey, dict[str, int]] = {}  # of those that have one
        # For the kinds of group whose quorum is more than their minMember.
        self.quorums: dict[Kind[PodGroup], Callable[[GroupKey], Quorum]] = {}

    def account_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        key = pod.shape.gang
        if key is None or pod.shape.terminating:
            return
        if role := role_of(pod.shape):
            add_count(self._roles.setdefault(key, {}), role, sign)
        if sign > 0:
            self._placed.setdefault(key, {})[pod.uid] = pod
        else:
            del self._placed[key][pod.uid]
            if not self._placed[key]:
                del self._placed[key]
                self._roles.pop(key, None)

    def count_evicting(self, pod: PodInfo, row: int, sign: int) -> None:
        self.account_pod(pod, row, -sign)

    def group(self, key: GroupKey) -> PodGroup | None:
        return self.cluster.objects(key[0]).get(key[1])

    def members(self, key: GroupKey) -> list[PodInfo]:
        """Those that are bound or being bound, and not leaving."""
        return list(self._placed.get(key, {}).values())

    def size(self, key: GroupKey) -> int:
        return len(self._placed.get(key, ()))

    def missing(self, key: GroupKey) -> int | None:
        """How many more members must be placed together. None if the group does not exist."""
        group = self.group(key)
        if group is None:
            return None
        quorum_of = self.quorums.get(key[0])
        wanted = quorum_of(key).members if quorum_of else group.spec.min_member
        missing = wanted - self.size(key) - self.runs.succeeded(key).total()
        by_role = sum(self.missing_roles(key).values()) if quorum_of else 0
        return max(missing, by_role) if by_role else missing

    def surplus(self, key: GroupKey) -> int:
        """How many members it could lose and still run. The last is never one of them."""
        group = self.group(key)
        needed = group.spec.min_member - self.runs.succeeded(key).total() if group else 0
        return max(self.size(key) - max(needed, 1), 0)

    def is_half_bound(self, key: GroupKey) -> bool:
        return key in self._placed and (self.missing(key) or 0) > 0

    def spare_by_role(self, key: GroupKey) -> dict[str, int]:
        """For each role that has a minimum, how many members it has beyond that, or lacks."""
        quorum_of = self.quorums.get(key[0])
        roles = quorum_of(key).roles if quorum_of else None
        if not roles:
            return {}
        placed, succeeded = self._roles.get(key, {}), self.runs.succeeded(key)
        return {role: placed.get(role, 0) + succeeded[role] - n for role, n in roles.items()}

    def missing_roles(self, key: GroupKey) -> dict[str, int]:
        return {role: -spare for role, spare in self.spare_by_role(key).items() if spare < 0}
