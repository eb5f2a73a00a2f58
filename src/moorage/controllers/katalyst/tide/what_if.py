"""Questions put to a scheduling engine that mirrors the cluster and never places anything."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal, TypeVar
from weakref import WeakSet

import numpy as np
from msgspec.structs import replace

from moorage.api.access import Access
from moorage.api.disruption import DISRUPTION_BUDGET
from moorage.api.katalyst.tide import is_online
from moorage.api.meta import Kind
from moorage.api.node import Node
from moorage.api.pod import POD, Pod
from moorage.api.requests import CPU, MEMORY, PODS
from moorage.controllers.katalyst.tide.evictions import Evictions
from moorage.engine.cache.arrays import Mask, mask_of
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.engine import Engine
from moorage.engine.framework.fit import Fit
from moorage.engine.framework.plugin import Plugin
from moorage.engine.framework.profile import Profile
from moorage.engine.framework.status import UNSCHEDULABLE, PodError, TooSlow
from moorage.engine.placement.plan import Plan

Waiting = Literal["untried", "unschedulable"]


def waiting(pod: Pod | None) -> Waiting | None:
    """Whether it is an online pod that needs a node. A nominated one has its room held."""
    if pod is None or pod.spec.node_name or not is_online(pod) or pod.finished:
        return None
    if pod.metadata.deletion_timestamp or pod.spec.scheduling_gates:
        return None
    if pod.status.nominated_node_name:
        return None
    mark = pod.status.condition("PodScheduled")
    refused = mark is not None and (mark.status, mark.reason) == ("False", UNSCHEDULABLE)
    return "unschedulable" if refused else "untried"


P = TypeVar("P", bound=Plugin)


class WhatIf:
    def __init__(self, engine: Engine, clock: Callable[[], float]) -> None:
        self._engine, self._cluster = engine, engine.cluster
        self._profile = next(iter(engine.profiles.values()))
        self._waiting: set[str] = set()
        self._too_slow: WeakSet[Shape] = WeakSet()
        self.evictions = Evictions(engine.cluster, clock)
        self._access: dict[Kind[Any], Access] = {}

    @property
    def kinds(self) -> list[Kind[Any]]:
        """What `observe` must be told about, besides pods and nodes."""
        plugins = (*self._profile.pre_filters, *self._profile.filters)
        return list(dict.fromkeys([DISRUPTION_BUDGET, *(k for p in plugins for k in p.reads)]))

    def observe(self, kind: Kind[Any], old: Any, new: Any) -> bool:
        """Returns whether any answer may have changed."""
        before = self._version()
        self.evictions.observe(kind, old, new)
        self._engine.tracker.observe(kind, old, new)
        if kind is POD and waiting(new):
            self._waiting.add(new.metadata.uid)
        elif kind is POD and old:
            self._waiting.discard(old.metadata.uid)
        return self._version() != before

    def set_access(self, kinds: Mapping[Kind[Any], Access]) -> None:
        """A pod that rests on a `FORBIDDEN` kind fits nowhere."""
        for kind, access in kinds.items():
            if access is not self._access.get(kind, Access.READABLE):
                self._access[kind] = access
                self._cluster.set_access(kind, access)

    def waiting_pods(self) -> list[PodInfo]:
        """In the order in which a scheduler would take them."""
        pods = [self._engine.queue.entries[uid].pod for uid in self._waiting]
        return sorted(
            pods, key=lambda p: (-p.shape.priority, p.pod.metadata.creation_timestamp, p.key)
        )

    def load(self, node: Node) -> int:
        """Bytes, millicores and pods added up, so that memory decides if any is requested."""
        row = self._cluster.rows[node.metadata.name]
        columns = (self._cluster.resources[name] for name in (MEMORY, CPU, PODS))
        return sum(column.allocatable.item(row) - column.free.item(row) for column in columns)

    def mask(self, nodes: Iterable[Node]) -> Mask:
        return mask_of([self._cluster.rows[n.metadata.name] for n in nodes], self._cluster.size)

    def within(self, mask: Mask, nodes: Iterable[Node]) -> list[Node]:
        return [node for node in nodes if mask[self._cluster.rows[node.metadata.name]]]

    def fit(self, pod: PodInfo, nodes: Mask | None = None) -> Fit:
        """A pod that cannot be judged fits nowhere."""
        return self._fit(pod, self._profile, self._cluster.usable if nodes is None else nodes)

    def _fit(self, pod: PodInfo, profile: Profile, nodes: Mask) -> Fit:
        if pod.shape not in self._too_slow:
            state = self._engine.state
            try:
                return state.within_limit(1, state.nominated_pods.fit, pod, profile, nodes)
            except TooSlow:
                self._too_slow.add(pod.shape)
            except PodError:
                pass
        return Fit(np.zeros_like(nodes), np.zeros_like(nodes), [])

    def could_fit(self, pod: PodInfo, nodes: Mask) -> Mask:
        """Where it fits, or might if other pods left, by the rules that can be judged."""

        def able(plugins: Iterable[P]) -> list[P]:
            return [p for p in plugins if not self._cluster.forbidden_among(p.rests_on(pod))]

        profile = self._profile
        if profile.forbidden_for(pod):
            profile = dataclasses.replace(
                profile, pre_filters=able(profile.pre_filters), filters=able(profile.filters)
            )
        fit = self._fit(pod, profile, nodes)
        return fit.feasible | fit.resolvable()

    @contextmanager
    def trial(self) -> Iterator[Plan]:
        """Everything done to the plan is undone at the end."""
        with Plan(self._cluster) as plan:
            yield plan

    def suppose(self, plan: Plan, node: Node) -> None:
        name = node.metadata.name
        real = self._cluster.nodes[self._cluster.rows[name]]
        plan.on_roll_back(partial(self._cluster.set_node, name, real))
        self._cluster.set_node(name, node)

    def place(self, plan: Plan, pod: PodInfo) -> bool:
        """Put a pod where a scheduler would. One that is bound must have been removed first."""
        if pod.pod.spec.node_name:
            pod = PodInfo(replace(pod.pod, spec=replace(pod.pod.spec, node_name="")), pod.shape)
        rows = self.fit(pod).feasible.nonzero()[0]
        if not len(rows):
            return False
        try:
            plan.place(pod, rows.item(self._profile.totals(pod, rows).argmax()), self._profile)
        except PodError:
            return False
        return True

    def _version(self) -> tuple[int, int, int]:
        return self._cluster.version, self._engine.nominations.version, len(self._waiting)
