"""How the tiers choose victims, for preempt or for reclaim."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from moorage.plugins.volcano.framework.hooks import Undecided
from moorage.plugins.volcano.framework.job import QuotaRequest, Victim

# One plugin's `preemptable` or `reclaimable`.
Voter = Callable[[QuotaRequest, Sequence[Victim]], Iterable[Victim] | None]


@dataclass(frozen=True)
class VictimVote:
    tiers: Sequence[Sequence[Voter]]
    guards: Sequence[Voter]
    gang_guards: Sequence[Voter]  # for gangpreempt or gangreclaim

    def choose(
        self, request: QuotaRequest, candidates: list[Victim], tiers: int | None = None
    ) -> list[Victim] | None:
        """What the first `tiers` choose, less whatever a guard protects.

        None if they leave that to a later tier.
        """
        try:
            chosen = self._vote(request, candidates, self.tiers[:tiers])
        except Undecided:
            return []
        if chosen is None and self.tiers[tiers or len(self.tiers) :]:
            return None
        return _unguarded(self.guards, request, chosen or [])

    def choose_for_gang(self, request: QuotaRequest, candidates: list[Victim]) -> list[Victim]:
        """The gang actions take no vote."""
        return _unguarded(self.gang_guards, request, candidates)

    @staticmethod
    def _vote(
        request: QuotaRequest, candidates: list[Victim], tiers: Sequence[Sequence[Voter]]
    ) -> list[Victim] | None:
        """The first tier that offers any victim decides, and all its voters must agree on each."""
        for tier in tiers:
            chosen = None
            for voter in tier:
                offered = voter(request, candidates)
                if offered is None:
                    continue
                first, chosen = chosen is None, _among(chosen or candidates, offered)
                if not chosen:
                    if first:
                        break  # the next tier decides alone
                    return []
            if chosen:
                return chosen
        return None


def _unguarded(
    guards: Sequence[Voter], request: QuotaRequest, victims: list[Victim]
) -> list[Victim]:
    for guard in guards if victims else ():
        allowed = guard(request, victims)
        victims = victims if allowed is None else _among(victims, allowed)
    return victims


def _among(victims: list[Victim], allowed: Iterable[Victim]) -> list[Victim]:
    """It keeps their order, and no plugin can add to them."""
    wanted = set(allowed)
    return [victim for victim in victims if victim in wanted]
