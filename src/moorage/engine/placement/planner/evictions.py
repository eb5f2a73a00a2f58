"""The evictions of one plan: choosing them for a shortfall, making them, and taking them back."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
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
        self.refused: set[PodInfo] = set()  # by a vote, given the evictions so far
        self._cluster = cluster
        self._plan = plan

    def candidates(self, victims: Victims, pods: Iterable[PodInfo]) -> list[Victim]:
        """Those that might go, the cheapest for their size first, and of equals the last."""
        harm = self.harm
        found = [v for v in harm.among(victims, pods) if v.pod not in self.refused]
        found.reverse()
        found.sort(
            key=lambda v: (
                bool(v.budgets) and harm.breaks_a_budget(v),
                v.order[0],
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

        if are_few:
            options = told_apart_by([each.kind for each in candidates])
            if not any(o.cost.budgets_broken or any(e.whole for e in o.losses) for o in options):
                return options
        return told_apart_by([(v.kind, v.budgets, v.gang and v.pod) for v in candidates])

    def option(self, victims: Victims, chosen: Sequence[Victim]) -> Option | None:
        losses = self.harm.losses(victims, chosen)
        return None if losses is None else Option(chosen, losses, self.harm.cost(losses))

    def make(self, option: Option, request: Request) -> bool:
        """Take its pods off their nodes, unless the vote refuses any."""
        allowed = self._vote(option.losses, request)
        if len(allowed) < len(option.losses):
            doubtful = [loss for loss in option.losses if loss not in allowed]
            self._sift(doubtful, request)
            return False
        cluster, plan = self._cluster, self._plan
        plan.on_roll_back(partial(self._forget, len(self.made), self.cost))
        self.cost = self.cost.plus(option.cost)
        for loss, grounds in allowed.items():
            pods = [victim.pod for victim in loss.victims]
            nodes = [cluster.names[cluster.pod_rows[pod.uid]] for pod in pods]
            self.made.append(Eviction(loss, nodes, grounds, request.member))
            self.harm.count(loss, 1)
            if grounds.on_eviction and any(victim.budgets for victim in loss.victims):
                plan.on_roll_back(grounds.on_eviction(pods))
            for pod in pods:
                plan.remove(pod)
        return True

    def may_go(self, victim: Victim, request: Request) -> bool:
        """Whether it could be evicted now, with whatever must go with it."""
        losses = self.harm.losses(request.victims, [victim])
        self._sift(losses or (), request)
        return bool(losses) and victim.pod not in self.refused

    def _sift(self, losses: Iterable[Loss], request: Request) -> None:
        """Note the pods that the vote refuses even alone."""
        for loss in losses:
            if not self._vote([loss], request):
                gang = loss.whole and loss.victims[0].gang
                pods = {v.pod for v in loss.victims if not gang or gang.takes_along([v.pod])}
                pods -= self.refused
                self.refused |= pods
                if self.made:  # else it holds in every plan
                    self._plan.on_roll_back(partial(self.refused.difference_update, pods))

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
            held_back, count = [], len(left)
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
            trying = held_back if len(left) < count else []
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

    def _forget(self, count: int, cost: Cost) -> None:
        for each in self.made[count:]:
            self.harm.count(each.loss, -1)
        del self.made[count:]
        self.cost = cost
