"""Admits pods within their namespace's quota, and lets a quota take back what it has lent."""

from collections import Counter
from collections.abc import Iterable, Sequence

from moorage.api.access import Kinds
from moorage.api.elastic_quota import QUOTA_KINDS
from moorage.api.quantity import format_amount
from moorage.api.requests import Amounts
from moorage.engine.changes import Changes
from moorage.engine.cluster import Cluster
from moorage.engine.plugin import Denial, NoArgs, Plugin
from moorage.engine.shape import PodInfo
from moorage.plugins.preemption.policy import VictimPolicy
from moorage.plugins.quotas.ledger import Ledger, Standing, exceeds, total_charge
from moorage.plugins.quotas.reclaim import OutsideQuotas, Reclaim, WithinQuota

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

    def admit(self, pods: Sequence[PodInfo], *, once_leavers_go: bool) -> Denial | None:
        ledger = self._ledger
        standing = ledger and ledger.standing(pods, once_leavers_go=once_leavers_go)
        if not ledger or not standing:
            return None
        ceiling, pool = standing.ceiling, {name: ledger.pool[name] for name in standing.wanted}
        hopeless = any(standing.wanted[name] > n for name, n in [*ceiling.items(), *pool.items()])
        if over := _overrun(standing, standing.own, ceiling):
            problem = f"is at its max: {over}"
        elif over := _overrun(standing, standing.shared, pool):
            problem = f"has nothing left in the sum of all quotas' min: {over}"
        else:
            return None
        return Denial(WAITING_FOR_QUOTA, f"ElasticQuota {standing.quota.key} {problem}", hopeless)

    def is_entitled(self, pods: Sequence[PodInfo]) -> bool | None:
        ledger = self._ledger
        standing = ledger.standing(pods, once_leavers_go=True) if ledger else None
        return standing.entitled if standing else None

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
        own = ledger.standing([pod], once_leavers_go=True)
        whole = ledger.standing([pod], once_leavers_go=True, more=rest) if rest else own
        if own is None or whole is None:
            return [OutsideQuotas(pod, ledger)]
        # A gang that would end above its min must not reclaim: it could be reclaimed in turn.
        policies: list[VictimPolicy] = [Reclaim(pod, ledger, own)] if whole.entitled else []
        ends_at = whole.own + whole.wanted
        if exceeds(ends_at, whole.quota.limits.min, ends_at):
            policies.append(WithinQuota(pod, ledger, own))
        return policies

    def may_relent(self, pod: PodInfo, changes: Changes) -> bool:
        if not changes.kinds.isdisjoint(QUOTA_KINDS):
            return True
        ledger = self._ledger
        if ledger is None or pod.shape.namespace not in ledger.quotas:
            return False
        # Placements count too: they can turn another quota into a borrower.
        return changes.shapes is None or any(s.namespace in ledger.quotas for s in changes.shapes)


def _overrun(standing: Standing, used: Counter[str], limits: Amounts) -> str:
    return "; ".join(
        f"{name}: {format_amount(name, used[name])} in use + "
        f"{format_amount(name, standing.wanted[name])} requested > {format_amount(name, limit)}"
        for name, limit in sorted(limits.items())
        if used[name] + standing.wanted[name] > limit
    )
