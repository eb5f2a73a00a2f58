"""The actions gangpreempt and gangreclaim. Tiers do not vote, but guards still protect pods."""

from moorage.api.volcano import is_preemptable
from moorage.plugins.preemption.victim_index import VictimClass
from moorage.plugins.volcano.eviction.policies import ByVote, Preempt, Reclaim
from moorage.plugins.volcano.framework.job import Victim
from moorage.plugins.volcano.framework.tiers import Policy


class _GangAction(ByVote):
    ends_gangs = False

    def _choose(self, candidates: list[Victim]) -> list[Victim]:
        offered = list(filter(self._may_go, candidates))
        return self._vote.choose_for_gang(self._request, offered)

    def _may_go(self, victim: Victim) -> bool:
        job = victim.job
        meta = job.group.metadata if job.group else None
        if meta and not is_preemptable(meta.annotations, meta.labels, default=True):
            return False
        return self.ends_gangs or not (victim.is_core and job.min_member)

    def _could_give(self, victim_class: VictimClass) -> bool:
        return self.ends_gangs or victim_class.elastic


class _PreemptSurplus(_GangAction, Preempt):
    conf_action = "gangpreempt"
    takes_siblings = False

    def covers(self, victim_class: VictimClass) -> bool:
        request = self._request
        is_lower = (
            victim_class.queue == request.queue.name
            and victim_class.priority < request.job.priority
        )
        return victim_class.leaving or (is_lower and self._could_give(victim_class))


class _PreemptGangs(_PreemptSurplus):
    ends_gangs = True


class _ReclaimSurplus(_GangAction, Reclaim):
    conf_action = "gangreclaim"

    @property
    def applies(self) -> bool:
        return self._tiers.is_starving(self._request.job) and super().applies

    def covers(self, victim_class: VictimClass) -> bool:
        return victim_class.leaving or (
            super().covers(victim_class) and self._could_give(victim_class)
        )


class _ReclaimGangs(_ReclaimSurplus):
    ends_gangs = True


def gang_policies(action: str, policy: Policy) -> list[type[ByVote]]:
    """In the order to try: a whole gang is evicted only if no node has enough surplus members."""
    kinds = (_PreemptSurplus, _PreemptGangs, _ReclaimSurplus, _ReclaimGangs)
    whole = action not in policy.surplus_only
    return [kind for kind in kinds if kind.conf_action == action and (whole or not kind.ends_gangs)]
