"""A gang's `Demand` as a tree that counts the members which a search has seated so far."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from moorage.engine.cache.arrays import Mask
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.domains import LabelDomains
from moorage.engine.cache.shape import PodInfo
from moorage.engine.gangs.demand import Demand, Locality
from moorage.engine.placement.planner.pod_sets import PodSet
from moorage.engine.queue.queued_pod import QueuedPod


@dataclass(slots=True, eq=False)
class Batch:
    """The members of one pod set that have the same part and role. They are seated in order."""

    pod_set: PodSet
    part: "Part"
    role: str
    members: list[QueuedPod]
    wanted: int = 0  # how many of them are tried ahead of other batches' surplus
    seated: int = 0
    is_closed: bool = False  # the search has tried all that it could do with one more
    tried: Mask | None = None  # the same for single nodes

    @property
    def left(self) -> int:
        return 0 if self.is_closed else len(self.members) - self.seated

    @property
    def next(self) -> QueuedPod:
        return self.members[self.seated]


class Part:
    """The whole gang, or a part of it."""

    def __init__(self, demand: Demand, parent: "Part | None") -> None:
        self.demand = demand
        self.parent = parent
        self.localities = [demand.locality] if demand.locality else []  # the outermost first
        self.hints: list[Locality] = []  # those of them that are not required, but likely needed
        self.children: list[Part] = []
        self.own: list[Batch] = []
        self.batches: list[Batch] = []  # its own and its children's, in the order to try them
        self.kind: Hashable = self  # equal for children that could swap places
        self.nodes: Mask | None = None  # where its members go; None until the first is seated
        self.seated = 0
        self.roles_missing = demand.missing_by_role.copy() if demand.missing_by_role else None
        self.whole_children = 0
        self._first_batch = self._first_child = 0  # those before need nothing more

    @property
    def path(self) -> Iterator["Part"]:
        part: Part | None = self
        while part:
            yield part
            part = part.parent

    @property
    def nearest_locality(self) -> Locality | None:
        return next((each for part in self.path for each in part.localities[-1:]), None)

    @property
    def missing_above(self) -> int:
        """The most that it, or a part that it is in, is missing."""
        return max(part.missing for part in self.path) if self.parent else self.missing

    @property
    def children_missing(self) -> int:
        return self.demand.min_children - self.whole_children

    @property
    def roles(self) -> Counter[str]:
        """How many more members each role needs."""
        return +self.roles_missing if self.roles_missing else Counter()

    @property
    def is_whole(self) -> bool:
        if self.seated < self.demand.missing or self.children_missing > 0:
            return False
        return not self.roles_missing or max(self.roles_missing.values()) <= 0

    @property
    def missing(self) -> int:
        """The fewest more members that could make it whole."""
        missing = max(self.demand.missing - self.seated, 0)
        if self.roles_missing:
            missing = max(missing, self.roles.total())
        if (children := self.children_missing) > 0:
            each = sorted(child.missing for child in self.children if not child.is_whole)
            missing = max(missing, sum(each[:children]))
        return missing

    def count(self, role: str, sign: int) -> None:
        """One of its own members was seated (1), or that was undone (-1)."""
        for part in self.path:
            was_whole = part.parent and part.is_whole
            part.seated += sign
            if part.roles_missing and role in part.roles_missing:
                part.roles_missing[role] -= sign
            if sign < 0:
                part._first_batch = part._first_child = 0
            if part.parent and part.is_whole != was_whole:
                part.parent.whole_children += sign

    def helpers(self) -> Iterator[Batch]:
        """Batches of which it needs at least one more member to become whole, best first."""
        if self.children_missing > 0:
            children = self.children
            while self._first_child < len(children) and children[self._first_child].is_whole:
                self._first_child += 1
            for child in islice(children, self._first_child, None):
                if not child.is_whole and child.has_enough_left:
                    yield from child.helpers()
            return
        batches, roles = self.batches, self.roles_missing and self.roles
        while self._first_batch < len(batches) and _is_done(batches[self._first_batch]):
            self._first_batch += 1
        needed = roles if roles and self.demand.missing - self.seated <= roles.total() else None
        first = islice(batches, self._first_batch, None)
        for is_surplus, some in ((False, first), (True, batches)):
            for batch in some:
                is_useful = needed is None or batch.role in needed
                if batch.left and is_useful and _is_done(batch) == is_surplus:
                    yield batch

    @property
    def has_enough_left(self) -> bool:
        return sum(batch.left for batch in self.batches) >= self.missing


def _is_done(batch: Batch) -> bool:
    return batch.seated >= batch.wanted


def parts_of(cluster: Cluster, demand: Demand, pod_sets: Sequence[PodSet]) -> Part:
    entries = {entry.pod: (entry, each) for each in pod_sets for entry in each.members}
    return _part(cluster, demand, None, entries, _groups(pod_sets))


@dataclass(frozen=True, eq=False)
class _Group:
    """Pod sets that their affinity to each other ties to one domain of each key."""

    keys: tuple[str, ...]
    is_certain: bool  # if not, some other arrangement might also satisfy the affinity


def _groups(pod_sets: Sequence[PodSet]) -> dict[PodSet, _Group]:
    followers: dict[tuple[tuple[str, ...], frozenset[PodInfo]], list[PodSet]] = {}
    for each in pod_sets:
        if each.ties.together:
            followers.setdefault((each.ties.together, each.ties.follows), []).append(each)
    groups: dict[PodSet, _Group] = {}
    by_pod = {each.pod: each for each in pod_sets} if followers else {}
    for (keys, followed), own in followers.items():
        leaders = [by_pod[pod] for pod in by_pod if pod in followed and by_pod[pod] not in own]
        has_one_leader = len(followed) == 1 and sum(len(each.members) for each in leaders) == 1
        group = _Group(keys, not leaders or has_one_leader)
        for each in (*own, *leaders):
            groups.setdefault(each, group)
    return groups


def _part(
    cluster: Cluster,
    demand: Demand,
    parent: Part | None,
    entries: Mapping[PodInfo, tuple[QueuedPod, PodSet]],
    groups: Mapping[PodSet, _Group],
) -> Part:
    outer: list[Locality] = []
    while _only_wraps(demand):
        outer += filter(None, [demand.locality])
        demand = demand.children[0]
    part = Part(demand, parent)
    part.localities[:0] = outer
    alike: dict[tuple[PodSet, str], list[QueuedPod]] = {}
    for pod in demand.members:
        entry, pod_set = entries[pod]
        alike.setdefault((pod_set, pod.shape.part), []).append(entry)
    part.children = [_part(cluster, each, part, entries, groups) for each in demand.children]
    part.whole_children = sum(child.is_whole for child in part.children)
    homes: dict[_Group | None, Part] = {None: part}
    tied = dict.fromkeys(groups.get(pod_set) for pod_set, _ in alike)
    for group in filter(None, tied):
        home = part
        if len(tied) > 1 or demand.children:  # a child that needs nothing, only to have a domain
            home = Part(Demand(demand.name, 0, ()), part)
            part.children.append(home)
            part.whole_children += 1
            part.demand = replace(part.demand, min_children=part.demand.min_children + 1)
        _tie(cluster, home, group)
        homes[group] = home
    for (pod_set, role), members in alike.items():
        home = homes[groups.get(pod_set)]
        home.own.append(Batch(pod_set, home, role, members))
    for home in homes.values():
        home.batches = list(home.own)
    part.batches += (batch for child in part.children for batch in child.batches)
    if parent:
        part.kind = _kind(part)
    return part


def _only_wraps(demand: Demand) -> bool:
    """Whether it adds nothing to its one child but a wider domain."""
    if demand.members or len(demand.children) != 1 or demand.min_children != 1:
        return False
    child = demand.children[0]
    is_same = (demand.name, demand.missing_by_role) == (child.name, child.missing_by_role)
    return is_same and demand.missing <= child.missing


def _tie(cluster: Cluster, part: Part, group: _Group) -> None:
    for key in group.keys:
        domains = cluster.shared(LabelDomains).of((key,))
        locality = Locality(domains, np.ones(len(domains.tiers), np.bool_), group.is_certain)
        part.localities.insert(0, locality)
        part.hints += [] if group.is_certain else [locality]


def _kind(part: Part) -> Hashable:
    demand = part.demand
    where = [(each.domains, each.allowed.tobytes(), each.is_required) for each in part.localities]
    own = [(batch.pod_set, batch.role, len(batch.members)) for batch in part.own]
    minimums = demand.missing, demand.min_children, frozenset(demand.missing_by_role.items())
    return minimums, tuple(where), tuple(own), tuple(child.kind for child in part.children)
