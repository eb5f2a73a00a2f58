"""Pod affinity terms in matching form, and the index of those that placed pods carry."""

from dataclasses import dataclass
from enum import Enum, auto

import msgspec

from moorage.api.affinity import PodAffinity, PodAffinityTerm
from moorage.api.selectors import Requirement, SelectorError
from moorage.engine.cluster import Cluster, Index
from moorage.engine.pod_query import PodQuery, SelectorIndex
from moorage.engine.shape import PodInfo, Shape
from moorage.engine.tally import Tallies, Tally

_NO_PODS = PodQuery((Requirement("", "In"),), frozenset())


class Force(Enum):
    NEEDS = auto()
    FORBIDS = auto()
    PREFERS = auto()  # with a negative weight for anti-affinity


class Term(msgspec.Struct, frozen=True, cache_hash=True):
    force: Force
    key: str
    query: PodQuery
    weight: int = 0


@dataclass(frozen=True, slots=True)
class PodTerms:
    needs: tuple[Term, ...] = ()
    forbids: tuple[Term, ...] = ()
    prefers: tuple[Term, ...] = ()
    problem: str = ""  # why some term had to be left out


NO_TERMS = PodTerms()
_NO_AFFINITY = PodAffinity()


def pod_terms(shape: Shape) -> PodTerms:
    near, far = shape.spec.affinity.pod_affinity, shape.spec.affinity.pod_anti_affinity
    if near == far == _NO_AFFINITY:
        return NO_TERMS
    wanted = [
        *((Force.NEEDS, term, 0) for term in near.required),
        *((Force.FORBIDS, term, 0) for term in far.required),
        *((Force.PREFERS, term.pod_affinity_term, term.weight) for term in near.preferred),
        *((Force.PREFERS, term.pod_affinity_term, -term.weight) for term in far.preferred),
    ]
    terms, problem = [], ""
    for force, term, weight in wanted:
        try:
            terms.append(Term(force, term.topology_key, _query(term, shape.namespace), weight))
        except SelectorError as error:
            problem = str(error)
    needs, forbids, prefers = (tuple(t for t in terms if t.force is force) for force in Force)
    return PodTerms(needs, forbids, prefers, problem)


def _query(term: PodAffinityTerm, own_namespace: str) -> PodQuery:
    if term.label_selector is None:
        return _NO_PODS
    selector = term.label_selector.compile()
    if term.namespace_selector is None:
        return PodQuery(selector, frozenset(term.namespaces or [own_namespace]))
    return PodQuery(selector, frozenset(term.namespaces), term.namespace_selector.compile())


class PlacedTerms(Index):
    """Affinity is symmetric: the terms of placed pods also bear on the pod that arrives."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._carriers: Tallies[Term] = Tallies()
        self._forbidding: SelectorIndex[Term] = SelectorIndex()
        self._scoring: SelectorIndex[Term] = SelectorIndex()

    def count_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        terms = pod.shape.derived(pod_terms)
        if terms is NO_TERMS:
            return
        for term in terms.needs + terms.forbids + terms.prefers:
            index = self._forbidding if term.force is Force.FORBIDS else self._scoring
            if term not in self._carriers:
                index.add(term, term.query.selector)
            self._carriers.add(term, row, sign)
            if term not in self._carriers:
                index.remove(term)

    def forbidding(self, pod: Shape) -> list[tuple[Term, Tally]]:
        """The required anti-affinity terms that match a pod, each with where it is carried."""
        return self._matching(self._forbidding, pod)

    def scoring(self, pod: Shape) -> list[tuple[Term, Tally]]:
        """The same for all other terms."""
        return self._matching(self._scoring, pod)

    def _matching(self, index: SelectorIndex[Term], pod: Shape) -> list[tuple[Term, Tally]]:
        if not index:
            return []
        terms = index.candidates(pod.labels)
        return [(t, self._carriers[t]) for t in terms if t.query.matches(pod, self.cluster)]
