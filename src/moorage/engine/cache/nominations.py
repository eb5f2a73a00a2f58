"""Room that is kept for pods that are not placed yet. Filters respect it; scores ignore it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from moorage.api.node import Node
from moorage.engine.cache.arrays import Mask
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.resources import LARGEST_SHIFT
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.cache.tally import Tallies
from moorage.engine.framework.fit import Fit
from moorage.engine.framework.profile import Profile

# A hold at this level binds every pod but those of the system's own priority classes.
HIGHEST_USER_PRIORITY = 1_000_000_000


class Precedence(NamedTuple):
    """Who must respect a hold."""

    priority: int  # pods of this priority or lower
    borrowed: bool = False  # except those that ask only for their guaranteed share
    published: bool = False  # shown in the pod's status, which tells autoscalers not to help
    tenant: str = ""  # of a nomination. Other tenants' pods respect it whatever their priority


@dataclass(frozen=True, slots=True)
class Nomination:
    """It lasts while its owner waits, or until whoever made it drops it."""

    owner: PodInfo
    node: str
    precedence: Precedence

    @property
    def published(self) -> bool:
        return self.precedence.published


_Alike = dict[tuple[Shape, Precedence], dict[str, Nomination]]  # then by the owner's UID


@dataclass
class _Shown:
    """The holds that stay shown as neighbours from one member of a gang to the next."""

    key: object = None
    nominations: list[Nomination] = field(default_factory=list)
    could_need: dict[object, bool] = field(default_factory=dict)  # by a member's `_own_rules`


def _own_rules(shape: Shape) -> object:
    spec = shape.spec
    rules = (shape.namespace, shape.controller, spec.affinity, spec.topology_spread_constraints)
    keys = (key for each in spec.topology_spread_constraints for key in each.match_label_keys)
    return msgspec.msgpack.encode((rules, [shape.labels.get(key) for key in keys]))


class Nominations(Index):
    """A hold on a node that does not exist has no effect until the node comes."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._by_owner: dict[str, Nomination] = {}
        self._by_node: dict[str, dict[str, Nomination]] = {}
        self.alike: _Alike = {}
        self._repelling: _Alike = {}  # those with anti-affinity
        self._shown: _Shown | None = None
        self._amounts: dict[Precedence, Tallies[str]] = {}  # then by resource
        self._set_aside: dict[str, Nomination] = {}
        # A priority gives no right to evict another tenant's pods, nor to room freed for them.
        self.tenant_of: Callable[[Shape], str] = lambda _: ""
        self.version = 0

    def __len__(self) -> int:
        return len(self._by_owner)

    def of(self, uid: str) -> Nomination | None:
        return self._by_owner.get(uid)

    def on(self, node: str) -> list[Nomination]:
        return list(self._by_node.get(node, {}).values())

    def nomination(self, owner: PodInfo, node: str, level: int | None = None) -> Nomination:
        priority = self.cluster.priority_of(owner)
        level = priority if level is None else max(level, priority)
        return Nomination(
            owner, node, Precedence(level, published=True, tenant=self.tenant_of(owner.shape))
        )

    def follow_tenants(self) -> None:
        """Call when `tenant_of` has new answers."""
        for nomination in list(self._by_owner.values()):
            if nomination.published and nomination.precedence.tenant != self.tenant_of(
                nomination.owner.shape
            ):
                self.drop(nomination.owner.uid)
                self.add(
                    self.nomination(
                        nomination.owner, nomination.node, nomination.precedence.priority
                    )
                )

    def binds(self, precedence: Precedence, pod: PodInfo) -> bool:
        priority = self.cluster.priority_of(pod)
        is_foreign = precedence.published and precedence.tenant != self.tenant_of(pod.shape)
        return priority <= precedence.priority or (is_foreign and priority <= HIGHEST_USER_PRIORITY)

    def is_nominated(self, uid: str) -> bool:
        """Also while its hold is set aside, as for its gang's attempt."""
        nomination = self._by_owner.get(uid) or self._set_aside.get(uid)
        return nomination is not None and nomination.published

    def add(self, nomination: Nomination) -> None:
        uid = nomination.owner.uid
        self._by_owner[uid] = nomination
        self._by_node.setdefault(nomination.node, {})[uid] = nomination
        likeness = (nomination.owner.shape, nomination.precedence)
        self.alike.setdefault(likeness, {})[uid] = nomination
        if nomination.owner.shape.spec.affinity.pod_anti_affinity.required:
            self._repelling[likeness] = self.alike[likeness]
        self._count(nomination, 1)
        self.version += 1

    def drop(self, uid: str) -> Nomination | None:
        nomination = self._by_owner.pop(uid, None)
        if nomination is None:
            return None
        likeness = (nomination.owner.shape, nomination.precedence)
        del self._by_node[nomination.node][uid], self.alike[likeness][uid]
        if not self._by_node[nomination.node]:
            del self._by_node[nomination.node]
        if not self.alike[likeness]:
            del self.alike[likeness]
            self._repelling.pop(likeness, None)
        self._count(nomination, -1)
        self.version += 1
        return nomination

    @contextmanager
    def set_aside(
        self, owners: Iterable[str], *, restore: bool = True
    ) -> Iterator[list[Nomination]]:
        """Inside, these pods hold nothing. Gives what they held."""
        dropped = [nomination for uid in owners if (nomination := self.drop(uid))]
        self._set_aside = {nomination.owner.uid: nomination for nomination in dropped}
        try:
            yield dropped
        finally:
            self._set_aside = {}
            for nomination in dropped if restore else ():
                if nomination.owner.uid not in self._by_owner:
                    self.add(nomination)

    def count_node(self, node: Node, row: int, sign: int) -> None:
        for nomination in self.on(node.metadata.name):
            self._count_on(row, nomination, sign)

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

    def binding(self, pod: PodInfo, profile: Profile) -> set[Precedence]:
        """The strengths of the holds that this pod must respect."""
        binding = {precedence for precedence in self._amounts if self.binds(precedence, pod)}
        if any(precedence.borrowed for precedence in binding) and profile.is_entitled([pod]):
            binding = {precedence for precedence in binding if not precedence.borrowed}
        return binding

    @contextmanager
    def in_force(self, pod: PodInfo, profile: Profile) -> Iterator[list[Nomination]]:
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
                if h.precedence in binding and (h.owner.shape, h.precedence) in alike
            ]
        else:
            seen = self._seen(pod, profile, alike, binding)
            shown = neighbours = [
                nomination for nomination in seen if nomination.owner.uid not in waived
            ]
            sign = 1
        for nomination in waived.values():
            self._count(nomination, -1)
        shifts = [
            (resource, held.rows.copy(), -held.counts)
            for precedence, amounts in self._amounts.items()
            if precedence in binding
            for resource, held in amounts.items()
            if resource in pod.shape.requests
        ]
        for nomination in waived.values():
            self._count(nomination, 1)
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
            self.show(shown.nominations, -1)

    def show(self, nominations: list[Nomination], sign: int) -> None:
        """Show (1) or hide (-1) the owners of holds as neighbours on their nodes."""
        for nomination in nominations:
            if (row := self.cluster.node_row(nomination.node)) is not None:
                self.cluster.count_in_indexes(nomination.owner, row, sign)

    def _seen(
        self, pod: PodInfo, profile: Profile, alike: _Alike, binding: set[Precedence]
    ) -> Iterator[Nomination]:
        for (shape, precedence), nominations in alike.items():
            if precedence in binding and profile.depends_on_pod(pod, shape):
                yield from nominations.values()

    def _keep_showing(
        self, pod: PodInfo, profile: Profile, alike: _Alike, binding: set[Precedence]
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
            self.show(shown.nominations, -1)
            groups = (nominations for (_, s), nominations in alike.items() if key and s in binding)
            shown.key, shown.nominations = (
                key,
                [nomination for nominations in groups for nomination in nominations.values()],
            )
            self.show(shown.nominations, 1)
        return not could_need

    def _waived(self, pod: PodInfo) -> dict[str, Nomination]:
        """Its own hold and, where room was freed for it, those that only wait for room."""
        own = self._by_owner.get(pod.uid)
        waived = {pod.uid: own} if own else {}
        if (own := own or self._set_aside.get(pod.uid)) and own.published:
            waived |= {
                nomination.owner.uid: nomination
                for nomination in self.on(own.node)
                if not nomination.published
            }
        return waived

    def _count(self, nomination: Nomination, sign: int) -> None:
        if (row := self.cluster.node_row(nomination.node)) is not None:
            self._count_on(row, nomination, sign)

    def _count_on(self, row: int, nomination: Nomination, sign: int) -> None:
        amounts = self._amounts.setdefault(nomination.precedence, Tallies())
        for resource, amount in nomination.owner.shape.requests.items():
            amounts.add(resource, row, sign * min(amount, LARGEST_SHIFT))
        if not amounts:
            del self._amounts[nomination.precedence]
