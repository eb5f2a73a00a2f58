"""How a job's pod can get room that is taken: by waiting for it, by preempt or by reclaim."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence, Set
from dataclasses import replace
from functools import cached_property
from typing import Any

from moorage.api.amounts import sum_of
from moorage.api.requests import Amounts
from moorage.engine.cache.nominations import HIGHEST_USER_PRIORITY
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.victims import Unit
from moorage.plugins.preemption.policy import (
    ReclaimingSource,
    VictimPolicy,
    without_broken_cores,
)
from moorage.plugins.preemption.victim_index import VictimClass
from moorage.plugins.volcano.eviction.job_victims import JobVictims
from moorage.plugins.volcano.framework.job import (
    Job,
    QuotaRequest,
    Victim,
    is_best_effort,
    may_be_victim,
)
from moorage.plugins.volcano.framework.ledger import Jobs
from moorage.plugins.volcano.framework.tiers import Tiers
from moorage.plugins.volcano.framework.victim_vote import VictimVote
from moorage.plugins.volcano.ordering.drf import fairer_without
from moorage.plugins.volcano.ordering.priority import outranks, task_priority


class WaitForReleasing(VictimPolicy):
    """Evicts nobody: the pod is only nominated for room that is being released."""

    action = "preempt"
    checks_ownership = False  # only jobs' pods have a queue
    index: JobVictims

    def __init__(
        self, request: QuotaRequest, own: QuotaRequest, tiers: Tiers, index: JobVictims
    ) -> None:
        """`request` has the pod and the rest of its gang, `own` the pod alone."""
        super().__init__(own.pods[0])
        self.index = index
        self._request = request
        self._tiers = tiers
        self._cluster = index.cluster
        self._jobs = index.cluster.index(Jobs)
        self._own = own

    @property
    def applies(self) -> bool:
        return min(self._tiers.headroom(self._own).values(), default=0) >= 0

    @property
    def tenants(self) -> Set[str]:
        return frozenset()

    def covers(self, victim_class: VictimClass) -> bool:
        return victim_class.leaving


class ByVote(WaitForReleasing, ABC):
    """Evicts the candidates that the tiers' vote allows."""

    conf_action: str  # the conf's name for it
    # A pod's own priority says nothing of its job or queue, so no other pod may take its room.
    nomination_priority = HIGHEST_USER_PRIORITY

    def __init__(
        self,
        request: QuotaRequest,
        own: QuotaRequest,
        tiers: Tiers,
        index: JobVictims,
        quotas: Sequence[ReclaimingSource],
    ) -> None:
        super().__init__(request, own, tiers, index)
        self._quotas = quotas
        self._tiers_heard: int | None = None  # None: as many as it takes
        self._was_passed_on = False  # some candidates, to a tier that is not heard yet
        self._ranks: dict[Job, tuple[Any, ...]] = {}

    @property
    @abstractmethod
    def _vote(self) -> VictimVote: ...

    def turn_to(self, member: PodInfo, rest: Amounts) -> None:
        amounts = sum_of([self._tiers.amounts_of([member]), rest])
        self._request = replace(self._request, pods=[member], amounts=amounts)
        # The planner asks about a few pods at a time, so any tier could be the first to offer one.
        self._tiers_heard = self._tiers_heard or 1

    def hear_next_tier(self) -> bool:
        """The victims of the tiers so far would not do. False if no later tier could add any."""
        if not (self._tiers_heard and self._was_passed_on):
            return False
        self._tiers_heard, self._was_passed_on = self._tiers_heard + 1, False
        return True

    def limit(self, units: Sequence[Unit], at_stake: Collection[str]) -> list[Unit]:
        self._request.at_stake = at_stake
        leaving = [unit for unit in units if self._cluster.is_leaving(unit.pods[0])]
        staying = (unit for unit in units if unit not in leaving)
        unit_of = {victim: unit for unit in staying if (victim := self._victim(unit))}
        candidates = sorted(unit_of, key=self._importance, reverse=True)
        chosen = self._choose(candidates) if candidates and self.is_willing else []
        allowed = [unit_of[victim] for victim in reversed(self._settling(chosen))]
        for quotas in self._quotas:
            allowed = quotas.unprotected(self.pod, allowed)
        return without_broken_cores(units, allowed) + leaving

    def _choose(self, candidates: list[Victim]) -> list[Victim]:
        chosen = self._vote.choose(self._request, candidates, self._tiers_heard)
        self._was_passed_on |= chosen is None
        return chosen or []

    def _settling(self, chosen: list[Victim]) -> list[Victim]:
        """Keep only the victims whose replacements could not evict this pod in return."""
        return chosen

    def _victim(self, unit: Unit) -> Victim | None:
        job = self._jobs.of(unit.pods[0])
        if job is None or job.queue is None:
            return None
        if is_best_effort(self.pod.shape) and not all(is_best_effort(p.shape) for p in unit.pods):
            return None
        amounts = sum_of(map(self._jobs.freed_by, unit.pods))
        return Victim(job, job.queue, unit.pods, amounts, unit.is_core)

    def _importance(self, victim: Victim) -> tuple[Any, ...]:
        """Lower is more important: the order in which they would be placed."""
        if victim.job not in self._ranks:
            self._ranks[victim.job] = (*self._queue_rank(victim), self._tiers.job_rank(victim.job))
        return self._ranks[victim.job], not victim.is_core, self._tiers.task_rank(victim.pods[0])

    def _queue_rank(self, victim: Victim) -> tuple[Any, ...]:
        return ()


class Preempt(ByVote):
    conf_action = "preempt"

    @property
    def _vote(self) -> VictimVote:
        return self._tiers.preempt

    @property
    def applies(self) -> bool:
        return self._tiers.is_starving(self._request.job)

    @property
    def takes_siblings(self) -> bool:  # type: ignore[override]
        return self._request.job.has_surplus

    @property
    def tenants(self) -> Set[str]:
        return {self._request.queue.name}

    def covers(self, victim_class: VictimClass) -> bool:
        job = self._request.job
        if victim_class.queue != self._request.queue.name or victim_class.priority > job.priority:
            return victim_class.leaving
        lower = victim_class.priority < job.priority
        if not lower and not victim_class.elastic and self._is_preemptable:
            return False
        own = (
            not lower and victim_class.elastic and self.takes_siblings and self._outranks_a_sibling
        )
        return own or self._tiers.may_preempt(lower=lower, elastic=victim_class.elastic)

    @cached_property
    def _is_preemptable(self) -> bool:
        return may_be_victim(self.pod.shape)

    @cached_property
    def _outranks_a_sibling(self) -> bool:
        own = task_priority(self.pod.shape)
        return any(task_priority(pod.shape) < own for pod in self.index.pods_of(self._request.job))

    def _settling(self, chosen: list[Victim]) -> list[Victim]:
        left: dict[Job, Amounts] = {}
        return [victim for victim in chosen if self._settles(victim, left)]

    def _settles(self, victim: Victim, left: dict[Job, Amounts]) -> bool:
        request, job = self._request, self._request.job
        if victim.job is job:
            return outranks(request, victim) and not victim.is_core
        if outranks(request, victim) or not self._is_preemptable:
            return True
        return not victim.is_core and (
            job.ready < job.min_member or fairer_without(request, victim, left, self._jobs.total)
        )


class Reclaim(ByVote):
    action = conf_action = "reclaim"

    @property
    def _vote(self) -> VictimVote:
        return self._tiers.reclaim

    @property
    def applies(self) -> bool:
        return not is_best_effort(self.pod.shape) and bool(self.tenants)

    @property
    def is_willing(self) -> bool:
        return self._tiers.may_reclaim(self._request)

    def still_covers(self, victim_class: VictimClass) -> bool:
        return victim_class.queue in self._tiers.lenders()

    def covers(self, victim_class: VictimClass) -> bool:
        return victim_class.leaving or victim_class.queue in self.tenants

    @cached_property
    def tenants(self) -> Set[str]:
        """The names of the queues to reclaim from."""
        return self._tiers.lenders() - {self._request.queue.name}

    def _queue_rank(self, victim: Victim) -> tuple[Any, ...]:
        """The queues that are nearest in the hierarchy lose pods first."""
        tiers = self._tiers
        kin = set(self._request.queue.path).intersection(victim.queue.path)
        return len(kin), tiers.queue_rank(victim.queue)
