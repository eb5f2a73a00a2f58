"""A gang and its subgroups: who is on a node, how many are missing, and who can be spared."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from moorage.api.meta import Object
from moorage.engine.cache.shape import GangKey, PodInfo
from moorage.engine.cache.tally import add_count
from moorage.engine.gangs.leaders import is_essential
from moorage.engine.gangs.run import Run
from moorage.engine.gangs.spec import Disruption, GangApi, GangSpec
from moorage.engine.gangs.subgroups import origin_of


class Role(NamedTuple):
    """Members of one `Shape.part`, which have a minimum of their own."""

    min_count: int
    size: int
    succeeded: int

    @property
    def spare(self) -> int:
        """How many members it has beyond its minimum. Negative if it lacks some."""
        return self.size + self.succeeded - self.min_count


class _Standing(NamedTuple):
    """What a subgroup counts for in its parent."""

    missing: int
    is_bound: bool


class Gang:
    """Its counts include those of its subgroups, and the placements and evictions of an open plan.

    A subgroup is a `Gang` too. It is whole when it is missing nothing.
    """

    def __init__(self, key: GangKey, api: GangApi) -> None:
        self.key = key
        self.api = api
        self.origin = origin_of(key)  # for a subgroup that has no group of its own
        self.policy = self.origin[1] if self.origin else ""  # see `GangSpec.min_subgroups`
        self.group: Object | None = None
        self.spec: GangSpec | None = None  # None without a group
        self.run = Run()
        self.members: dict[str, PodInfo] = {}  # by UID: bound or assumed, and not leaving
        self.parent: Gang | None = None
        self.subgroups: dict[GangKey, Gang] = {}  # those that have pods
        self._sizes: dict[str, int] = {}  # by role
        self._standings: dict[str, dict[_Standing, int]] = {}  # of its subgroups, by policy
        self._standing: _Standing | None = None  # its own, as its parent has counted it
        self._has_successes = False  # as its subgroups were last counted

    @property
    def name(self) -> str:
        return self.key[1]

    @property
    def title(self) -> str:
        """For messages."""
        return self.name if self.origin else f"gang {self.name}"

    @property
    def path(self) -> list["Gang"]:
        """From the outermost gang that it is in down to itself."""
        return [*self.parent.path, self] if self.parent else [self]

    @property
    def tree(self) -> Iterator["Gang"]:
        """All below it, and then itself."""
        for subgroup in self.subgroups.values():
            yield from subgroup.tree
        yield self

    @property
    def size(self) -> int:
        return len(self.members)

    @property
    def succeeded(self) -> Counter[str]:
        """By role, the members that have in the present run. They count towards its minimum."""
        if self.parent and not (self.parent._has_successes or self.run.unfinished):
            return Counter()  # its pods are of an earlier run than its parent's
        return self.run.succeeded(self.spec)

    @property
    def successes(self) -> int:
        """How many those are."""
        return succeeded.total() if (succeeded := self.succeeded) else 0

    @property
    def problem(self) -> str:
        """Why none of its members may be placed, if so."""
        return self.spec.problem if self.spec else self.api.why_absent(self.key)

    @property
    def roles(self) -> dict[str, Role]:
        if self.spec is None or not self.spec.roles:
            return {}
        sizes, succeeded = self._sizes, self.succeeded
        return {
            name: Role(min_count, sizes.get(name, 0), succeeded[name])
            for name, min_count in self.spec.roles.items()
        }

    @property
    def missing(self) -> int | None:
        """How many more members must be placed together, at least. None if it has a `problem`."""
        spec = self.spec
        if spec is None or spec.problem:
            return None
        wanted = spec.min_count if spec.starts_whole else min(spec.min_count, 1)
        missing = wanted - len(self.members) - self.successes
        if spec.min_subgroups:
            missing = max(missing, self._missing_in_subgroups(spec))
        return max(missing, self.missing_by_role.total() if spec.roles else 0)

    @property
    def missing_by_role(self) -> Counter[str]:
        short = {name: -role.spare for name, role in self.roles.items() if role.spare < 0}
        return Counter(short or None)

    @property
    def missing_subgroups(self) -> Counter[str]:
        """By policy, how many more must be whole. Negative where it has some to spare."""
        short = Counter(self.spec.min_subgroups if self.spec else None)
        for policy in short:
            standings = self._standings.get(policy, {})
            short[policy] -= sum(n for each, n in standings.items() if not each.missing)
        return short

    @property
    def is_nested(self) -> bool:
        """Whether counting its members is not enough to tell if it is whole."""
        return bool(self.subgroups or (self.spec and self.spec.min_subgroups))

    @property
    def is_optional(self) -> bool:
        """Whether it is a subgroup of a gang that starts together, which may run without it."""
        specs = (each.spec for each in self.parent.path) if self.parent else ()
        return any(spec and (spec.min_count or spec.min_subgroups) for spec in specs)

    @property
    def surplus(self) -> int:
        """At most how many members may be evicted without the rest."""
        spec = self.spec
        if spec is None or spec.disruption is Disruption.SINGLE:
            return self.size
        if spec.disruption is Disruption.ALL:
            return 0
        return max(self.size - max(spec.min_count - self.successes, 1), 0)

    def takes_along(self, pods: Collection[PodInfo]) -> list["Gang"]:
        """The gang, or its outermost subgroups, that must go whole if these members are evicted.

        Empty if it can spare them all at once. They must be placed, and not leaving.
        """
        spec = self.spec
        if spec is None or not pods:
            return []
        own, by_subgroup = self.split(pods)
        wholes = [whole for each, lost in by_subgroup.items() for whole in each.takes_along(lost)]
        if spec.disruption is Disruption.SINGLE:
            return wholes  # its owner has said so, even of a leader
        if any(map(is_essential, own)) or not self._can_lose(spec, pods, wholes):
            return [self]
        return wholes

    def split(self, pods: Iterable[PodInfo]) -> tuple[list[PodInfo], dict["Gang", list[PodInfo]]]:
        """Of these members, those that are in none of its subgroups, and those in each."""
        if not self.subgroups:
            return list(pods), {}
        depth, own, by_subgroup = len(self.path), [], dict[Gang, list[PodInfo]]()
        for pod in pods:
            path = pod.shape.gang_path
            if len(path) > depth and (subgroup := self.subgroups.get(path[depth])):
                by_subgroup.setdefault(subgroup, []).append(pod)
            else:
                own.append(pod)
        return own, by_subgroup

    @property
    def is_half_bound(self) -> bool:
        return bool(self.members and self.missing)

    def count_member(self, pod: PodInfo, part: str, sign: int) -> None:
        if part:
            add_count(self._sizes, part, sign)
        if sign > 0:
            self.members[pod.uid] = pod
        else:
            del self.members[pod.uid]

    def move_under(self, parent: "Gang | None") -> None:
        if parent is self.parent:
            return
        if self.parent:
            self._stand(self.parent, None)
            del self.parent.subgroups[self.key]
        self.parent = parent
        if parent:
            parent.subgroups[self.key] = self

    def recount(self) -> None:
        """Call on a nested gang whose members or spec changed, and then on each above it."""
        if self.subgroups and bool(self.succeeded) != self._has_successes:
            self._has_successes = not self._has_successes
            for subgroup in self.subgroups.values():
                subgroup.recount()
        self._review_subgroups()
        if self.parent is None:
            return
        standing = None
        if self.spec and (missing := self.missing) is not None:
            has_enough = self.run.bound + self.successes >= self.spec.min_count
            standing = _Standing(missing, has_enough and not self.run.lacks_subgroups)
        if standing != self._standing:
            self._stand(self.parent, standing)

    def _stand(self, parent: "Gang", standing: _Standing | None) -> None:
        standings = parent._standings.setdefault(self.policy, {})
        if self._standing:
            add_count(standings, self._standing, -1)
        if standing:
            add_count(standings, standing, 1)
        self._standing = standing

    def _review_subgroups(self) -> None:
        lacks = any(
            sum(n for each, n in self._standings.get(policy, {}).items() if each.is_bound) < wanted
            for policy, wanted in (self.spec.min_subgroups.items() if self.spec else ())
        )
        if lacks != self.run.lacks_subgroups:
            self.run.lacks_subgroups = lacks
            self.run.review(self.spec)

    def _missing_in_subgroups(self, spec: GangSpec) -> int:
        """What those that are nearest to being whole lack."""
        missing = 0
        for policy, wanted in spec.min_subgroups.items():
            left = wanted
            for standing, count in sorted(self._standings.get(policy, {}).items()):
                missing += standing.missing * min(count, left)
                left -= min(count, left)
            missing += left * (spec.policies[policy].spec.min_count if spec.policies else 1)
        return missing

    def _can_lose(self, spec: GangSpec, pods: Collection[PodInfo], wholes: list["Gang"]) -> bool:
        """Whether it keeps its minimums without these members and these subgroups."""
        going = {whole.key for whole in wholes}
        others = [p for p in pods if going.isdisjoint(p.shape.gang_path)] if going else pods
        if len(others) + sum(whole.size for whole in wholes) > self.surplus:
            return False
        if spec.roles:
            lost, succeeded = Counter(pod.shape.part for pod in others), self.succeeded
            for whole in wholes:
                lost.update(whole._sizes)
            for role in lost.keys() & spec.roles.keys():
                if self._sizes.get(role, 0) + succeeded[role] - lost[role] < spec.roles[role]:
                    return False
        if not (wholes and spec.min_subgroups):
            return True
        short = self.missing_subgroups
        broken = Counter(each.policy for each in wholes if each.parent is self and not each.missing)
        return all(short[policy] + broken[policy] <= 0 for policy in broken if policy in short)

    def __repr__(self) -> str:
        return self.title
