"""The state of the cluster: a row a node, the pods on each, and indexes that follow both."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

import numpy as np

from moorage.api import selectors
from moorage.api.access import Access, Kinds
from moorage.api.meta import Kind, Object
from moorage.api.node import Node
from moorage.api.requests import Amounts, allocatable_amounts
from moorage.api.versions import NEWEST, Features
from moorage.engine.cache.arrays import Mask, grown, mask_of
from moorage.engine.cache.labels import NodeLabels
from moorage.engine.cache.resources import NodeResources
from moorage.engine.cache.row_caches import RowLog
from moorage.engine.cache.shape import PodInfo
from moorage.engine.cache.tally import add_count
from moorage.engine.cache.time_limit import TimeLimit

T = TypeVar("T", bound=Object)
IndexT = TypeVar("IndexT", bound="Index")
SharedT = TypeVar("SharedT", bound="Shared")

# From a node and what it offers so far, what it offers. It must not raise on a bad annotation.
OfferRule = Callable[[Node, Amounts], Amounts]


class Waiting(Protocol):
    pod: PodInfo


class Shared:
    """Something of which a cluster has one, for all its profiles. See `Cluster.shared`."""

    def __init__(self, cluster: "Cluster") -> None:
        self.cluster = cluster


class Index(Shared):
    """Shared state that follows the cluster's pods, nodes or other objects. See `Cluster.index`."""

    def count_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        """A pod came to a row (sign 1) or left it (-1), perhaps only for a what-if."""

    def account_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        """The same, but only with its resources: not for a pod shown or hidden as a neighbour."""

    def count_evicting(self, pod: PodInfo, row: int, sign: int) -> None:
        """A pod that is accounted became (1), or ceased to be (-1), one of `Cluster.evicting`."""

    def note_waiting(self, pod: PodInfo) -> None:
        """For an index that accounts pods: one joined or left `Cluster.waiting`, or changed."""

    def count_node(self, node: Node, row: int, sign: int) -> None:
        """A node came (1) or went (-1). A change is the old one going and the new one coming."""

    def count_object(self, kind: Kind[Any], item: Any, sign: int) -> None:
        """The same for any other kind that a plugin reads."""


class Cluster:
    """Pods are accounted by node name, so a row outlives its node for as long as it has pods."""

    def __init__(self, pool: selectors.Selector = (), features: Features | None = None) -> None:
        self.features = features or Features.of(NEWEST)
        self.now: Callable[[], float] = lambda: 0.0  # Unix time
        self.size = 0  # the length of every column, spare rows included
        self.names: list[str] = []
        self.nodes: list[Node | None] = []
        self.pods: list[dict[str, PodInfo]] = []
        self.rows: dict[str, int] = {}
        self.pod_rows: dict[str, int] = {}  # by UID
        self.waiting: Mapping[str, Waiting] = {}  # by UID: pods that are not yet seen bound
        self.lifted: set[str] = set()  # UIDs of pods that an open plan has taken off their nodes
        self.evicting: set[str] = set()  # UIDs of victims on their nodes; see `set_evicting`
        # UIDs of pods with something of their own in the cluster, which their shape does not show.
        self.singled_out: Set[str] = frozenset()
        # How much of a resource the devices of some nodes could still serve.
        self.free_devices: Callable[[str, Mask], int] = lambda *_: 0
        # Whether a row is about to get back the devices of a pod that has gone.
        self.is_releasing: Callable[[int], bool] = lambda _: False
        self.node_count = 0
        self.usable: Mask = np.zeros(0, np.bool_)  # nodes that exist and are in the pool
        self.labels = NodeLabels()
        self.resources = NodeResources()
        self.priorities: dict[int, int] = {}  # how many placed pods have each
        self.terminating = 0  # how many placed pods are
        self.node_log = RowLog()  # a node changed
        self.row_log = RowLog()  # a node or the pods on it changed
        # Plugins add, when they are built, the keys of the pod annotations that they read.
        self.shaping_annotations: set[str] = set()
        self.filtering_annotations: set[str] = set()  # the same for the nodes' that filters read
        self.shapes_differ = False  # some plugin may read anything of a waiting pod
        self.step = 0  # how many changes and decisions the engine has been asked for
        # The priority that a waiting pod's nomination has, and that is compared with others'.
        self.priority_of: Callable[[PodInfo], int] = lambda pod: pod.shape.priority
        self.time_limit = TimeLimit()
        self.offer_rules: list[OfferRule] = []  # for all profiles; add them before any node comes
        self.forbidden: set[Kind[Any]] = set()  # what `objects` holds of these proves nothing
        self.unserved: set[Kind[Any]] = set()
        self.is_dry_run = False  # see `dry_run`
        self._pod_orders: dict[int, list[str]] = {}  # by row, as they were before a dry run
        self._shared: dict[type[Shared], Shared] = {}
        self._object_changes = 0
        self._pool = pool
        self._spare_rows: list[int] = []
        self._objects: defaultdict[Kind[Any], dict[str, Any]] = defaultdict(dict)
        self._indexes: dict[type[Index], Index] = {}
        self._pod_indexes: list[Index] = []
        self._waiting_indexes: list[Index] = []
        self._accounts: list[Index] = []

    @property
    def version(self) -> int:
        """Rises with every change."""
        return self.row_log.position + self._object_changes

    def note_change(self) -> None:
        """An index changed by itself, so remembered failures may no longer hold."""
        self._object_changes += 1

    def objects(self, kind: Kind[T]) -> Mapping[str, T]:
        """A live view of one kind, by key. Pods and nodes are not kept here."""
        return self._objects[kind]

    def forbidden_among(self, kinds: Kinds) -> list[Kind[Any]]:
        return [kind for kind in kinds if kind in self.forbidden]

    def node_row(self, name: str) -> int | None:
        """The row of a node that exists."""
        row = self.rows.get(name)
        return None if row is None or self.nodes[row] is None else row

    def mask(self, rows: int | Sequence[int]) -> Mask:
        return mask_of(rows, self.size)

    def placed(self, uid: str) -> PodInfo | None:
        row = self.pod_rows.get(uid)
        return None if row is None else self.pods[row][uid]

    def is_leaving(self, pod: PodInfo) -> bool:
        return pod.shape.terminating or pod.uid in self.evicting

    def is_down(self, row: int) -> bool:
        node = self.nodes[row]
        return node is None or node.is_down

    def has_priority_below(self, priority: int) -> bool:
        return bool(self.priorities) and min(self.priorities) < priority

    def offer_of(self, node: Node) -> Amounts:
        offer = allocatable_amounts(node.status.allocatable)
        for rule in dict.fromkeys(self.offer_rules):
            offer = rule(node, offer)
        return offer

    def shared(self, shared_type: type[SharedT]) -> SharedT:
        """The one instance of this type, made on first use."""
        found = self._shared.get(shared_type)
        if found is None:
            found = self._shared[shared_type] = shared_type(self)
        assert isinstance(found, shared_type)
        return found

    @contextmanager
    def dry_run(self) -> Iterator[None]:
        """Inside, nothing that is decided will be done, so plugins must make no note of it.

        A pod that is lifted and put back comes last on its node. That order breaks ties, so it
        is restored at the end.
        """
        outer, self.is_dry_run = self.is_dry_run, True
        try:
            yield
        finally:
            self.is_dry_run = outer
            while self._pod_orders and not outer:
                row, order = self._pod_orders.popitem()
                pods = self.pods[row]
                for uid in filter(pods.__contains__, order):
                    pods[uid] = pods.pop(uid)

    def index(self, index_type: type[IndexT]) -> IndexT:
        """The one index of this type, built from the present state on first use."""
        index = self._indexes.get(index_type)
        if index is None:
            index = self._indexes[index_type] = index_type(self)
            if index_type.count_pod is not Index.count_pod:
                self._pod_indexes.append(index)
            if index_type.account_pod is not Index.account_pod:
                self._accounts.append(index)
            if index_type.note_waiting is not Index.note_waiting:
                self._waiting_indexes.append(index)
            with self.time_limit.excused():
                self._replay(index)
        assert isinstance(index, index_type)
        return index

    def set_node(self, name: str, node: Node | None) -> None:
        row = self._row(name)
        old, self.nodes[row] = self.nodes[row], node
        labels = node.metadata.labels if node else {}
        self.node_count += (node is not None) - (old is not None)
        self.usable[row] = node is not None and selectors.matches(self._pool, labels)
        self.labels.relabel(row, old.metadata.labels if old else {}, labels)
        self.resources.offer(row, self.offer_of(node) if node else {})
        for index in self._indexes.values():
            if old is not None:
                index.count_node(old, row, -1)
            if node is not None:
                index.count_node(node, row, 1)
        self.node_log.note(row)
        self.row_log.note(row)
        self._free_if_empty(row)

    def set_object(self, kind: Kind[T], key: str, item: T | None) -> None:
        objects = self._objects[kind]
        old = objects.pop(key, None)
        if item is not None:
            objects[key] = item
        self._object_changes += 1
        for index in self._indexes.values():
            if old is not None:
                index.count_object(kind, old, -1)
            if item is not None:
                index.count_object(kind, item, 1)

    def store_quietly(self, kind: Kind[T], key: str, item: T | None) -> None:
        """No index is told, and `version` stays. It must change no answer about any pod."""
        self._objects[kind].pop(key, None)
        if item is not None:
            self._objects[kind][key] = item

    def set_access(self, kind: Kind[Any], access: Access) -> None:
        for kinds, meant in ((self.forbidden, Access.FORBIDDEN), (self.unserved, Access.UNSERVED)):
            (kinds.add if access is meant else kinds.discard)(kind)
        for node in filter(None, self.nodes) if self.offer_rules else ():
            self.set_node(node.key, node)
        self.node_log.note_all()
        self.row_log.note_all()
        self.note_change()

    def add_pod(self, pod: PodInfo, node_name: str) -> None:
        row = self.pod_rows[pod.uid] = self._row(node_name)
        self.pods[row][pod.uid] = pod
        self._count(pod, row, 1)

    def remove_pod(self, uid: str) -> None:
        row = self.pod_rows.pop(uid)
        if self.is_dry_run and row not in self._pod_orders:
            self._pod_orders[row] = list(self.pods[row])
        self._count(self.pods[row].pop(uid), row, -1)
        self._free_if_empty(row)

    def set_evicting(self, pods: Iterable[PodInfo], *, evicting: bool) -> tuple[PodInfo, ...]:
        """Gives those for which that is news."""
        changed = []
        for pod in pods:
            if (pod.uid in self.evicting) != evicting and (placed := self.placed(pod.uid)):
                (self.evicting.add if evicting else self.evicting.discard)(pod.uid)
                self._count_evicting(placed, self.pod_rows[pod.uid], 1 if evicting else -1)
                changed.append(pod)
        return tuple(changed)

    def note_waiting(self, pod: PodInfo) -> None:
        for index in self._waiting_indexes:
            index.note_waiting(pod)

    def count_in_indexes(self, pod: PodInfo, row: int, sign: int) -> None:
        """Show or hide a pod as a neighbour, leaving resources alone. The caller undoes it."""
        for index in self._pod_indexes:
            index.count_pod(pod, row, sign)

    def _count(self, pod: PodInfo, row: int, sign: int) -> None:
        shape = pod.shape
        self.resources.take(row, shape.requests, shape.non_zero, sign)
        add_count(self.priorities, shape.priority, sign)
        self.terminating += sign * shape.terminating
        self.count_in_indexes(pod, row, sign)
        is_evicting = pod.uid in self.evicting
        if is_evicting and sign < 0:
            self._count_evicting(pod, row, sign)
        for index in self._accounts:
            index.account_pod(pod, row, sign)
        if is_evicting and sign > 0:
            self._count_evicting(pod, row, sign)
        self.row_log.note(row)

    def _count_evicting(self, pod: PodInfo, row: int, sign: int) -> None:
        for index in self._accounts:
            index.count_evicting(pod, row, sign)

    def _replay(self, index: Index) -> None:
        for kind, objects in list(self._objects.items()):
            for item in objects.values():
                index.count_object(kind, item, 1)
        for entry in self.waiting.values():
            index.note_waiting(entry.pod)
        for row in self.rows.values():
            self.time_limit.check()
            if node := self.nodes[row]:
                index.count_node(node, row, 1)
            for pod in self.pods[row].values():
                index.count_pod(pod, row, 1)
                index.account_pod(pod, row, 1)
                if pod.uid in self.evicting:
                    index.count_evicting(pod, row, 1)

    def _row(self, name: str) -> int:
        row = self.rows.get(name)
        if row is None:
            if not self._spare_rows:
                self._grow()
            row = self.rows[name] = self._spare_rows.pop()
            self.names[row] = name
        return row

    def _grow(self) -> None:
        extra = 4 + self.size // 16  # small steps, since every attempt pays for spare rows
        self._spare_rows += reversed(range(self.size, self.size + extra))
        self.size += extra
        self.names += [""] * extra
        self.nodes += [None] * extra
        self.pods += [{} for _ in range(extra)]
        self.usable = grown(self.usable, self.size)
        self.labels.resize(self.size)
        self.resources.resize(self.size)
        self.node_log.note_all()
        self.row_log.note_all()

    def _free_if_empty(self, row: int) -> None:
        if self.nodes[row] is None and not self.pods[row]:
            del self.rows[self.names[row]]
            self.names[row] = ""
            self._spare_rows.append(row)
