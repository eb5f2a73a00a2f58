"""Questions put to a scheduling engine that mirrors the cluster and never places anything."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypeVar
from weakref import WeakSet

from moorage.api.access import Access
from moorage.api.disruption import DISRUPTION_BUDGET
from moorage.api.katalyst.tide import is_online
from moorage.api.meta import Kind
from moorage.api.node import Node
from moorage.api.pod import POD, Pod
from moorage.api.requests import CPU, MEMORY, PODS
from moorage.controllers.katalyst.tide.evictions import Evictions
from moorage.engine import UNSCHEDULABLE, Mask, PodError, PodInfo, Shape, TooSlow, Trial
from moorage.engine.engine import Engine

T = TypeVar("T")
Waiting = Literal["untried", "unschedulable"]


def waiting(pod: Pod | None) -> Waiting | None:
    """Whether it is an online pod that needs a node. A nominated one has its room kept."""
    if pod is None or pod.spec.node_name or not is_online(pod) or pod.finished:
        return None
    if pod.metadata.deletion_timestamp or pod.spec.scheduling_gates:
        return None
    if pod.status.nominated_node_name:
        return None
    mark = pod.status.condition("PodScheduled")
    refused = mark is not None and (mark.status, mark.reason) == ("False", UNSCHEDULABLE)
    return "unschedulable" if refused else "untried"


class WhatIf:
    """It judges nodes only, so it takes the gangs, quotas and gates out of the engine's profile."""

    def __init__(self, engine: Engine, clock: Callable[[], float]) -> None:
        self._engine, self._cluster = engine, engine.cluster
        self._profile = replace(
            next(iter(engine.profiles.values())), gates=(), gang_sources=(), admits=()
        )
        engine.replace_profiles([self._profile])
        self.trial = engine.trial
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
        self._engine.observe(kind, old, new)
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
                self._engine.observe_access(kind, access)

    def waiting_pods(self) -> list[PodInfo]:
        """In the order in which a scheduler would take them."""
        pods = filter(None, map(self._engine.view.pending, self._waiting))
        return sorted(
            pods, key=lambda p: (-p.shape.priority, p.pod.metadata.creation_timestamp, p.key)
        )

    def load(self, node: Node) -> int:
        """Bytes, millicores and pods added up, so that memory decides if any is requested."""
        row = self._cluster.rows[node.metadata.name]
        columns = (self._cluster.resources[name] for name in (MEMORY, CPU, PODS))
        return sum(column.allocatable.item(row) - column.free.item(row) for column in columns)

    def mask(self, nodes: Iterable[Node]) -> Mask:
        return self._cluster.mask([self._cluster.rows[node.metadata.name] for node in nodes])

    def within(self, mask: Mask, nodes: Iterable[Node]) -> list[Node]:
        return [node for node in nodes if mask[self._cluster.rows[node.metadata.name]]]

    def feasible(self, pod: PodInfo, nodes: Mask) -> Mask:
        fit = self._ask(pod, partial(self._engine.view.fit, pod, nodes))
        return fit.feasible if fit else self.mask([])

    def could_fit(self, pod: PodInfo, nodes: Mask) -> Mask:
        """Where it fits, or might if other pods left, by the rules that can be judged."""
        fit = self._ask(pod, partial(self._engine.view.fit, pod, nodes, skip_forbidden=True))
        return fit.feasible | fit.resolvable() if fit else self.mask([])

    def place(self, trial: Trial, pod: PodInfo) -> bool:
        """Put a pod where a scheduler would. One that is bound must have been removed first."""
        engine = self._engine
        unbound = engine.view.stand_in(pod.pod) if pod.pod.spec.node_name else pod

        def place() -> bool:
            proposal = engine.propose(unbound, evicting=False)
            trial.apply(proposal)
            return proposal.fits

        return bool(self._ask(pod, place))

    def _ask(self, pod: PodInfo, question: Callable[[], T]) -> T | None:
        """None for a pod that cannot be judged, which then fits nowhere."""
        if pod.shape not in self._too_slow:
            try:
                return question()
            except TooSlow:
                self._too_slow.add(pod.shape)
            except PodError:
                pass
        return None

    def _version(self) -> tuple[int, int]:
        return self._engine.view.version, len(self._waiting)
