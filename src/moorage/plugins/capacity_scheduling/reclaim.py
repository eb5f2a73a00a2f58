"""Whom a pod may evict when quotas are in force."""

from collections.abc import Collection, Iterable, Sequence

from moorage.engine.cache.nominations import HIGHEST_USER_PRIORITY
from moorage.engine.cache.shape import PodInfo
from moorage.plugins.capacity_scheduling.ledger import (
    Ledger,
    QuotaUsage,
    charge,
    exceeds,
    total_charge,
)
from moorage.plugins.preemption.policy import Allowance, Unit, VictimClass, VictimPolicy

_OWN, _SHARED = "own", "shared"


class OutsideQuotas(VictimPolicy):
    """A pod with no quota may evict only lower priorities that have none either."""

    by_namespace = True

    def __init__(self, pod: PodInfo, ledger: Ledger) -> None:
        super().__init__(pod)
        self._ledger = ledger

    def covers(self, victim_class: VictimClass) -> bool:
        return super().covers(victim_class) and victim_class.namespace not in self._ledger.quotas


class WithinQuota(VictimPolicy):
    """A pod that would borrow may evict only lower priorities of its own namespace."""

    by_namespace = True

    def __init__(self, pod: PodInfo, ledger: Ledger, usage: QuotaUsage) -> None:
        super().__init__(pod)
        self._ledger = ledger
        self._usage = usage

    def covers(self, victim_class: VictimClass) -> bool:
        return super().covers(victim_class) and victim_class.namespace == self.pod.shape.namespace

    def spare(self) -> dict[Allowance, int]:
        usage, pool = self._usage, self._ledger.pool
        own, shared = usage.own + usage.wanted, usage.shared + usage.wanted
        spare = {(_OWN, name): n - own[name] for name, n in usage.ceiling.items()}
        return spare | {(_SHARED, name): pool[name] - shared[name] for name in usage.wanted}

    def draws(self, victim: PodInfo) -> Iterable[tuple[Allowance, int]]:
        if self._ledger.cluster.is_leaving(victim):
            return  # `spare` counts it as gone already
        for resource, amount in victim.shape.derived(charge).items():
            yield (_SHARED, resource), amount
            if victim.shape.namespace == self.pod.shape.namespace:
                yield (_OWN, resource), amount


class Reclaim(WithinQuota):
    """A pod within its guarantee may evict borrowers, whatever their priority."""

    # Or a victim's replacement of higher priority would take the room back, for ever.
    nomination_priority = HIGHEST_USER_PRIORITY
    needs_entitlement = True

    def __init__(self, pod: PodInfo, ledger: Ledger, usage: QuotaUsage) -> None:
        super().__init__(pod, ledger, usage)
        self._staying = {
            namespace: ledger.staying(namespace)
            for namespace, quota in ledger.quotas.items()
            if namespace != pod.shape.namespace
            and exceeds(ledger.used(namespace), quota.limits.min, usage.wanted)
        }

    def covers(self, victim_class: VictimClass) -> bool:
        return victim_class.namespace in self._staying

    def limit(self, units: Sequence[Unit], at_stake: Collection[str]) -> list[Unit]:
        """A quota gives its least important pods first, until it borrows nothing at stake."""
        staying, allowed = dict(self._staying), []
        for unit in reversed(units):
            namespace, taken = unit.pods[0].shape.namespace, total_charge(unit.pods)
            floor = self._ledger.quotas[namespace].limits.min
            if self._ledger.cluster.is_leaving(unit.pods[0]):
                allowed.append(unit)
            elif exceeds(staying[namespace], floor, taken.keys() & at_stake):
                allowed.append(unit)
                staying[namespace] = staying[namespace] - taken
        # A core takes its surplus along, so every one of those must be allowed too.
        held_back = {unit.core for unit in set(units).difference(allowed)}
        return [unit for unit in reversed(allowed) if unit not in held_back]
