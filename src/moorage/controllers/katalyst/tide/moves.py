"""Which node of a pool should change side, if any."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from moorage.api.katalyst.tide import is_online
from moorage.api.node import Node
from moorage.api.workloads import is_made_again
from moorage.controllers.katalyst.tide.marks import Side
from moorage.controllers.katalyst.tide.pool import Pool
from moorage.controllers.katalyst.tide.what_if import WhatIf, waiting
from moorage.engine import PodInfo, Shape, Trial

_MOST_TRIALS = 20  # nodes that one pass tries to move
_MOST_PLACED = 1000  # with more waiting pods that do fit, the scheduler has yet to catch up

# Budgets whose watch is behind will soon be known. Those that the role forbids never will.
BudgetsAre = Literal["known", "behind", "forbidden"]


class Times(NamedTuple):
    """In Unix time and in seconds."""

    now: float
    min_online: float
    min_offline: float


class Move(NamedTuple):
    node: Node
    wanted: Node
    side: Side
    why: str
    evicts: int  # pods


@dataclass
class Outcome:
    move: Move | None = None
    # The rest matters only without a move.
    undecided: bool = False  # a change anywhere in the cluster could lead to one
    due: list[float] = field(default_factory=list)  # so could reaching any of these times
    held_by_budget: list[Side] = field(default_factory=list)  # the sides that a node can't go to


def decide(
    pool: Pool,
    what_if: WhatIf,
    times: Times,
    spared: Collection[str] = (),
    budgets: BudgetsAre = "known",
) -> Outcome:
    """The pool must have no `changes` left to make, except to the `spared` nodes, which stay."""
    return _Pass(pool, what_if, times, spared, budgets).run()


class _Pass:
    def __init__(
        self,
        pool: Pool,
        what_if: WhatIf,
        times: Times,
        spared: Collection[str],
        budgets: BudgetsAre,
    ) -> None:
        self._pool, self._what_if, self._times, self._spared = pool, what_if, times, spared
        self._evictions, self._budgets = what_if.evictions, budgets
        self._outcome = Outcome()
        self._draining: list[PodInfo] = []

    def run(self) -> Outcome:
        pool, what_if, outcome = self._pool, self._what_if, self._outcome
        pods = what_if.waiting_pods()
        wanted_back = pool.lacks("online") or any(map(_is_unschedulable, pods))
        lent = self._candidates(pool.tide_nodes("offline"), "online") if wanted_back else []
        spare = self._candidates(self._spare_nodes(), "offline")
        if self._budgets == "behind":  # no pod may go, so a lent node could not be taken back
            lent, spare = [node for node in lent if not self._disrupted(node, "online")], []
        if not lent and not spare:
            return outcome
        outcome.undecided = True
        self._draining = self._evictions.draining()
        outcome.due += self._evictions.deadlines(self._draining)
        with what_if.trial() as trial:
            # Budgets do not show the pods that a taint has yet to evict.
            trial.on_roll_back(self._evictions.budgets.spend(self._draining))
            for pod in self._draining:
                trial.remove(pod)
            with what_if.trial() as placing:
                placed, homeless = self._place_waiting(placing, pods)
                if len(placed) >= _MOST_PLACED:
                    return outcome
                outcome.move = self._take_back(lent, list(filter(_is_unschedulable, homeless)))
                may_lend = outcome.move is None and spare and self._may_lend(homeless)
            if may_lend:
                outcome.move = self._lend(spare, placed)
        return outcome

    def _spare_nodes(self) -> list[Node]:
        """One tide node that can take pods stays online, unless the offline reserve needs it."""
        nodes = self._pool.tide_nodes("online")
        if self._pool.lacks("offline"):
            return nodes
        working = [n for n in nodes if not n.spec.unschedulable and not n.is_not_ready]
        if len(working) == 1:
            return [node for node in nodes if node is not working[0]]
        return nodes if working else []

    def _place_waiting(
        self, trial: Trial, pods: Iterable[PodInfo]
    ) -> tuple[list[PodInfo], list[PodInfo]]:
        """Those that found room, and of those that did not, one of each sort."""
        placed: list[PodInfo] = []
        homeless: dict[Shape, PodInfo] = {}
        for pod in pods:
            if pod.shape not in homeless and self._what_if.place(trial, pod):
                placed.append(pod)
                if len(placed) >= _MOST_PLACED:
                    break
            elif pod.shape not in homeless or not _is_unschedulable(homeless[pod.shape]):
                homeless[pod.shape] = pod
        return placed, list(homeless.values())

    def _take_back(self, lent: Sequence[Node], needy: Sequence[PodInfo]) -> Move | None:
        refill = self._pool.lacks("online")
        if not refill and not needy:
            return None
        moved_at, least_stay = self._evictions.moved_at, self._times.min_offline
        lent = [node for node in lent if self._reached(moved_at(node.key) + least_stay)]
        hopeful = lent if refill else self._shortlist(lent, needy)
        for node in self._within_budgets(hopeful, "online"):
            if refill:
                return self._move(node, "online", "the online reserve is short of nodes")
            with self._what_if.trial() as trial:
                self._suppose(trial, node, "online")
                here = self._what_if.mask([node])
                served = next((p for p in needy if self._what_if.feasible(p, here).any()), None)
            if served:
                return self._move(node, "online", f"pod {served.key} fits nowhere else")
        return None

    def _shortlist(self, lent: Sequence[Node], needy: Sequence[PodInfo]) -> list[Node]:
        """Trying all the nodes at once costs little more than trying a few one by one."""
        what_if = self._what_if
        with what_if.trial() as trial:
            for node in lent:
                trial.replace_node(self._pool.marks.moved(node, "online", self._times.now))
            everywhere, possible, feasible = what_if.mask(lent), what_if.mask([]), what_if.mask([])
            for pod in needy:
                possible |= what_if.could_fit(pod, everywhere)
            for node in what_if.within(possible, lent):
                for victim in self._victims(node, "online"):
                    trial.remove(victim)
            for pod in needy if possible.any() else ():
                feasible |= what_if.feasible(pod, possible)
        return what_if.within(feasible, lent)

    def _may_lend(self, homeless: Sequence[PodInfo]) -> bool:
        """Not while services are on the move or short of room, nor soon after they were."""
        online = self._pool.nodes("online")
        taken_back = max(self._evictions.moved_at(node.key) for node in online)
        if not self._reached(taken_back + self._times.min_online):
            return False
        if any(is_online(pod.pod) for pod in (*self._draining, *self._evictions.just_left())):
            return False
        mask = self._what_if.mask(online)
        return not any(self._what_if.could_fit(pod, mask).any() for pod in homeless)

    def _lend(self, spare: Sequence[Node], waiting_pods: Sequence[PodInfo]) -> Move | None:
        spare = [n for n in spare if not any(map(_is_lost, self._disrupted(n, "offline")))]
        for node in self._within_budgets(spare, "offline"):
            with self._what_if.trial() as trial:
                displaced = filter(_needs_a_new_node, self._suppose(trial, node, "offline"))
                pods = [*waiting_pods, *sorted(displaced, key=_size, reverse=True)]
                all_fit = all(self._what_if.place(trial, pod) for pod in pods)
            if all_fit:
                return self._move(node, "offline", "its online pods fit on other nodes")
            if len(waiting_pods) * _MOST_TRIALS > _MOST_PLACED:
                break  # each trial is dear, and the scheduler is about to change the picture
        return None

    def _within_budgets(self, nodes: Iterable[Node], side: Side) -> list[Node]:
        allowed: list[Node] = []
        held = False
        for node in nodes:
            pods = [] if self._budgets == "forbidden" else self._disrupted(node, side)
            if self._evictions.budgets.violating(pods):
                held = True
            elif len(allowed) < _MOST_TRIALS:
                allowed.append(node)
            else:
                break
        if held and not allowed:
            self._outcome.held_by_budget.append(side)
        return allowed

    def _suppose(self, trial: Trial, node: Node, side: Side) -> list[PodInfo]:
        victims = self._victims(node, side)
        for victim in victims:
            trial.remove(victim)
        trial.replace_node(self._pool.marks.moved(node, side, self._times.now))
        return victims

    def _move(self, node: Node, side: Side, why: str) -> Move:
        wanted = self._pool.marks.moved(node, side, self._times.now)
        return Move(node, wanted, side, why, len(self._disrupted(node, side)))

    def _victims(self, node: Node, side: Side) -> list[PodInfo]:
        return self._evictions.victims(self._pool.marks.taint(side), node.metadata.name)

    def _disrupted(self, node: Node, side: Side) -> list[PodInfo]:
        evicts = self._pool.marks.taint(side).effect == "NoExecute"
        return self._victims(node, side) if evicts else []

    def _candidates(self, nodes: Iterable[Node], side: Side) -> list[Node]:
        """Those that may go to that side, the least loaded first."""
        marks = self._pool.marks
        movable = (n for n in nodes if n.key not in self._spared and marks.can_move(n, side))
        return sorted(movable, key=lambda node: (self._what_if.load(node), node.metadata.name))

    def _reached(self, time: float) -> bool:
        if time > self._times.now:
            self._outcome.due.append(time)
        return time <= self._times.now


def _is_unschedulable(pod: PodInfo) -> bool:
    return waiting(pod.pod) == "unschedulable"


def _needs_a_new_node(pod: PodInfo) -> bool:
    """A daemon or a static pod belongs to its node, and a terminating one is replaced already."""
    owner = pod.shape.controller
    tied = owner is not None and owner.kind in ("DaemonSet", "Node")
    return is_online(pod.pod) and not tied and not pod.shape.terminating


def _is_lost(pod: PodInfo) -> bool:
    """A service that nothing would make again, once it is evicted."""
    return _needs_a_new_node(pod) and not is_made_again(pod.pod.metadata)


def _size(pod: PodInfo) -> tuple[int, str]:
    return sum(pod.shape.requests.values()), pod.key
