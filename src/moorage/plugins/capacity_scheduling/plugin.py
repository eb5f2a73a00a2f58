"""Admits pods within their namespace's quota, and lets a quota take back what it has lent."""

from collections import Counter
from collections.abc import Iterable, Sequence

from moorage.api.access import Kinds
from moorage.api.elastic_quota import QUOTA_KINDS
from moorage.api.quantity import format_amount
from moorage.api.requests import Amounts
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.events import ClusterEvents
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import NoArgs, Plugin, Status
from moorage.plugins.capacity_scheduling.ledger import Ledger, QuotaUsage, exceeds, total_charge
from moorage.plugins.capacity_scheduling.reclaim import OutsideQuotas, Reclaim, WithinQuota
from moorage.plugins.preemption.policy import VictimPolicy

WAITING_FOR_QUOTA = "WaitingForQuota"


class CapacityScheduling(Plugin):
    reads = QUOTA_KINDS

    def __init__(self, args: NoArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._objects = [cluster.objects(kind) for kind in QUOTA_KINDS]

    @property
    def _ledger(self) -> Ledger | None:
        """Built on first use, since most clusters have no quotas."""
        if not any(self._objects):
            return None
        return self.cluster.index(Ledger)

    def rests_on(self, pod: PodInfo) -> Kinds:
        """A stock role covers one era's API group, and upstream then heeds no other."""
        cluster = self.cluster
        return QUOTA_KINDS if (cluster.forbidden | cluster.unserved).issuperset(QUOTA_KINDS) else ()

    def admit(self, pods: Sequence[PodInfo], *, without_terminating: bool) -> Status | None:
        ledger = self._ledger
        usage = ledger and ledger.usage(pods, without_terminating=without_terminating)
        if not ledger or not usage:
            return None
        ceiling, pool = usage.ceiling, {name: ledger.pool[name] for name in usage.wanted}
        unresolvable = any(usage.wanted[name] > n for name, n in [*ceiling.items(), *pool.items()])
        if over := _overrun(usage, usage.own, ceiling):
            problem = f"is at its max: {over}"
        elif over := _overrun(usage, usage.shared, pool):
            problem = f"has nothing left in the sum of all quotas' min: {over}"
        else:
            return None
        return Status(WAITING_FOR_QUOTA, f"ElasticQuota {usage.quota.key} {problem}", unresolvable)

    def is_entitled(self, pods: Sequence[PodInfo]) -> bool | None:
        ledger = self._ledger
        usage = ledger.usage(pods, without_terminating=True) if ledger else None
        return usage.entitled if usage else None

    def rivals(
        self,
        pods: Sequence[PodInfo],
        victims: Sequence[PodInfo],
        waiting: Iterable[Sequence[PodInfo]],
    ) -> Iterable[PodInfo]:
        """A quota may not evict in order to borrow more while another waits for its guarantee.

        It would be reclaimed from, its own victim would then be entitled again, and so on for ever.
        """
        ledger, namespace = self._ledger, pods[0].shape.namespace
        if ledger is None or namespace not in ledger.quotas:
            return ()
        own_victims = [victim for victim in victims if victim.shape.namespace == namespace]
        growth, used = total_charge(pods) - total_charge(own_victims), ledger.used(namespace)
        if not own_victims or not exceeds(
            used + growth, ledger.quotas[namespace].limits.min, growth
        ):
            return ()
        others = (each for each in waiting if each[0].shape.namespace != namespace)
        return (each[0] for each in others if self.is_entitled(each))

    def victim_policies(self, pod: PodInfo, rest: Amounts) -> list[VictimPolicy] | None:
        ledger = self._ledger
        if ledger is None:
            return None
        own = ledger.usage([pod], without_terminating=True)
        whole = ledger.usage([pod], without_terminating=True, more=rest) if rest else own
        if own is None or whole is None:
            return [OutsideQuotas(pod, ledger)]
        # A gang that would end above its min must not reclaim: it could be reclaimed in turn.
        policies: list[VictimPolicy] = [Reclaim(pod, ledger, own)] if whole.entitled else []
        ends_at = whole.own + whole.wanted
        if exceeds(ends_at, whole.quota.limits.min, ends_at):
            policies.append(WithinQuota(pod, ledger, own))
        return policies

    def queueing_hint(self, pod: PodInfo, events: ClusterEvents) -> bool:
        if not events.kinds.isdisjoint(QUOTA_KINDS):
            return True
        ledger = self._ledger
        if ledger is None or pod.shape.namespace not in ledger.quotas:
            return False
        # Placements count too: they can turn another quota into a borrower.
        return events.shapes is None or any(s.namespace in ledger.quotas for s in events.shapes)


def _overrun(usage: QuotaUsage, used: Counter[str], limits: Amounts) -> str:
    return "; ".join(
        f"{name}: {format_amount(name, used[name])} in use + "
        f"{format_amount(name, usage.wanted[name])} requested > {format_amount(name, limit)}"
        for name, limit in sorted(limits.items())
        if used[name] + usage.wanted[name] > limit
    )
