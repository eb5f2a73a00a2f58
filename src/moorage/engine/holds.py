"""Room that is kept for pods that are not placed yet. Filters respect it; scores ignore it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from moorage.api.node import Node
from moorage.engine.arrays import Mask
from moorage.engine.cluster import Cluster, Index
from moorage.engine.fit import Fit
from moorage.engine.profile import Profile
from moorage.engine.resources import LARGEST_SHIFT
from moorage.engine.shape import PodInfo, Shape
from moorage.engine.tally import Tallies

# A hold at this level binds every pod but those of the system's own priority classes.
HIGHEST_USER_PRIORITY = 1_000_000_000


class Strength(NamedTuple):
    """Who must respect a hold."""

    level: int  # pods of this priority or lower
    borrowed: bool = False  # except those that ask only for their guaranteed share
    nominated: bool = False  # shown in the pod's status, which tells autoscalers not to help
    tenant: str = ""  # of a nomination. Other tenants' pods respect it whatever their priority


@dataclass(frozen=True, slots=True)
class Hold:
    """It lasts while its owner waits, or until whoever made it drops it."""

    owner: PodInfo
    node: str
    strength: Strength

    @property
    def nominated(self) -> bool:
        return self.strength.nominated


_Alike = dict[tuple[Shape, Strength], dict[str, Hold]]  # then by the owner's UID


@dataclass
class _Shown:
    """The holds that stay shown as neighbours from one member of a gang to the next."""

    key: object = None
    holds: list[Hold] = field(default_factory=list)
    could_need: dict[object, bool] = field(default_factory=dict)  # by a member's `_own_rules`


def _own_rules(shape: Shape) -> object:
    spec = shape.spec
    rules = (shape.namespace, shape.controller, spec.affinity, spec.topology_spread_constraints)
    keys = (key for each in spec.topology_spread_constraints for key in each.match_label_keys)
    return msgspec.msgpack.encode((rules, [shape.labels.get(key) for key in keys]))


class Holds(Index):
    """A hold on a node that does not exist has no effect until the node comes."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._by_owner: dict[str, Hold] = {}
        self._by_node: dict[str, dict[str, Hold]] = {}
        self.alike: _Alike = {}
        self._repelling: _Alike = {}  # those with anti-affinity
        self._shown: _Shown | None = None
        self._amounts: dict[Strength, Tallies[str]] = {}  # then by resource
        self._set_aside: dict[str, Hold] = {}
        # A priority gives no right to evict another tenant's pods, nor to room freed for them.
        self.tenant_of: Callable[[Shape], str] = lambda _: ""
        self.version = 0

    def __len__(self) -> int:
        return len(self._by_owner)

    def of(self, uid: str) -> Hold | None:
        return self._by_owner.get(uid)

    def on(self, node: str) -> list[Hold]:
        return list(self._by_node.get(node, {}).values())

    def nomination(self, owner: PodInfo, node: str, level: int | None = None) -> Hold:
        priority = self.cluster.priority_of(owner)
        level = priority if level is None else max(level, priority)
        return Hold(
            owner, node, Strength(level, nominated=True, tenant=self.tenant_of(owner.shape))
        )

    def follow_tenants(self) -> None:
        """Call when `tenant_of` has new answers."""
        for hold in list(self._by_owner.values()):
            if hold.nominated and hold.strength.tenant != self.tenant_of(hold.owner.shape):
                self.drop(hold.owner.uid)
                self.add(self.nomination(hold.owner, hold.node, hold.strength.level))

    def binds(self, strength: Strength, pod: PodInfo) -> bool:
        priority = self.cluster.priority_of(pod)
        is_foreign = strength.nominated and strength.tenant != self.tenant_of(pod.shape)
        return priority <= strength.level or (is_foreign and priority <= HIGHEST_USER_PRIORITY)

    def is_nominated(self, uid: str) -> bool:
        """Also while its hold is set aside, as for its gang's attempt."""
        hold = self._by_owner.get(uid) or self._set_aside.get(uid)
        return hold is not None and hold.nominated

    def add(self, hold: Hold) -> None:
        uid = hold.owner.uid
        self._by_owner[uid] = hold
        self._by_node.setdefault(hold.node, {})[uid] = hold
        likeness = (hold.owner.shape, hold.strength)
        self.alike.setdefault(likeness, {})[uid] = hold
        if hold.owner.shape.spec.affinity.pod_anti_affinity.required:
            self._repelling[likeness] = self.alike[likeness]
        self._count(hold, 1)
        self.version += 1

    def drop(self, uid: str) -> Hold | None:
        hold = self._by_owner.pop(uid, None)
        if hold is None:
            return None
        likeness = (hold.owner.shape, hold.strength)
        del self._by_node[hold.node][uid], self.alike[likeness][uid]
        if not self._by_node[hold.node]:
            del self._by_node[hold.node]
        if not self.alike[likeness]:
            del self.alike[likeness]
            self._repelling.pop(likeness, None)
        self._count(hold, -1)
        self.version += 1
        return hold

    @contextmanager
    def set_aside(self, owners: Iterable[str], *, restore: bool = True) -> Iterator[list[Hold]]:
        """Inside, these pods hold nothing. Gives what they held."""
        dropped = [hold for uid in owners if (hold := self.drop(uid))]
        self._set_aside = {hold.owner.uid: hold for hold in dropped}
        try:
            yield dropped
        finally:
            self._set_aside = {}
            for hold in dropped if restore else ():
                if hold.owner.uid not in self._by_owner:
                    self.add(hold)

    def count_node(self, node: Node, row: int, sign: int) -> None:
        for hold in self.on(node.metadata.name):
            self._count_on(row, hold, sign)

    def fit(self, pod: PodInfo, profile: Profile, nodes: Mask) -> Fit:
        """A node must pass with the holds, and without: their owners may never come."""
        self.cluster.time_limit.check()
        if not self._by_owner:
            return profile.fit(pod, nodes)
        with self.in_force(pod, profile) as neighbours:
            fit = profile.fit(pod, nodes)
        if neighbours and fit.feasible.any():
            profile.narrow(pod, fit)
        return fit

    def binding(self, pod: PodInfo, profile: Profile) -> set[Strength]:
        """The strengths of the holds that this pod must respect."""
        binding = {strength for strength in self._amounts if self.binds(strength, pod)}
        if any(strength.borrowed for strength in binding) and profile.is_entitled([pod]):
            binding = {strength for strength in binding if not strength.borrowed}
        return binding

    @contextmanager
    def in_force(self, pod: PodInfo, profile: Profile) -> Iterator[list[Hold]]:
        """Count the holds that bind this pod as if placed. Gives those that its filters see.

        Inside, free resources read lower. Pods may be hidden as neighbours but not removed.
        """
        cluster, binding = self.cluster, self.binding(pod, profile)
        waived = self._waived(pod)
        looks = any(plugin.looks_at_neighbours(pod) for plugin in profile.filters)
        alike = self.alike if looks else self._repelling
        if self._keep_showing(pod, profile, alike, binding):
            neighbours, sign = [], -1
            shown = [
                h
                for h in waived.values()
                if h.strength in binding and (h.owner.shape, h.strength) in alike
            ]
        else:
            seen = self._seen(pod, profile, alike, binding)
            shown = neighbours = [hold for hold in seen if hold.owner.uid not in waived]
            sign = 1
        for hold in waived.values():
            self._count(hold, -1)
        shifts = [
            (resource, held.rows.copy(), -held.counts)
            for strength, amounts in self._amounts.items()
            if strength in binding
            for resource, held in amounts.items()
            if resource in pod.shape.requests
        ]
        for hold in waived.values():
            self._count(hold, 1)
        self.show(shown, sign)
        try:
            with cluster.resources.supposing(shifts):
                yield neighbours
        finally:
            self.show(shown, -sign)

    @contextmanager
    def for_a_gang(self) -> Iterator[None]:
        """Inside, holds stay shown between members, so scores see them too. None may be changed."""
        self._shown = shown = _Shown()
        try:
            yield
        finally:
            self._shown = None
            self.show(shown.holds, -1)

    def show(self, holds: list[Hold], sign: int) -> None:
        """Show (1) or hide (-1) the owners of holds as neighbours on their nodes."""
        for hold in holds:
            if (row := self.cluster.node_row(hold.node)) is not None:
                self.cluster.count_in_indexes(hold.owner, row, sign)

    def _seen(
        self, pod: PodInfo, profile: Profile, alike: _Alike, binding: set[Strength]
    ) -> Iterator[Hold]:
        for (shape, strength), holds in alike.items():
            if strength in binding and profile.sees(pod, shape):
                yield from holds.values()

    def _keep_showing(
        self, pod: PodInfo, profile: Profile, alike: _Alike, binding: set[Strength]
    ) -> bool:
        """Show all these holds from now on, unless the pod must be judged without them as well."""
        if (shown := self._shown) is None:
            return False
        could_need = any(plugin.may_need_neighbours(pod) for plugin in profile.filters)
        if could_need:
            if (rules := pod.shape.derived(_own_rules)) not in shown.could_need:
                shown.could_need[rules] = any(self._seen(pod, profile, alike, binding))
            could_need = shown.could_need[rules]
        key = None if could_need else (alike is self.alike, binding)
        if key != shown.key:
            self.show(shown.holds, -1)
            groups = (holds for (_, s), holds in alike.items() if key and s in binding)
            shown.key, shown.holds = key, [hold for holds in groups for hold in holds.values()]
            self.show(shown.holds, 1)
        return not could_need

    def _waived(self, pod: PodInfo) -> dict[str, Hold]:
        """Its own hold and, where room was freed for it, those that only wait for room."""
        own = self._by_owner.get(pod.uid)
        waived = {pod.uid: own} if own else {}
        if (own := own or self._set_aside.get(pod.uid)) and own.nominated:
            waived |= {hold.owner.uid: hold for hold in self.on(own.node) if not hold.nominated}
        return waived

    def _count(self, hold: Hold, sign: int) -> None:
        if (row := self.cluster.node_row(hold.node)) is not None:
            self._count_on(row, hold, sign)

    def _count_on(self, row: int, hold: Hold, sign: int) -> None:
        amounts = self._amounts.setdefault(hold.strength, Tallies())
        for resource, amount in hold.owner.shape.requests.items():
            amounts.add(resource, row, sign * min(amount, LARGEST_SHIFT))
        if not amounts:
            del self._amounts[hold.strength]
