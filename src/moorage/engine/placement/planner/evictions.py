"""The evictions of one plan: choosing them for a shortfall, making them, and taking them back."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import NamedTuple

from moorage.api.requests import Amounts
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.victims import Grounds, Unit, Victims
from moorage.engine.placement.plan import Plan
from moorage.engine.placement.planner.covers import Vector, covers
from moorage.engine.placement.planner.harm import Cost, Harm, Loss, Victim


class Request(NamedTuple):
    """For whom pods would be evicted. See `Victims.vote`."""

    victims: Victims
    member: PodInfo
    rest: Amounts
    at_stake: Collection[str]


@dataclass(slots=True, eq=False)
class Option:
    """Evictions that would make up one shortfall. Good until the plan changes."""

    chosen: Sequence[Victim]
    losses: Sequence[Loss]  # those, with all that must go with them
    cost: Cost

    def among(self, pods: Mapping[str, PodInfo]) -> list[PodInfo]:
        """Those of these pods, which are by UID, that it evicts."""
        found = [loss.victims[0].pod for loss in self.losses if not loss.whole]
        found = [pod for pod in found if pod.uid in pods]
        for loss in self.losses:
            if loss.whole:
                found += (pod for uid, pod in pods.items() if uid in loss.whole.members)
        return found


@dataclass(slots=True, eq=False)
class Eviction:
    loss: Loss
    nodes: Sequence[str]  # of each of its pods
    grounds: Grounds
    member: PodInfo  # for which it was made


class Evictions:
    def __init__(self, cluster: Cluster, plan: Plan) -> None:
        self.harm = Harm(cluster)
        self.made: list[Eviction] = []
        self.cost = Cost()
        self.refusals = 0  # how often a vote has refused a pod even alone
        # One eviction can make a vote allow another, so a refusal is filed under the state of the
        # plan. Those of earlier states stand too, unless this is set or they are forgiven.
        self.asks_anew = False
        self._refused: dict[PodInfo, int] = {}
        self._serials = count(1)
        self._state, self._standing = 0, {0}
        self._cluster = cluster
        self._plan = plan

    def candidates(self, victims: Victims, pods: Iterable[PodInfo]) -> list[Victim]:
        """Those that might go, the cheapest for their size first, and of equals the last."""
        harm = self.harm
        found = [v for v in harm.among(victims, pods) if not self._is_refused(v.pod)]
        found.reverse()
        found.sort(
            key=lambda v: (
                bool(v.budgets) and harm.breaks_a_budget(v),
                v.order[0],
                v.cost.jobs_failed,
                v.gang is not None and not harm.goes_alone(v),
                v.order,
            )
        )
        return found

    def options(
        self,
        victims: Victims,
        candidates: Sequence[Victim],
        gives: Sequence[Vector],
        short: Vector,
        besides: Sequence[Victim] = (),
        *,
        are_few: bool = False,
    ) -> list[Option]:
        """Ways to make up `short` from what the candidates give. `besides` go in any case.

        With `are_few`, ways that differ only in whose budget or surplus they use are left out,
        as long as those suffice.
        """
        harm = self.harm
        usable = [
            at
            for at, v in enumerate(candidates)
            if not v.gang or harm.goes_alone(v) or harm.losses(victims, [v])
        ]
        if len(usable) < len(candidates):
            candidates, gives = [candidates[at] for at in usable], [gives[at] for at in usable]

        def told_apart_by(kinds: Sequence[Hashable]) -> list[Option]:
            found = covers(gives, kinds, short) if short else [()]
            chosen = ([*besides, *(candidates[at] for at in cover)] for cover in found)
            return list(filter(None, (self.option(victims, each) for each in chosen)))

        endangered = harm.endangered(candidates)
        kinds = [(v.kind, v.retries if v.retries in endangered else None) for v in candidates]
        if are_few:
            options = told_apart_by(kinds)
            if not any(o.cost.budgets_broken or any(e.whole for e in o.losses) for o in options):
                return options
        pairs = zip(kinds, candidates, strict=True)
        return told_apart_by([(kind, v.budgets, v.gang and v.pod) for kind, v in pairs])

    def option(self, victims: Victims, chosen: Sequence[Victim]) -> Option | None:
        losses = self.harm.losses(victims, chosen)
        return None if losses is None else Option(chosen, losses, self.harm.cost(losses))

    def make(self, option: Option, request: Request) -> bool:
        """Take its pods off their nodes, unless the vote refuses any. Then nothing changes."""
        before, left = self._plan.checkpoint(), option.losses
        self._plan.on_roll_back(partial(self._forget, len(self.made), self.cost, self._state))
        self.cost, self._state = self.cost.plus(option.cost), next(self._serials)
        self._standing.add(self._state)
        while left and (allowed := self._vote(left, request)):
            for loss, grounds in allowed.items():
                self._evict(loss, grounds, request.member)
            left = [loss for loss in left if loss not in allowed]
        if left:
            self._plan.roll_back(before)
            self._sift(left, request)
        return not left

    def may_go(self, victim: Victim, request: Request) -> bool:
        """Whether it could be evicted now, with whatever must go with it."""
        losses = self.harm.losses(request.victims, [victim])
        self._sift(losses or (), request)
        return bool(losses) and not self._is_refused(victim.pod)

    def forgive(self) -> None:
        """Let the pods that were refused before the last eviction be asked about again."""
        self._plan.on_roll_back(partial(setattr, self, "_standing", self._standing))
        self._standing = {self._state}

    def _is_refused(self, pod: PodInfo) -> bool:
        state = self._refused.get(pod)
        return state == self._state or (not self.asks_anew and state in self._standing)

    def _evict(self, loss: Loss, grounds: Grounds, member: PodInfo) -> None:
        cluster, pods = self._cluster, [victim.pod for victim in loss.victims]
        nodes = [cluster.names[cluster.pod_rows[pod.uid]] for pod in pods]
        self.made.append(Eviction(loss, nodes, grounds, member))
        self.harm.count(loss, 1)
        if grounds.on_eviction and any(victim.budgets for victim in loss.victims):
            self._plan.on_roll_back(grounds.on_eviction(pods))
        for pod in pods:
            self._plan.remove(pod)

    def _sift(self, losses: Iterable[Loss], request: Request) -> None:
        """Note the pods that the vote refuses even alone."""
        for loss in losses:
            if not self._vote([loss], request):
                for victim in loss.victims:
                    is_cause = not (loss.whole and self.harm.goes_alone(victim))
                    if is_cause and not self._is_refused(victim.pod):
                        self._refused[victim.pod] = self._state
                        self.refusals += 1

    def needed(
        self, may_fit: Callable[[Eviction], bool], fits_with: Callable[[Eviction], bool]
    ) -> list[Eviction]:
        """Put back what the gang can do with, the dearest first. Gives the evictions that remain.

        `may_fit` is asked first, and `fits_with` once the pods are back.
        """
        harm, plan, left = self.harm, self._plan, dict.fromkeys(self.made)

        def dearness(each: Eviction) -> tuple[bool, Cost]:
            return any(map(harm.is_overspent, each.loss.victims)), each.loss.cost

        trying = sorted(filter(may_fit, self.made), key=dearness, reverse=True)
        while trying:
            held_back, remaining = [], len(left)
            for each in trying:
                self._cluster.time_limit.check()
                if not may_fit(each):
                    continue
                before = plan.checkpoint()
                for victim, node in zip(each.loss.victims, each.nodes, strict=True):
                    plan.add(victim.pod, node)
                first = each.loss.victims[0]
                # A member that went early cannot come back while the rest of its gang is gone.
                if first.gang and self._is_alone(each, left, first.pod):
                    held_back.append(each)
                elif fits_with(each):
                    del left[each]
                    continue
                plan.roll_back(before)
            trying = held_back if len(left) < remaining else []
        return list(left)

    def cost_of(self, evictions: Sequence[Eviction]) -> Cost:
        return self.harm.cost([each.loss for each in evictions], Counter())

    def _is_alone(self, eviction: Eviction, left: Mapping[Eviction, None], pod: PodInfo) -> bool:
        later = self.made[self.made.index(eviction) + 1 :]
        return any(e in left and e.loss.whole and pod.uid in e.loss.whole.members for e in later)

    def _vote(self, losses: Sequence[Loss], request: Request) -> dict[Loss, Grounds]:
        units = {}
        for loss in sorted(losses, key=lambda loss: loss.cost.priority)[::-1]:
            pods = [victim.pod for victim in loss.victims]
            units[Unit(pods, loss.cost.priority, is_core=loss.ends_a_gang)] = loss
        victims, member, rest, at_stake = request
        allowed = victims.vote(member, rest, list(units), at_stake)
        return {units[unit]: grounds for unit, grounds in allowed.items()}

    def _forget(self, made: int, cost: Cost, state: int) -> None:
        for each in self.made[made:]:
            self.harm.count(each.loss, -1)
        del self.made[made:]
        self._standing.discard(self._state)
        self.cost, self._state = cost, state
