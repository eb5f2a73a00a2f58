"""ElasticQuotas as a tree of two levels: one quota a namespace, under the sum of their `min`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from moorage.api.amounts import add_to, add_under, beyond, sum_of
from moorage.api.elastic_quota import QUOTA_KINDS, ElasticQuota, in_force, limits_of
from moorage.api.meta import Kind
from moorage.api.node import Node
from moorage.api.requests import PODS, Amounts
from moorage.engine.cache.cluster import Cluster, Shared
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.quotas.tree import Allowance, Quota, QuotaTree
from moorage.plugins.devices.claimed import ClaimedDevices


def charge(shape: Shape) -> Amounts:
    return {name: amount for name, amount in shape.requests.items() if name != PODS}


def total_charge(pods: Iterable[PodInfo]) -> Amounts:
    return sum_of(pod.shape.derived(charge) for pod in pods)


def borrows(quota: Quota, amounts: Amounts, resources: Iterable[str]) -> bool:
    """Whether that much is above its `min` in any of these resources."""
    return any(amounts.get(name, 0) > quota.guaranteed.get(name, 0) for name in resources)


@dataclass(frozen=True, slots=True)
class QuotaUsage:
    """What some pods find taken, by placed and nominated pods."""

    quota: Quota
    wanted: Amounts
    pooled: list[str]  # those of its resources that the sum of all min limits
    own: Amounts  # in their quota
    shared: Amounts  # in all quotas together
    entitled: bool  # their quota would stay within its min in all that they want


class Enforcement(Shared):
    """Says, by scheduler name, whose pods are held to their ElasticQuotas."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.covers: Callable[[str], bool] = lambda _: True


class Ledger(QuotaTree):
    """Usage is kept for every namespace, so a quota that is created late counts existing pods."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.root = Quota()  # guaranteed the sum of all min, which is all there is to borrow
        self.quotas: dict[str, Quota] = {}  # by namespace
        self._namespaces: dict[str, Quota] = {}  # those too that have pods, but no ElasticQuota
        self._objects: dict[str, dict[tuple[Kind[Any], str], ElasticQuota]] = {}
        self._terminating: dict[int, dict[str, PodInfo]] = {}  # by row
        self._down: set[int] = set()  # rows
        self._is_enforced = cluster.shared(Enforcement).covers
        self._unenforced: dict[Quota, Amounts] = {}  # the part of `allocated` that no quota stops
        self._nominations.tenant_of = lambda s: s.namespace if s.namespace in self.quotas else ""
        self._devices = cluster.index(ClaimedDevices)
        self._devices.subscribe(self._count_devices)

    def quota_of(self, shape: Shape) -> Quota | None:
        return self.quotas.get(shape.namespace)

    def charge_of(self, shape: Shape) -> Amounts:
        return shape.derived(charge)

    def freed_by(self, pod: PodInfo) -> Amounts:
        return self.charge_of(pod.shape) | self._devices.freed_by(pod)

    def charges(self, pod: PodInfo) -> Iterator[tuple[Allowance, int]]:
        is_enforced = self._is_enforced(pod.shape.spec.scheduler_name)
        return (each for each in super().charges(pod) if is_enforced or each[0][0] is not self.root)

    def usage(
        self, pods: Sequence[PodInfo], *, without_terminating: bool, more: Amounts | None = None
    ) -> QuotaUsage | None:
        """None if they have no quota. With `more`, as if they asked for that too."""
        quota = self.quota_of(pods[0].shape)
        if quota is None:
            return None

        def placed(each: Quota) -> Amounts:
            return each.staying if without_terminating else each.allocated

        wanted = total_charge(pods)
        add_to(wanted, {name: n for name, n in (more or {}).items() if name != PODS})
        # A device amount that no quota mentions is free for all, unlike a resource.
        devices = self._devices.wanted(pods)
        pooled = [*wanted, *(name for name in devices if name in self.root.guaranteed)]
        wanted |= {name: n for name, n in devices.items() if name in pooled or name in quota.limit}
        own = self.taken(quota, pods, without_terminating=without_terminating)
        entitled = not borrows(quota, sum_of([own, wanted]), pooled)
        shared = sum_of([own, placed(self.root), self.published(self.root)])
        add_to(shared, placed(quota), -1)
        add_to(shared, self.published(quota), -1)
        is_nominated = self.is_nominated(pods)
        for other, kept in () if is_nominated else self.unpublished().items():
            if other is not quota:
                # A gang that waits to borrow cannot keep a quota from its own guarantee.
                borrowed = beyond(kept, beyond(other.guaranteed, placed(other))) if entitled else {}
                add_to(shared, beyond(kept, borrowed))
        # Whatever such pods have borrowed, evicting them would not bring it back: their
        # replacements would take it again. So it does not count against a guarantee, nor against
        # a pod that has preempted, whose room would else go to those guarantees.
        for other, amounts in self._unenforced.items() if entitled or is_nominated else ():
            if other.parent is not None:
                over = beyond(placed(other), other.guaranteed)
                add_to(shared, {name: min(n, over.get(name, 0)) for name, n in amounts.items()}, -1)
        return QuotaUsage(quota, wanted, pooled, own, shared, entitled)

    def count_object(self, kind: Kind[Any], item: Any, sign: int) -> None:
        if kind not in QUOTA_KINDS:
            return
        namespace = item.metadata.namespace
        objects = self._objects.setdefault(namespace, {})
        if sign > 0:
            objects[kind, item.key] = item
        else:
            del objects[kind, item.key]
        quota = self._of_namespace(namespace)
        add_to(self.root.guaranteed, quota.guaranteed, -1)
        if objects:
            chosen = in_force(list(objects.values()))
            limits = limits_of(chosen)
            quota.name, quota.guaranteed, quota.limit = chosen.key, limits.min, limits.max
            add_to(self.root.guaranteed, quota.guaranteed)
            self.quotas[namespace] = quota
        else:
            quota.guaranteed = {}
            del self._objects[namespace], self.quotas[namespace]
        quota.move_under(self.root if objects else None)
        self._drop_if_unused(namespace)
        self.recount_nominations()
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
            for quota in self._of_namespace(pod.shape.namespace).path:
                add_to(quota.releasing, self.charge_of(pod.shape), sign)
            self._drop_if_unused(pod.shape.namespace)

    def _count_devices(self, pod: PodInfo, amounts: Amounts, sign: int) -> None:
        for quota in self._of_namespace(pod.shape.namespace).path:
            add_to(quota.allocated, amounts, sign)
        self._drop_if_unused(pod.shape.namespace)

    def _count_pod(self, shape: Shape, sign: int) -> None:
        amounts = self.charge_of(shape)
        if not self._is_enforced(shape.spec.scheduler_name):
            add_under(self._unenforced, self._of_namespace(shape.namespace), amounts, sign)
        for quota in self._of_namespace(shape.namespace).path:
            add_to(quota.allocated, amounts, sign)
            if shape.terminating:
                add_to(quota.releasing, amounts, sign)
        self._drop_if_unused(shape.namespace)

    def _of_namespace(self, namespace: str) -> Quota:
        return self._namespaces.get(namespace) or self._namespaces.setdefault(namespace, Quota())

    def _drop_if_unused(self, namespace: str) -> None:
        if namespace not in self.quotas and not self._namespaces[namespace].allocated:
            del self._namespaces[namespace]
