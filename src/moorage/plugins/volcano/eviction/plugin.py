"""The preempt and reclaim actions, tried for a pod that found no idle room."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from moorage.api.access import Kinds
from moorage.api.amounts import beyond, sum_of
from moorage.engine.cache.events import ClusterEvents
from moorage.engine.cache.nominations import HIGHEST_USER_PRIORITY
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import Plugin, ResourceFilter
from moorage.engine.framework.post_filter import FitError, PostFilterResult
from moorage.engine.framework.status import PodError
from moorage.engine.framework.victims import Preemptor, Victims
from moorage.plugins.preemption.coverage import Coverage
from moorage.plugins.preemption.plugin import DefaultPreemption, DefaultPreemptionArgs
from moorage.plugins.preemption.policy import ReclaimingSource, VictimPolicy
from moorage.plugins.preemption.policy_victims import PolicyVictims
from moorage.plugins.volcano.eviction.gang_policies import gang_policies
from moorage.plugins.volcano.eviction.job_victims import JobVictims
from moorage.plugins.volcano.eviction.policies import ByVote, Preempt, Reclaim, WaitForReleasing
from moorage.plugins.volcano.eviction.releases import Releases
from moorage.plugins.volcano.framework.handle import Handle
from moorage.plugins.volcano.framework.job import QuotaRequest
from moorage.plugins.volcano.framework.rules import JobRules, is_news

_POLICIES: dict[str, list[type[ByVote]]] = {
    policy.conf_action: [policy] for policy in (Preempt, Reclaim)
}


class JobEviction(DefaultPreemption):
    """The PostFilter of every profile that has tiers."""

    nomination_priority = HIGHEST_USER_PRIORITY

    def __init__(
        self, rules: JobRules, fit: ResourceFilter, quotas: Sequence[ReclaimingSource]
    ) -> None:
        """`quotas` are the profile's other sources of quotas, such as ElasticQuotas."""
        cluster = rules.cluster
        super().__init__(DefaultPreemptionArgs(), cluster)
        self._rules = rules
        self._quotas = quotas
        self._handle = cluster.shared(Handle)
        self._releases = Releases(cluster, fit)
        policy = rules.tiers.policy
        self._evicting = [
            kind for a in policy.actions for kind in _POLICIES.get(a) or gang_policies(a, policy)
        ]

    def eviction_rests_on(self, victim: PodInfo) -> Kinds:
        return *super().eviction_rests_on(victim), *self._rules.rests_on(victim)

    def post_filter(self, pod: PodInfo, fit_error: FitError) -> PostFilterResult:
        result = self._post_filter(pod, fit_error)
        return replace(result, refusers=result.refusers | {self})

    def victims_for(self, preemptor: Preemptor, others: Sequence[PodInfo]) -> Iterator[Victims]:
        own = self._rules.request([preemptor.pod], without_terminating=True)
        if own is None:
            return
        amounts = sum_of([own.amounts, *(pod.shape.requests for pod in others)])
        request = replace(own, pods=[preemptor.pod, *others], amounts=amounts)
        coverages: dict[VictimPolicy, Coverage] = {}
        for action, policy in self._applicable(request, own):
            if (coverage := Coverage(self, preemptor, policy)).evictable:
                coverages[policy] = coverage
                # A gang may be able to reclaim once it has preempted its own queue's pods.
                if policy.is_willing or any(isinstance(each, Preempt) for each in coverages):
                    charged = partial(self._charged, action)
                    yield PolicyVictims(list(coverages.values()), self._fewest, charged)

    def might_evict(self, pod: PodInfo, events: ClusterEvents, *, may_reclaim: bool) -> bool:
        by_conf = (self._evicting or self.cluster.terminating) and self.queueing_hint(pod, events)
        return may_reclaim or bool(by_conf)

    def queueing_hint(self, pod: PodInfo, events: ClusterEvents) -> bool:
        """Whether terminating pods now free enough room, or there is a pod that it might evict."""
        rules = self._rules
        if rules.admitted_job(pod) is None or not is_news(events):
            return False
        released, kinds = self._releases.suffice(pod, events), self._policies(pod)
        if not released and not kinds:
            return False
        if (request := rules.least_request(pod, without_terminating=True)) is None:
            return True
        index = self._victims_index()
        try:
            if released and not rules.admit(request.pods, without_terminating=True):
                return True
            policies = (kind(request, request, rules.tiers, index, self._quotas) for kind in kinds)
            return any(p.applies and p.is_willing and index.has_staying(p) for p in policies)
        except PodError:
            return True  # an attempt will report the error

    def _victims_index(self) -> JobVictims:
        index = self.cluster.index(JobVictims)  # built on first use: it costs on every placement
        index.refresh()
        return index

    def _policies(self, pod: PodInfo) -> Sequence[type[ByVote]]:
        return () if self._never_preempts(pod) else self._evicting

    def _post_filter(self, pod: PodInfo, fit_error: FitError) -> PostFilterResult:
        fit, rules = fit_error.fit, self._rules
        own = rules.request([pod], without_terminating=True)
        if own is None or (fit_error.denial and fit_error.denial.unresolvable):
            return PostFilterResult(gives_up=True)
        resolvable = fit.resolvable() | fit.feasible
        if self._awaits_victims(pod, resolvable):
            return PostFilterResult()
        if fit.feasible.any() and not fit_error.preemptor.profile.admit(
            [pod], without_terminating=True
        ):
            return PostFilterResult()  # the pods that are leaving will free enough of its share
        result = PostFilterResult(gives_up=True)
        for action, policy in self._applicable(own, own) if resolvable.any() else ():
            if not policy.is_willing:
                continue
            coverage = Coverage(self, fit_error.preemptor, policy)
            with self._charged(action):
                if fit_error.plan:
                    found = self._planned(coverage, fit_error)
                    found = replace(found, refusers=_seeing(fit_error.preemptor))
                else:
                    found = self._search(coverage, fit_error, resolvable)
            if found.candidates:
                return found
            result = PostFilterResult(gives_up=True, refusers=result.refusers | found.refusers)
        return result

    @contextmanager
    def _charged(self, action: str) -> Iterator[None]:
        started = self._handle.clock()
        yield
        if action and not self.cluster.is_dry_run:
            self._handle.charge(action, started)

    def _applicable(
        self, request: QuotaRequest, own: QuotaRequest
    ) -> Iterator[tuple[str, VictimPolicy]]:
        """The policies to try, in order, each with the action that its time is charged to."""
        pod, tiers = own.pods[0], self._rules.tiers
        if self.cluster.terminating:
            waiting = WaitForReleasing(request, own, tiers, self._victims_index())
            yield from [("", waiting)] if waiting.applies else ()
        if self._never_preempts(pod):
            return
        # An ElasticQuota's guarantee holds whatever the conf's actions are.
        for quotas in self._quotas:
            policies = quotas.victim_policies(pod, beyond(request.amounts, own.amounts)) or ()
            yield from (("", policy) for policy in policies if policy.needs_entitlement)
        so_far: list[ByVote] = []
        for kind in self._evicting:
            if (policy := kind(request, own, tiers, self._victims_index(), self._quotas)).applies:
                so_far.append(policy)
                if isinstance(policy, Preempt) and not self.cluster.is_dry_run:
                    self._handle.preemption_attempts += 1
                yield policy.conf_action, policy
                # A later action's evictions may be what lets an earlier one put a pod to the vote.
                while heard := [each for each in so_far if each.hear_next_tier()]:
                    yield heard[-1].conf_action, heard[-1]


def _seeing(preemptor: Preemptor) -> frozenset[Plugin]:
    """The filters that might still refuse the pod after evictions."""
    return frozenset(p for p in preemptor.profile.filters if not isinstance(p, ResourceFilter))
