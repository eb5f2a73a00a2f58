"""Whom a pod may evict when quotas are in force."""

from collections.abc import Collection, Iterable, Sequence

from moorage.engine.holds import HIGHEST_USER_PRIORITY
from moorage.engine.shape import PodInfo
from moorage.plugins.preemption.policy import Allowance, Tier, Unit, VictimPolicy
from moorage.plugins.quotas.ledger import Ledger, Standing, charge, exceeds, total_charge

_OWN, _SHARED = "own", "shared"


class OutsideQuotas(VictimPolicy):
    """A pod with no quota may evict only lower priorities that have none either."""

    by_namespace = True

    def __init__(self, pod: PodInfo, ledger: Ledger) -> None:
        super().__init__(pod)
        self._ledger = ledger

    def covers(self, tier: Tier) -> bool:
        return super().covers(tier) and tier.namespace not in self._ledger.quotas


class WithinQuota(VictimPolicy):
    """A pod that would borrow may evict only lower priorities of its own namespace."""

    by_namespace = True

    def __init__(self, pod: PodInfo, ledger: Ledger, standing: Standing) -> None:
        super().__init__(pod)
        self._ledger = ledger
        self._standing = standing

    def covers(self, tier: Tier) -> bool:
        return super().covers(tier) and tier.namespace == self.pod.shape.namespace

    def spare(self) -> dict[Allowance, int]:
        standing, pool = self._standing, self._ledger.pool
        own, shared = standing.own + standing.wanted, standing.shared + standing.wanted
        spare = {(_OWN, name): n - own[name] for name, n in standing.ceiling.items()}
        return spare | {(_SHARED, name): pool[name] - shared[name] for name in standing.wanted}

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
    hold_level = HIGHEST_USER_PRIORITY
    needs_entitlement = True

    def __init__(self, pod: PodInfo, ledger: Ledger, standing: Standing) -> None:
        super().__init__(pod, ledger, standing)
        self._staying = {
            namespace: ledger.staying(namespace)
            for namespace, quota in ledger.quotas.items()
            if namespace != pod.shape.namespace
            and exceeds(ledger.used(namespace), quota.limits.min, standing.wanted)
        }

    def covers(self, tier: Tier) -> bool:
        return tier.namespace in self._staying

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
