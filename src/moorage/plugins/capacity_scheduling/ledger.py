"""What each namespace's quota allows, and what it uses."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from moorage.api.elastic_quota import QUOTA_KINDS, ElasticQuota, QuotaLimits, in_force, limits_of
from moorage.api.meta import Kind
from moorage.api.node import Node
from moorage.api.requests import PODS, Amounts
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.nominations import Nominations, Precedence
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.cache.tally import add_count

_ByNamespace = dict[str, Counter[str]]


def charge(shape: Shape) -> Amounts:
    return {name: amount for name, amount in shape.requests.items() if name != PODS}


def total_charge(pods: Sequence[PodInfo]) -> Counter[str]:
    total: Counter[str] = Counter()
    for pod in pods:
        total.update(pod.shape.derived(charge))
    return total


def exceeds(amounts: Amounts, floor: Amounts, resources: Iterable[str]) -> bool:
    """In any of these resources."""
    return any(amounts.get(name, 0) > floor.get(name, 0) for name in resources)


def _add(totals: dict[str, Amounts], shape: Shape, sign: int) -> None:
    total = totals.setdefault(shape.namespace, {})
    for resource, amount in shape.derived(charge).items():
        add_count(total, resource, sign * amount)
    if not total:
        del totals[shape.namespace]


@dataclass(frozen=True, slots=True)
class Quota:
    key: str
    limits: QuotaLimits


@dataclass(frozen=True, slots=True)
class QuotaUsage:
    """Where some pods would leave their quota. Amounts include room promised to others."""

    quota: Quota
    wanted: Counter[str]
    own: Counter[str]  # used in this quota, without `wanted`
    shared: Counter[str]  # the same over all quotas
    entitled: bool  # it stays within its min in all that it wants

    @property
    def ceiling(self) -> Amounts:
        return {name: n for name, n in self.quota.limits.max.items() if name in self.wanted}


class Ledger(Index):
    """Usage is kept for every namespace, so a quota that is created late counts existing pods."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.quotas: dict[str, Quota] = {}  # by namespace
        self.pool: Counter[str] = Counter()  # the sum of all guarantees
        self._objects: dict[str, dict[tuple[Kind[Any], str], ElasticQuota]] = {}
        self._used: dict[str, Amounts] = {}
        self._used_by_quotas: Amounts = {}
        self._leaving: dict[str, Amounts] = {}  # the part of `_used` that is on its way out
        self._terminating: dict[int, dict[str, PodInfo]] = {}  # by row
        self._down: set[int] = set()  # rows
        self._nominations = cluster.index(Nominations)
        self._known_nominations: tuple[int, dict[tuple[str, Precedence], Counter[str]]] = (-1, {})
        self._nominations.tenant_of = lambda s: s.namespace if s.namespace in self.quotas else ""

    def count_object(self, kind: Kind[Any], item: Any, sign: int) -> None:
        if kind not in QUOTA_KINDS:
            return
        namespace = item.metadata.namespace
        objects = self._objects.setdefault(namespace, {})
        if sign > 0:
            objects[kind, item.key] = item
        else:
            del objects[kind, item.key]
        self._count_quota(namespace, -1)
        if objects:
            chosen = in_force(list(objects.values()))
            self.quotas[namespace] = Quota(chosen.key, limits_of(chosen))
            self._count_quota(namespace, 1)
        else:
            del self._objects[namespace], self.quotas[namespace]
        if self.cluster.objects(kind).get(item.key) in (item, None):  # not half of a change
            self._nominations.follow_tenants()

    def count_node(self, node: Node, row: int, sign: int) -> None:
        """A deleted pod on a node that is down may never go, so it stops counting."""
        is_down = sign > 0 and node.is_down
        if is_down != (row in self._down):
            (self._down.add if is_down else self._down.discard)(row)
            for pod in self._terminating.get(row, {}).values():
                self._count_pod(pod.shape, -1 if is_down else 1)

    def account_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        if pod.shape.terminating:
            here = self._terminating.setdefault(row, {})
            if sign > 0:
                here[pod.uid] = pod
            else:
                del here[pod.uid]
        if not (pod.shape.terminating and row in self._down):
            self._count_pod(pod.shape, sign)

    def count_evicting(self, pod: PodInfo, row: int, sign: int) -> None:
        if not pod.shape.terminating:
            _add(self._leaving, pod.shape, sign)

    def used(self, namespace: str) -> Counter[str]:
        return Counter(self._used.get(namespace, {}))

    def staying(self, namespace: str) -> Counter[str]:
        return self.used(namespace) - Counter(self._leaving.get(namespace, {}))

    def usage(
        self, pods: Sequence[PodInfo], *, without_terminating: bool, more: Amounts | None = None
    ) -> QuotaUsage | None:
        """With `more`, as if the pods asked for that too."""
        namespace = pods[0].shape.namespace
        quota = self.quotas.get(namespace)
        if quota is None:
            return None
        wanted, shared = total_charge(pods), Counter(self._used_by_quotas)
        wanted.update({name: amount for name, amount in (more or {}).items() if name != PODS})
        use_of = self.staying if without_terminating else self.used
        for other in self._leaving.keys() & self.quotas.keys() if without_terminating else ():
            shared -= Counter(self._leaving[other])
        nominated, held = self._promised(pods)
        ours = nominated.pop(namespace, Counter()) + held.pop(namespace, Counter())
        own = use_of(namespace) + ours
        entitled = not exceeds(own + wanted, quota.limits.min, wanted)
        for other, amounts in held.items():
            # A gang that waits to borrow cannot keep a quota from its own guarantee.
            unused = Counter(self.quotas[other].limits.min) - use_of(other)
            shared += amounts & unused if entitled else amounts
        return QuotaUsage(quota, wanted, own, sum(nominated.values(), shared + ours), entitled)

    def _promised(self, pods: Sequence[PodInfo]) -> tuple[_ByNamespace, _ByNamespace]:
        """Room kept for other pods: by nominations, and by gangs that only wait for it.

        A pod that is nominated itself need not mind the latter.
        """
        nominations, nominated, held = self._nominations, _ByNamespace(), _ByNamespace()
        if not nominations:
            return nominated, held
        first = max(pods, key=lambda pod: pod.shape.priority)
        own = [nomination for pod in pods if (nomination := nominations.of(pod.uid))]
        is_nominated = any(nominations.is_nominated(pod.uid) for pod in pods)
        for (namespace, precedence), amounts in self._held().items():
            outranked = namespace == first.shape.namespace and not nominations.binds(
                precedence, first
            )
            if namespace not in self.quotas or outranked:
                continue
            if precedence.published or not is_nominated:
                promised = nominated if precedence.published else held
                promised.setdefault(namespace, Counter()).update(amounts)
        for nomination in own:
            promised = nominated if nomination.published else held
            if (
                nominations.binds(nomination.precedence, first)
                and first.shape.namespace in promised
            ):
                promised[first.shape.namespace] -= Counter(nomination.owner.shape.derived(charge))
        return nominated, held

    def _held(self) -> dict[tuple[str, Precedence], Counter[str]]:
        if self._known_nominations[0] != self._nominations.version:
            held: dict[tuple[str, Precedence], Counter[str]] = {}
            for (shape, precedence), alike in self._nominations.alike.items():
                amounts = {name: n * len(alike) for name, n in shape.derived(charge).items()}
                held.setdefault((shape.namespace, precedence), Counter()).update(amounts)
            self._known_nominations = (self._nominations.version, held)
        return self._known_nominations[1]

    def _count_pod(self, shape: Shape, sign: int) -> None:
        _add(self._used, shape, sign)
        if shape.terminating:
            _add(self._leaving, shape, sign)
        if shape.namespace in self.quotas:
            for resource, amount in shape.derived(charge).items():
                add_count(self._used_by_quotas, resource, sign * amount)

    def _count_quota(self, namespace: str, sign: int) -> None:
        if quota := self.quotas.get(namespace):
            self.pool.update({name: sign * n for name, n in quota.limits.min.items()})
            self.pool = +self.pool
            for resource, amount in self._used.get(namespace, {}).items():
                add_count(self._used_by_quotas, resource, sign * amount)
