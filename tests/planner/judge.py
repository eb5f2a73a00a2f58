"""Runs the engine on a scenario, and holds what it did against the rules and the best plan."""

from dataclasses import dataclass, field
from enum import StrEnum
from itertools import combinations
from typing import NamedTuple

from moorage.engine.decisions import Placement
from tests.planner import rules
from tests.planner.cluster import Cluster
from tests.planner.rules import Room
from tests.planner.solver import Plan, Solver
from tests.support.world import EPOCH, World

MOST_DECISIONS = 200


class Case(StrEnum):
    GREEDY = "fit idle room greedily"
    SEARCH = "fit idle room only by search"
    EVICTING = "need evictions"
    HOPELESS = "do not fit"


class Fault(StrEnum):
    REFUSED_IDLE = "refused, though it fits idle room"
    REFUSED_EVICTING = "refused, though it fits by evictions"
    NEEDLESS = "evicted, though it fits idle room"
    INVALID = "invalid plan"
    NOT_BOUND = "evicted, and then not bound"
    PUT_BACK = "a victim could be put back"
    NOT_CHEAPEST = "not the cheapest"  # the only one that is tolerated, in a few cases


@dataclass
class Outcome:
    """What the engine did, by names. Surplus members that come later may evict nobody here."""

    seats: dict = field(default_factory=dict)  # those first bound, once the gang was whole
    nominated: dict = field(default_factory=dict)  # the seats for which it evicted
    victims: set = field(default_factory=set)  # but those that were terminating
    final: dict = field(default_factory=dict)  # with the surplus members
    waited: bool = False  # until the terminating pods were gone
    now: float = EPOCH  # when it evicted
    message: str = ""


class Verdict(NamedTuple):
    case: Case
    fault: Fault | None
    detail: str
    best: Plan | None
    outcome: Outcome


def verdict_on(scenario, seed=0):
    cluster = Cluster(scenario.manifests)
    world = World(seed=seed, **scenario.settings)
    watched = {kind.name for kind in world.engine.kinds}
    world.apply(*(manifest for manifest in scenario.manifests if manifest["kind"] in watched))
    return judge(cluster, play(cluster, world))


def play(cluster, world):
    outcome = Outcome()
    for _ in range(MOST_DECISIONS):
        if decision := world.engine.decide():
            _act(cluster, world, decision, outcome)
        elif (due := world.engine.next_due()) is not None:
            world.now = max(world.now, due)
        elif cluster.terminating and not (outcome.waited or outcome.seats):
            _finish_terminating(cluster, world, outcome)
        else:
            return outcome
    raise AssertionError(f"the engine is not done after {MOST_DECISIONS} steps")


def _act(cluster, world, decision, outcome):
    evicts = bool(getattr(decision, "victims", ())) and not outcome.seats
    parts = {part.pod.pod.metadata.name: part for part in world.act(decision, evict=evicts)}
    if evicts:
        victims = {name for name in world.evicted if not cluster.pods[name].terminating}
        if victims != outcome.victims:
            outcome.victims, outcome.now = victims, EPOCH + world.now
            outcome.nominated = {name: p.nominated for name, p in parts.items() if p.nominated}
        _finish_terminating(cluster, world, outcome)
    for name, part in parts.items():
        if isinstance(part, Placement):
            outcome.final[name] = part.node
        else:
            outcome.message = part.message
    if not outcome.seats and rules.is_whole(cluster.gang, [cluster.pods[n] for n in outcome.final]):
        outcome.seats = dict(outcome.final)


def _finish_terminating(cluster, world, outcome):
    outcome.waited = True
    for key in sorted(f"{pod.namespace}/{pod.name}" for pod in cluster.terminating):
        if ("Pod", key) in world.manifests:
            world.delete("Pod", key)


def judge(cluster, outcome):
    solver = Solver(cluster)
    best = solver.cheapest(outcome.now)
    if best is None:
        case = Case.HOPELESS
    elif best.victims:
        case = Case.EVICTING
    else:
        is_easy = solver.fits_greedily(Room(cluster, cluster.terminating))
        case = Case.GREEDY if is_easy else Case.SEARCH
    fault, detail = _fault(cluster, solver, outcome, best) or (None, "")
    return Verdict(case, fault, detail, best, outcome)


def _fault(cluster, solver, outcome, best):
    """The gravest one, with its details."""
    victims = frozenset(cluster.pods[name] for name in outcome.victims)
    if not (outcome.final or victims):
        refusal = best and (Fault.REFUSED_EVICTING if best.victims else Fault.REFUSED_IDLE)
        return refusal and (refusal, outcome.message)
    if protected := _names(pod for pod in victims if not rules.may_evict(cluster, pod)):
        return Fault.INVALID, f"it may not evict {protected}"
    if stranded := _names(rules.with_dependants(victims) - victims):
        return Fault.INVALID, f"its victims leave {stranded} useless"
    if not outcome.final:
        return Fault.NOT_BOUND, outcome.message

    def seats_of(names):
        return {cluster.pods[name]: cluster.nodes[node] for name, node in names.items()}

    left = cluster.terminating if outcome.waited else frozenset()
    for names in filter(None, (outcome.nominated, outcome.seats, outcome.final)):
        if not rules.is_whole(cluster.gang, seats_of(names)):
            return Fault.INVALID, f"the gang is not whole with {names}"
        if not solver.holds(Room(cluster, victims | left), seats_of(names)):
            return Fault.INVALID, f"the filters, a topology or a limit refuse {names}"
    assert best, "the solver has missed a valid plan"
    cost, least = (rules.cost_of(cluster, pods, outcome.now) for pods in (victims, best.victims))
    assert cost >= least, "the solver has missed a cheaper plan"
    if victims and not best.victims:
        return Fault.NEEDLESS, _names(victims)
    seats = seats_of(outcome.nominated or outcome.seats)
    for pods in _returnable(victims):
        if solver.holds(Room(cluster, victims - pods | left), seats):
            return Fault.PUT_BACK, _names(pods)
    return (Fault.NOT_CHEAPEST, f"{cost}, where {least} would do") if cost > least else None


def _returnable(victims):
    """Each set of victims that could stay without the others: a pod, or some of a gang's."""
    for group in sorted({pod.group for pod in victims if pod.group}, key=lambda group: group.name):
        lost = [pod for pod in group.pods if pod in victims]
        for size in range(1, len(lost) + 1):
            for pods in map(frozenset, combinations(lost, size)):
                if rules.with_dependants(victims - pods) == victims - pods:
                    yield pods
    yield from ({pod} for pod in sorted(victims, key=repr) if not pod.group)


def _names(pods):
    return ", ".join(sorted(pod.name for pod in pods))
