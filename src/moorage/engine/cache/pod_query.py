"""A label selector with its namespaces: the pods that an affinity term or a spread rule counts."""

from collections.abc import Mapping
from functools import cached_property
from itertools import product

import msgspec

from moorage.api.node import NAMESPACE
from moorage.api.selectors import Requirement, Selector, combine, matches
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import Shape

_OPPOSITES = {"NotIn": "In", "DoesNotExist": "Exists"}
_MOST_NEGATIONS = 3  # each doubles a query's parts
_LARGEST_SPLIT = 256  # requirements and values, which every part copies


class PodQuery(msgspec.Struct, frozen=True, dict=True, cache_hash=True):
    """Pods that match a selector, in the listed namespaces or in those that match."""

    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None = None
    skips_terminating: bool = False

    @cached_property
    def parts(self) -> tuple[tuple["PodQuery", int], ...]:
        """Queries with no `NotIn` or `DoesNotExist`, whose matches add up, by sign, to its own.

        "All tenants but mine" matches nearly every pod, and each tenant has its own version. As
        "all tenants" minus "mine", the first part is shared and an index finds the second.
        Empty if there is nothing to split, or too much.
        """
        # Listed namespaces match whatever their labels, so then that selector stays whole.
        scope = () if self.namespaces else self.namespace_selector or ()
        both = (*self.selector, *scope)
        negations = sum(each.operator in _OPPOSITES for each in both)
        size = sum(1 + len(each.values) for each in both)
        if not 0 < negations <= _MOST_NEGATIONS or size > _LARGEST_SPLIT:
            return ()
        scopes = _without_negations(scope) if scope else [(self.namespace_selector, 1)]
        return tuple(
            (PodQuery(selector, self.namespaces, within, self.skips_terminating), sign * other)
            for (selector, sign), (within, other) in product(
                _without_negations(self.selector), scopes
            )
        )

    def is_in_doubt(self, pod: Shape, cluster: Cluster) -> bool:
        """Whether the answer depends on the namespace's labels, which the role may not read."""
        return (
            bool(self.namespace_selector)
            and NAMESPACE in cluster.forbidden
            and pod.namespace not in self.namespaces
            and matches(self.selector, pod.labels)
        )

    def may_match(self, pod: Shape, cluster: Cluster) -> bool:
        return self.matches(pod, cluster) or self.is_in_doubt(pod, cluster)

    def matches(self, pod: Shape, cluster: Cluster) -> bool:
        if self.skips_terminating and pod.terminating:
            return False
        if pod.namespace not in self.namespaces:
            if self.namespace_selector is None:
                return False
            if not matches(self.namespace_selector, namespace_labels(pod.namespace, cluster)):
                return False
        return matches(self.selector, pod.labels)


def namespace_labels(name: str, cluster: Cluster) -> Mapping[str, str]:
    namespace = cluster.objects(NAMESPACE).get(name)
    return namespace.metadata.labels if namespace else {}


def _without_negations(selector: Selector) -> list[tuple[Selector, int]]:
    """By inclusion and exclusion: "A and not B" is "A" minus "A and B"."""
    parts = [(combine(tuple(each for each in selector if each.operator not in _OPPOSITES)), 1)]
    for each in selector:
        if each.operator in _OPPOSITES:
            opposite = (Requirement(each.key, _OPPOSITES[each.operator], each.values),)
            parts += [(combine(part, opposite), -sign) for part, sign in parts]
    return parts
