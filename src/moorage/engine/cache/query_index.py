"""Indexes between pod queries and pods, in both directions, so that neither is tried on all.

Both narrow by what a query requires: a label, a label's key, a namespace or a namespace's label.
Their answers hold every match, and perhaps some others.
"""

from collections.abc import Collection, Hashable, Iterator, Mapping
from itertools import islice
from typing import Generic, TypeVar

from moorage.api.limits import LABELS
from moorage.api.selector_index import SelectorIndex, anchors
from moorage.api.selectors import Requirement, Selector
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.pod_query import PodQuery, namespace_labels
from moorage.engine.cache.shape import Shape
from moorage.engine.cache.time_limit import TimeLimit

T = TypeVar("T", bound=Hashable)

_MOST_KEYS = 16  # of one selector, to choose among

# A `SelectorIndex` knows only labels, so the rest is written as labels. No real key has a space.
_NAMESPACE = " namespace"
_OF_NAMESPACE = " namespace's "
_HAS_KEY = " has "


class QueryIndex(Generic[T]):
    """From a pod to the items whose queries may match it."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._index: SelectorIndex[T] = SelectorIndex()
        # Most clusters have no query that needs these, and their lookups stay shorter.
        self._reads_keys = self._reads_namespace_labels = False

    def __bool__(self) -> bool:
        return bool(self._index)

    def add(self, item: T, query: PodQuery) -> None:
        needs = list(self._needs(query.selector, ""))
        if query.namespace_selector is None and query.namespaces:
            needs.append(Requirement(_NAMESPACE, "In", tuple(query.namespaces)))
        elif query.namespace_selector and not query.namespaces:
            self._reads_namespace_labels = True
            needs += self._needs(query.namespace_selector, _OF_NAMESPACE)
        self._index.add(item, tuple(needs))

    def remove(self, item: T) -> None:
        self._index.remove(item)

    def candidates(self, pod: Shape) -> list[T]:
        if not (self._reads_namespace_labels or self._reads_keys):
            return self._index.candidates(pod.labels, (_NAMESPACE, pod.namespace))
        labels = {**pod.labels, _NAMESPACE: pod.namespace}
        if self._reads_namespace_labels:
            theirs = namespace_labels(pod.namespace, self._cluster)
            labels |= {_OF_NAMESPACE + key: value for key, value in theirs.items()}
        if self._reads_keys:
            labels |= {_HAS_KEY + key: "" for key in labels}
        return self._index.candidates(labels)

    def _needs(self, selector: Selector, prefix: str) -> Iterator[Requirement]:
        for labels in filter(None, anchors(selector)):
            yield Requirement(prefix + labels[0][0], "In", tuple(value for _, value in labels))
        for key in _required_keys(selector):
            self._reads_keys = True
            yield Requirement(_HAS_KEY + prefix + key, "In", ("",))


class _ByLabel(Generic[T]):
    def __init__(self) -> None:
        self._sets: dict[str, dict[str, set[T]]] = {}  # by key, then by value

    def add(self, item: T, labels: Mapping[str, str]) -> None:
        for key, value in labels.items():
            self._sets.setdefault(key, {}).setdefault(value, set()).add(item)

    def remove(self, item: T, labels: Mapping[str, str]) -> None:
        for key, value in labels.items():
            by_value = self._sets[key]
            by_value[value].remove(item)
            if not by_value[value]:
                del by_value[value]
                if not by_value:
                    del self._sets[key]

    def choices(self, selector: Selector) -> Iterator[Collection[Collection[T]]]:
        """Each is a list of sets that together hold all that the selector matches."""
        for labels in anchors(selector):
            yield [self._sets.get(key, {}).get(value, ()) for key, value in labels]
        for key in _required_keys(selector):
            yield self._sets.get(key, {}).values()


class ShapeIndex:
    """From a query to the shapes that it may match. They are filed by label when it is asked."""

    def __init__(self, time_limit: TimeLimit) -> None:
        self.namespaces: _ByLabel[str] = _ByLabel()  # the owner keeps their labels current
        self.by_namespace: dict[str, set[Shape]] = {}
        self._by_label: _ByLabel[Shape] = _ByLabel()
        self._unfiled: set[Shape] = set()  # those with too many labels to file under each
        self._new: set[Shape] = set()  # yet to be filed
        self._time_limit = time_limit

    def add(self, shape: Shape) -> None:
        self.by_namespace.setdefault(shape.namespace, set()).add(shape)
        (self._unfiled if len(shape.labels) > LABELS else self._new).add(shape)

    def remove(self, shape: Shape) -> None:
        self.by_namespace[shape.namespace].remove(shape)
        if not self.by_namespace[shape.namespace]:
            del self.by_namespace[shape.namespace]
        if shape in self._new:
            self._new.remove(shape)
        elif shape in self._unfiled:
            self._unfiled.remove(shape)
        else:
            self._by_label.remove(shape, shape.labels)

    def candidates(self, query: PodQuery) -> set[Shape]:
        if self._new:
            self._file_new()
        choices = [self.by_namespace.values(), *self._by_label.choices(query.selector)]
        if (names := self._namespaces_of(query)) is not None:
            choices.append([self.by_namespace.get(name, ()) for name in names])
        return self._unfiled.union(*_smallest(choices))

    def _file_new(self) -> None:
        new, self._new = self._new, set()
        with self._time_limit.excused():  # this is work for all the pods that came before
            for shape in self._time_limit.each(new):
                self._by_label.add(shape, shape.labels)

    def _namespaces_of(self, query: PodQuery) -> Collection[str] | None:
        if query.namespace_selector is None:
            return query.namespaces
        choices = list(self.namespaces.choices(query.namespace_selector))
        return query.namespaces.union(*_smallest(choices)) if choices else None


def _required_keys(selector: Selector) -> Iterator[str]:
    return islice((each.key for each in selector if each.operator == "Exists"), _MOST_KEYS)


def _smallest(choices: list[Collection[Collection[T]]]) -> Collection[Collection[T]]:
    """The choice with the fewest items. One with more sets than that is not even counted."""
    best, *others = sorted(choices, key=len)
    fewest = sum(map(len, best))
    for sets in others:
        if len(sets) < fewest and (items := sum(map(len, sets))) < fewest:
            best, fewest = sets, items
    return best
