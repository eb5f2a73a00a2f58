"""The preempt and reclaim actions, tried for a pod that found no idle room."""

from collections.abc import Sequence
from dataclasses import replace

from moorage.api.access import Kinds
from moorage.engine.changes import Changes
from moorage.engine.cluster import Cluster
from moorage.engine.jobs.amounts import sum_of
from moorage.engine.jobs.desk import Desk
from moorage.engine.jobs.rules import JobRules, is_news
from moorage.engine.plugin import PodError
from moorage.engine.remedy import Failure, Remedy
from moorage.engine.shape import PodInfo
from moorage.plugins.preemption.plugin import DefaultPreemption, DefaultPreemptionArgs
from moorage.plugins.volcano.gang_takeovers import gang_policies
from moorage.plugins.volcano.job_levels import JobLevels
from moorage.plugins.volcano.releases import Releases
from moorage.plugins.volcano.takeovers import AwaitLeavers, Preempt, Reclaim

_POLICIES = {policy.action: [policy] for policy in (Preempt, Reclaim)}


class JobEviction(DefaultPreemption):
    """Part of every profile of jobs."""

    def __init__(self, rules: JobRules, cluster: Cluster) -> None:
        super().__init__(DefaultPreemptionArgs(), cluster)
        self._rules = rules
        self._desk = cluster.index(Desk)
        self._releases = Releases(cluster)
        policy = rules.tiers.policy
        self._evicting = [
            kind for a in policy.actions for kind in _POLICIES.get(a) or gang_policies(a, policy)
        ]

    def eviction_rests_on(self, victim: PodInfo) -> Kinds:
        return *super().eviction_rests_on(victim), *self._rules.rests_on(victim)

    def post_filter(self, pod: PodInfo, failure: Failure) -> Remedy:
        remedy = self._remedy(pod, failure)
        return replace(remedy, refusers=remedy.refusers | {self})

    def may_relent(self, pod: PodInfo, changes: Changes) -> bool:
        """Whether there is anyone whose room it might have. A pod that is placed can be one."""
        rules = self._rules
        if rules.admitted_job(pod) is None or not is_news(changes):
            return False
        released, kinds = self._releases.suffice(pod, changes), self._policies(pod)
        if not released and not kinds:
            return False
        if (claim := rules.least_claim(pod, once_leavers_go=True)) is None:
            return True
        levels = self._levels()
        try:
            if released and not rules.admit(claim.pods, once_leavers_go=True):
                return True
            policies = (kind(claim, claim, rules.tiers, levels) for kind in kinds)
            return any(p.applies and levels.has_staying(p.covers) for p in policies)
        except PodError:
            return True  # so that it is told

    def _levels(self) -> JobLevels:
        levels = self.cluster.index(JobLevels)  # built on first use: it costs on every placement
        levels.refresh()
        return levels

    def _policies(self, pod: PodInfo) -> Sequence[type[AwaitLeavers]]:
        return () if pod.shape.spec.preemption_policy == "Never" else self._evicting

    def _remedy(self, pod: PodInfo, failure: Failure) -> Remedy:
        fit, rules = failure.fit, self._rules
        own = rules.claim([pod], once_leavers_go=True)
        if own is None or (failure.denial and failure.denial.hopeless):
            return Remedy(gives_up=True)
        claim = own
        if rest := failure.companions:
            claim = replace(
                own, pods=[pod, *rest.pods], amounts=sum_of([own.amounts, rest.requests])
            )
        resolvable = fit.resolvable() | fit.feasible
        if self._awaits_victims(pod, failure, resolvable):
            return Remedy()
        if fit.feasible.any() and not rules.admit([pod], once_leavers_go=True):
            return Remedy()  # the pods that are leaving will free enough of its share
        levels, remedy = self._levels(), Remedy(gives_up=True)
        kinds: list[type[AwaitLeavers]] = [AwaitLeavers, *self._policies(pod)]
        for kind in kinds:
            started, policy = self._desk.clock(), kind(claim, own, rules.tiers, levels)
            if not resolvable.any() or not policy.applies:
                continue
            found = self._search(policy, failure, resolvable)
            if kind is not AwaitLeavers:
                self._desk.charge(policy.action, started)
                self._desk.preemption_attempts += issubclass(kind, Preempt)
            if found.candidates:
                return found
            remedy = Remedy(gives_up=True, refusers=remedy.refusers | found.refusers)
        return remedy
