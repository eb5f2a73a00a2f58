"""Whose room a job's pod may have: that of pods that are leaving, or by preempt or reclaim."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any

from moorage.api.requests import Amounts
from moorage.engine.holds import HIGHEST_USER_PRIORITY
from moorage.engine.jobs.amounts import sum_of
from moorage.engine.jobs.ledger import Jobs
from moorage.engine.jobs.model import Claim, Job, Victim, is_best_effort, may_be_victim
from moorage.engine.jobs.tiers import Tiers
from moorage.engine.shape import PodInfo
from moorage.plugins.preemption.policy import Allowance, Tier, Unit, VictimPolicy
from moorage.plugins.volcano.drf import fairer_without
from moorage.plugins.volcano.job_levels import JobLevels
from moorage.plugins.volcano.priority import outranks, task_priority


class AwaitLeavers(VictimPolicy):
    """Evicts nobody: the pod is only nominated for room that is being released."""

    action = "allocate"
    checks_ownership = False  # only jobs' pods have a queue
    levels: JobLevels

    def __init__(self, claim: Claim, own: Claim, tiers: Tiers, levels: JobLevels) -> None:
        """`claim` has the pod and the rest of its gang, `own` the pod alone."""
        super().__init__(own.pods[0])
        self.levels = levels
        self._claim = claim
        self._tiers = tiers
        self._cluster = levels.cluster
        self._jobs = levels.cluster.index(Jobs)
        self._own = own

    @cached_property
    def _headroom(self) -> dict[Allowance, int]:
        return self._tiers.headroom(self._own)

    @property
    def applies(self) -> bool:
        return self.levels.has_leavers and min(self._headroom.values(), default=0) >= 0

    def covers(self, tier: Tier) -> bool:
        return tier.leaving

    def spare(self) -> dict[Allowance, int]:
        return self._headroom

    def draws(self, victim: PodInfo) -> Iterable[tuple[Allowance, int]]:
        job = self._jobs.of(victim)
        if job and job.queue and not self._cluster.is_leaving(victim):
            for queue in self._tiers.lineage(job.queue):
                yield from (((queue.name, r), n) for r, n in victim.shape.requests.items())


class ByVote(AwaitLeavers):
    hook: str
    hold_level = HIGHEST_USER_PRIORITY  # a pod's own priority says nothing of its job or queue

    def __init__(self, claim: Claim, own: Claim, tiers: Tiers, levels: JobLevels) -> None:
        super().__init__(claim, own, tiers, levels)
        self._ranks: dict[Job, tuple[Any, ...]] = {}

    def limit(self, units: Sequence[Unit], at_stake: Collection[str]) -> list[Unit]:
        self._claim.at_stake = at_stake
        leaving = [unit for unit in units if self._cluster.is_leaving(unit.pods[0])]
        staying = (unit for unit in units if unit not in leaving)
        unit_of = {victim: unit for unit in staying if (victim := self._victim(unit))}
        candidates = sorted(unit_of, key=self._importance, reverse=True)
        chosen = self._choose(candidates) if candidates else []
        allowed = [unit_of[victim] for victim in reversed(self._settling(chosen))]
        # A core takes its surplus along, so every one of those must be allowed too.
        held_back = {unit.core for unit in units if unit.core and unit not in allowed}
        return [unit for unit in allowed if unit not in held_back] + leaving

    def _choose(self, candidates: list[Victim]) -> list[Victim]:
        return self._tiers.choose(self.hook, self._claim, candidates)

    def _settling(self, chosen: list[Victim]) -> list[Victim]:
        """Those whose replacements could not do the same in return."""
        return chosen

    def _victim(self, unit: Unit) -> Victim | None:
        job = self._jobs.of(unit.pods[0])
        if job is None or job.queue is None:
            return None
        if is_best_effort(self.pod.shape) and not all(is_best_effort(p.shape) for p in unit.pods):
            return None
        amounts = sum_of(pod.shape.requests for pod in unit.pods)
        return Victim(job, job.queue, unit.pods, amounts, unit.is_core)

    def _importance(self, victim: Victim) -> tuple[Any, ...]:
        """Lower is more important: the order in which they would be placed."""
        if victim.job not in self._ranks:
            self._ranks[victim.job] = (*self._queue_rank(victim), self._tiers.job_rank(victim.job))
        return self._ranks[victim.job], not victim.is_core, self._tiers.task_rank(victim.pods[0])

    def _queue_rank(self, victim: Victim) -> tuple[Any, ...]:
        return ()


class Preempt(ByVote):
    action, hook = "preempt", "preemptable"

    @property
    def applies(self) -> bool:
        return self._tiers.is_starving(self._claim.job)

    @property
    def takes_siblings(self) -> bool:  # type: ignore[override]
        return self._claim.job.has_surplus

    def covers(self, tier: Tier) -> bool:
        job = self._claim.job
        if tier.queue != self._claim.queue.name or tier.priority > job.priority:
            return tier.leaving
        lower = tier.priority < job.priority
        if not lower and not tier.elastic and self._is_fair_game:
            return False
        own = not lower and tier.elastic and self.takes_siblings and self._outranks_a_sibling
        return own or self._tiers.may_preempt(lower=lower, elastic=tier.elastic)

    @cached_property
    def _is_fair_game(self) -> bool:
        return self.pod.shape.derived(may_be_victim)

    @cached_property
    def _outranks_a_sibling(self) -> bool:
        own = task_priority(self.pod.shape)
        return any(task_priority(pod.shape) < own for pod in self.levels.pods_of(self._claim.job))

    def _settling(self, chosen: list[Victim]) -> list[Victim]:
        left: dict[Job, Amounts] = {}
        return [victim for victim in chosen if self._settles(victim, left)]

    def _settles(self, victim: Victim, left: dict[Job, Amounts]) -> bool:
        claim, job = self._claim, self._claim.job
        if victim.job is job:
            return outranks(claim, victim) and not victim.is_core
        if outranks(claim, victim) or not self._is_fair_game:
            return True
        return not victim.is_core and (
            job.ready < job.min_member or fairer_without(claim, victim, left, self._jobs.total)
        )


class Reclaim(ByVote):
    action, hook = "reclaim", "reclaimable"

    @property
    def applies(self) -> bool:
        tiers = self._tiers
        willing = all(plugin.preemptive(self._claim) for plugin in tiers.all("preemptive"))
        return willing and not is_best_effort(self.pod.shape) and bool(self._lenders)

    def covers(self, tier: Tier) -> bool:
        return tier.leaving or tier.queue in self._lenders

    @cached_property
    def _lenders(self) -> set[str]:
        """With no plugin that says what a queue deserves, queues would take turns for ever."""
        judges = [guard for guard in self._tiers.guards(self.hook) if guard.serves("lends")]
        return {
            name
            for name, queue in self._jobs.queues.items()
            if queue is not self._claim.queue and queue.item and queue.item.spec.reclaimable
            if judges and all(judge.lends(queue) for judge in judges)
        }

    def _queue_rank(self, victim: Victim) -> tuple[Any, ...]:
        """Near relations give first."""
        tiers = self._tiers
        kin = set(tiers.lineage(self._claim.queue)).intersection(tiers.lineage(victim.queue))
        return len(kin), tiers.queue_rank(victim.queue)
