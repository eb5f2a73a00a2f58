"""Whom a pod may evict when ElasticQuotas are in force."""

from collections.abc import Collection, Sequence

from moorage.api.amounts import beyond, sum_of
from moorage.api.requests import Amounts
from moorage.engine.cache.nominations import HIGHEST_USER_PRIORITY
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.victims import Unit
from moorage.engine.quotas.tree import Quota
from moorage.plugins.capacity_scheduling.ledger import Ledger, borrows
from moorage.plugins.preemption.policy import VictimPolicy, without_broken_cores
from moorage.plugins.preemption.victim_index import VictimClass


class OutsideQuotas(VictimPolicy):
    """A pod with no quota may evict only lower priorities that have none either."""

    by_namespace = True

    def __init__(self, pod: PodInfo, ledger: Ledger) -> None:
        super().__init__(pod)
        self._ledger = ledger

    @property
    def tenants(self) -> set[str]:
        return self._ledger.without_quota()

    def covers(self, victim_class: VictimClass) -> bool:
        return super().covers(victim_class) and victim_class.namespace not in self._ledger.quotas


class WithinQuota(VictimPolicy):
    """A pod that would borrow may evict only lower priorities of its own namespace."""

    by_namespace = True

    @property
    def tenants(self) -> set[str]:
        return {self.pod.shape.namespace}

    def covers(self, victim_class: VictimClass) -> bool:
        return super().covers(victim_class) and victim_class.namespace == self.pod.shape.namespace


class Reclaim(VictimPolicy):
    """A pod within its guarantee may evict borrowers, whatever their priority."""

    by_namespace = True
    # Otherwise a victim's replacement of higher priority would take the room back, for ever.
    nomination_priority = HIGHEST_USER_PRIORITY
    needs_entitlement = True

    def __init__(self, pod: PodInfo, ledger: Ledger, rest: Amounts | None = None) -> None:
        """`rest` is what the other members of its gang request."""
        super().__init__(pod)
        self._ledger = ledger
        self._member, self._rest = pod, rest
        self._wanted = ledger.lendable(ledger.wanted_by(pod))
        self._borrowers = ledger.borrowers(self._wanted)
        self._borrowers.discard(pod.shape.namespace)

    @property
    def tenants(self) -> set[str]:
        return self._borrowers

    def covers(self, victim_class: VictimClass) -> bool:
        return victim_class.namespace in self._borrowers

    def turn_to(self, member: PodInfo, rest: Amounts) -> None:
        self._member, self._rest = member, rest

    @property
    def is_willing(self) -> bool:
        """A gang that would end above its min must not reclaim: it could be reclaimed in turn."""
        usage = self._ledger.usage([self._member], without_terminating=True, more=self._rest)
        return usage is not None and usage.entitled

    def still_covers(self, victim_class: VictimClass) -> bool:
        quota = self._ledger.quotas[victim_class.namespace]
        return borrows(quota, quota.staying, self._wanted)

    def limit(self, units: Sequence[Unit], at_stake: Collection[str]) -> list[Unit]:
        if not self.is_willing:
            return []
        return borrowed(self._ledger, self.pod, units, at_stake)


def borrowed(
    ledger: Ledger, pod: PodInfo, units: Sequence[Unit], at_stake: Collection[str] | None = None
) -> list[Unit]:
    """The units that may go: of each other quota, its least important, for as long as it borrows.

    With `at_stake`, only borrowing of those resources counts.
    """
    staying: dict[Quota, Amounts] = {}
    allowed, own = [], ledger.quota_of(pod.shape)
    for unit in reversed(units):
        quota = ledger.quota_of(unit.pods[0].shape)
        if quota is None or quota is own or ledger.cluster.is_leaving(unit.pods[0]):
            allowed.append(unit)
            continue
        left = staying.get(quota, quota.staying)
        taken = ledger.lendable(sum_of(map(ledger.freed_by, unit.pods)))
        if borrows(quota, left, taken if at_stake is None else taken.keys() & at_stake):
            allowed.append(unit)
            staying[quota] = beyond(left, taken)
    return without_broken_cores(units, allowed[::-1])
