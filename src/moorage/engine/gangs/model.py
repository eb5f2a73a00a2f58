"""A gang and its parts: who is on a node, how many are missing, and how many it can spare."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from moorage.api.meta import Object
from moorage.engine.cache.shape import GangKey, PodInfo
from moorage.engine.cache.tally import add_count
from moorage.engine.gangs.leaders import is_essential
from moorage.engine.gangs.run import Run
from moorage.engine.gangs.spec import Disruption, GangApi, GangSpec


class Part(NamedTuple):
    """A child of a gang, with a minimum of its own."""

    min_count: int
    size: int
    succeeded: int

    @property
    def spare(self) -> int:
        """How many members it has beyond its minimum. Negative if it lacks some."""
        return self.size + self.succeeded - self.min_count


class Gang:
    """Its counts include the placements and evictions of an open plan."""

    def __init__(self, key: GangKey, api: GangApi) -> None:
        self.key = key
        self.api = api
        self.group: Object | None = None
        self.spec: GangSpec | None = None  # None without a group
        self.run = Run()
        self.members: dict[str, PodInfo] = {}  # by UID: bound or assumed, and not leaving
        self._sizes: dict[str, int] = {}  # by part

    @property
    def name(self) -> str:
        return self.key[1]

    @property
    def size(self) -> int:
        return len(self.members)

    @property
    def succeeded(self) -> Counter[str]:
        """By part, the members that have in the present run. They count towards its minimum."""
        return self.run.succeeded(self.spec)

    @property
    def problem(self) -> str:
        """Why none of its members may be placed, if so."""
        return self.spec.problem if self.spec else self.api.why_absent(self.key)

    @property
    def children(self) -> dict[str, Part]:
        if self.spec is None or not self.spec.children:
            return {}
        sizes, succeeded = self._sizes, self.succeeded
        return {
            name: Part(min_count, sizes.get(name, 0), succeeded[name])
            for name, min_count in self.spec.children.items()
        }

    @property
    def missing(self) -> int | None:
        """How many more members must be placed together. None if it has a `problem`."""
        spec = self.spec
        if spec is None or spec.problem:
            return None
        wanted = spec.min_count if spec.starts_whole else min(spec.min_count, 1)
        missing = wanted - len(self.members) - self.succeeded.total()
        return max(missing, self.missing_by_part.total() if spec.children else 0)

    @property
    def missing_by_part(self) -> Counter[str]:
        short = {name: -part.spare for name, part in self.children.items() if part.spare < 0}
        return Counter(short)

    @property
    def surplus(self) -> int:
        """How many members may be evicted without the rest."""
        spec = self.spec
        if spec is None or spec.disruption is Disruption.SINGLE:
            return self.size
        if spec.disruption is Disruption.ALL:
            return 0
        return max(self.size - max(spec.min_count - self.succeeded.total(), 1), 0)

    def takes_along(self, pods: Collection[PodInfo]) -> list["Gang"]:
        """The gang, or the outermost of its parts, that must go whole if these members are evicted.

        Empty if it can spare them all at once. They must be placed, and not leaving.
        """
        spec = self.spec
        if spec is None or spec.disruption is Disruption.SINGLE or not pods:
            return []  # its owner has said so, even of a leader
        if len(pods) > self.surplus or any(map(is_essential, pods)):
            return [self]
        lost = Counter(pod.shape.part for pod in pods) if spec.children else {}
        succeeded = self.succeeded
        for role, count in lost.items():
            left = self._sizes.get(role, 0) + succeeded[role] - count
            if role in spec.children and left < spec.children[role]:
                return [self]
        return []

    @property
    def goes_whole(self) -> bool:
        """Whether a plan has taken its last member, so that none can be put back alone."""
        return bool(
            self.spec and not self.members and self.spec.disruption is not Disruption.SINGLE
        )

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

    def __repr__(self) -> str:
        return f"gang {self.name}"
