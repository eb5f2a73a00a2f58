"""The judge finds each kind of wrong plan, and the solver's pruning loses no plan."""

from itertools import combinations, permutations, product

import pytest

from tests.planner import rules
from tests.planner.cluster import REQUIRED_TOPOLOGY, Cluster
from tests.planner.generator import PORT, RACK, scenario
from tests.planner.judge import Case, Fault, Outcome, Verdict, judge
from tests.planner.rules import Room
from tests.planner.solver import Solver
from tests.planner.totals import Totals
from tests.support import builders, volcano
from tests.support.builders import HOST, apart, budget, near, quota, spread, taint, term
from tests.support.world import EPOCH

SELF = {"job": "g"}
NODES = [builders.node(name, "4", labels={RACK: name[0]}) for name in ("a1", "a2", "b1")]
HOUR, MINUTE = "2025-12-31T23:00:00Z", "2025-12-31T23:59:00Z"


def gang(size=2, cpu="4", **fields):
    return builders.gang("g", size, cpu, priority=100, labels=SELF, **fields)


def running(name, node, cpu="4", priority=0, started=HOUR, group=None, **fields):
    labels = {"name": name} | ({builders.GROUP: group} if group else {})
    pod = builders.pod(name, cpu, nodeName=node, priority=priority, labels=labels, **fields)
    return pod | {"status": {"startTime": started}}


def terminating(pod):
    return pod | {"metadata": pod["metadata"] | {"deletionTimestamp": MINUTE}}


def in_one_rack(group, *pods):
    group["metadata"]["annotations"] = {REQUIRED_TOPOLOGY: RACK}
    return [group, *pods]


def with_port(group, *pods):
    for pod in pods:
        pod["spec"]["containers"][0]["ports"] = PORT
    return [group, *pods]


def volcano_gang(needed=1, **spec):
    """Four members of 2 CPUs. The first two are one subgroup and one role; the rest, the other."""
    policy = {
        "labelSelector": {"matchLabels": SELF},
        "matchLabelKeys": ["part"],
        "subGroupSize": 2,
        "minSubGroups": needed,
        "networkTopology": {"highestTierName": RACK},
    }
    options = {"schedulerName": "moorage", "priority": 100}
    pods = [
        volcano.task(f"g-{n}", "g", "2", role=part, labels=SELF | {"part": part}, **options)
        for n, part in enumerate("xxyy")
    ]
    return [volcano.group("g", 2, **(spec or {"subGroupPolicy": [policy]})), *pods]


def fault(manifests, nodes="", victims="", bound=True):
    """`nodes` has the seats of the members, in order, and "-" for one that has none."""
    seats = {f"g-{n}": node for n, node in enumerate(nodes.split()) if node != "-"}
    final = seats if bound else {}
    outcome = Outcome(final, seats, set(victims.split()), final, waited=bool(victims))
    names = {manifest["metadata"]["name"] for manifest in manifests}
    others = [node for node in NODES if node["metadata"]["name"] not in names]
    return judge(Cluster([*others, *manifests]), outcome).fault


X, Y, Z = running("x", "a1"), running("y", "a2", started=MINUTE), running("z", "b1", priority=200)
WIDE = [running("w1", "a1", group="w"), running("w2", "a2", group="w")]
TAINTED = builders.node("a1", "4", taints=[taint("reserved")])
REPELLING = running("x", "a1", "1", 200, affinity=apart(term(HOST, SELF)))

# The cluster, the seats that are right, and those that are not.
SEATS = {
    "room": (gang(), "a1 a2", "a1 a1"),
    "the minimum": (gang(), "a1 a2", "a1 -"),
    "a selector": (gang(nodeSelector={RACK: "a"}), "a1 a2", "a1 b1"),
    "a taint": ([TAINTED, *gang()], "a2 b1", "a1 b1"),
    "a port": (with_port(*gang(cpu="1")), "a1 a2", "a1 a1"),
    "affinity": (gang(affinity=near(term(RACK, SELF))), "a1 a2", "a1 b1"),
    "anti-affinity": (gang(affinity=apart(term(RACK, SELF))), "a1 b1", "a1 a2"),
    "another's anti-affinity": ([REPELLING, *gang(cpu="1")], "a2 a2", "a1 a2"),
    "spread": (gang(topologySpreadConstraints=[spread(RACK, SELF)]), "a1 b1", "a1 a2"),
    "a required rack": (in_one_rack(*gang()), "a1 a2", "a1 b1"),
    "a quota": ([quota("default", max={"cpu": 8}), *gang(3, min_member=2)], "a1 a2", "a1 a2 b1"),
    "a role": (volcano_gang(minTaskMember={"y": 1}), "a1 - a1", "a1 a1"),
    "a whole subgroup": (volcano_gang(), "a1 a2", "a1 a2 b1"),
    "enough subgroups": (volcano_gang(2), "a1 a2 b1 b1", "a1 a2"),
    "a subgroup's rack": (volcano_gang(), "a1 a2", "a1 b1"),
}


@pytest.mark.parametrize("rule", SEATS)
def test_seats_must_respect(rule):
    manifests, right, wrong = SEATS[rule]
    assert fault(manifests, right) is None
    assert fault(manifests, wrong) is Fault.INVALID
    assert fault(manifests) is Fault.REFUSED_IDLE


# The cluster, the plan that is right, another plan, and what is wrong with that.
PLANS = {
    "no plan": ([X, Y], ("a2 b1", "y"), ("", ""), Fault.REFUSED_EVICTING),
    "idle room": ([X], ("a2 b1", ""), ("a1 b1", "x"), Fault.NEEDLESS),
    "a higher priority": ([X, Z], ("a1 a2", "x"), ("a2 b1", "z"), Fault.INVALID),
    "half a gang": (
        [builders.pod_group("w", 2), *WIDE],
        ("a1 b1", "w1 w2"),
        ("a1 b1", "w1"),
        Fault.INVALID,
    ),
    "a gang for its surplus": (
        [builders.pod_group("w", 1), *WIDE],
        ("a1 b1", "w1"),
        ("a1 b1", "w1 w2"),
        Fault.PUT_BACK,
    ),
    "a needless gang": (
        [builders.pod_group("w", 2), *(running(n, "a1", "2", group="w") for n in "vw"), Y],
        ("a2 b1", "y"),
        ("a2 b1", "v w y"),
        Fault.PUT_BACK,
    ),
    "a needless pod": ([X, Y], ("a2 b1", "y"), ("a2 b1", "x y"), Fault.PUT_BACK),
    "more work": ([X, Y], ("a2 b1", "y"), ("a1 b1", "x"), Fault.NOT_CHEAPEST),
    "priority before work": (
        [X, running("y", "a2", priority=1, started=MINUTE)],
        ("a1 b1", "x"),
        ("a2 b1", "y"),
        Fault.NOT_CHEAPEST,
    ),
    "a budget before priority": (
        [running("x", "a1", priority=1), Y, budget({"name": "y"}, 0)],
        ("a1 b1", "x"),
        ("a2 b1", "y"),
        Fault.NOT_CHEAPEST,
    ),
    "more pods": (
        [X, running("v", "a2", "2"), running("w", "a2", "2")],
        ("a1 b1", "x"),
        ("a2 b1", "v w"),
        Fault.NOT_CHEAPEST,
    ),
    "a terminating pod is free": (
        [terminating(X), Y, running("z", "b1")],
        ("a1 a2", "y"),
        ("a2 b1", "y z"),
        Fault.NOT_CHEAPEST,
    ),
    "a quota is cured on any node": (
        [X, quota("default", max={"cpu": 8})],
        ("a2 b1", "x"),
        ("a2 b1", ""),
        Fault.INVALID,
    ),
}


@pytest.mark.parametrize("case", PLANS)
def test_a_wrong_plan_is_named(case):
    manifests, right, wrong, expected = PLANS[case]
    assert fault([*manifests, *gang()], *right) is None
    assert fault([*manifests, *gang()], *wrong) is expected


def test_evictions_must_end_in_a_binding():
    assert fault([X, Y, *gang()], "a2 b1", "y", bound=False) is Fault.NOT_BOUND


def test_a_gang_that_cannot_fit_is_rightly_refused():
    assert fault([Z, *gang(3)]) is None


@pytest.mark.parametrize(
    ("faults", "passed"),
    [([], True), ([Fault.NOT_CHEAPEST], True), ([Fault.NOT_CHEAPEST] * 2, False)]
    + [([each], False) for each in Fault if each is not Fault.NOT_CHEAPEST],
)
def test_only_one_costly_plan_in_twenty_is_tolerated(faults, passed):
    totals = Totals()
    for seed, each in enumerate(faults + [None] * (20 - len(faults))):
        totals.count(seed, Verdict(Case.EVICTING, each, "", None, Outcome(victims={"x"})))
    assert totals.passed is passed


def fits_in_turn(cluster, room, seats):
    """One member at a time, with none of the solver's code."""
    free, headroom = dict(room.free), room.headroom
    for number, (pod, node) in enumerate(seats):
        before = seats[:number]
        free[node.name] = rules.less(free[node.name], pod.requests)
        headroom = rules.less(headroom, pod.requests)
        if min(*free[node.name], *headroom) < 0 or not rules.suits(pod, node):
            return False
        others = before + [(other, other.node) for other in room.staying]
        if (
            any(rules.share(k, node, n) for p, n in others for k in rules.keys_apart(pod, p))
            or not all(
                rules.share(k, node, n) for p, n in before for k in rules.keys_together(pod, p)
            )
            or not room.welcoming(pod, [node], before)
        ):
            return False
    return rules.is_whole(cluster.gang, [pod for pod, _ in seats])


def least_cost_without_pruning(cluster):
    evictable = [p for p in cluster.running if rules.may_evict(cluster, p) and not p.terminating]
    choices = (frozenset(c) for n in range(len(evictable) + 1) for c in combinations(evictable, n))
    legal = [victims for victims in choices if rules.with_dependants(victims) == victims]
    for victims in sorted(legal, key=lambda victims: rules.cost_of(cluster, victims, EPOCH)):
        room = Room(cluster, victims | cluster.terminating)
        for count in range(cluster.gang.minimum, len(cluster.members) + 1):
            orders = permutations(cluster.members, count)
            for pods, nodes in product(orders, product(cluster.nodes.values(), repeat=count)):
                if fits_in_turn(cluster, room, list(zip(pods, nodes, strict=True))):
                    return rules.cost_of(cluster, victims, EPOCH)
    return None


def test_pruning_loses_no_plan():
    clusters = {seed: Cluster(scenario(seed).manifests) for seed in range(400)}
    tiny = {seed: c for seed, c in clusters.items() if len(c.members) <= 3 and len(c.running) <= 8}
    assert len(tiny) >= 20
    for seed, cluster in tiny.items():
        best = Solver(cluster).cheapest(EPOCH)
        cost = best and rules.cost_of(cluster, best.victims, EPOCH)
        assert cost == least_cost_without_pruning(cluster), seed
