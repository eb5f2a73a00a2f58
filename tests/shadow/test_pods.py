import msgspec
import pytest

from moorage.shadow.records import Side
from tests.shadow.world import ShadowWorld
from tests.support.builders import member, node, pod, pod_group, quota, taint

NODES = [
    node("large", "16", "32Gi"),
    node("twin", "16", "32Gi"),
    node("small", "2", "4Gi"),
    node("tainted", "16", "32Gi", taints=[taint("gpu")]),
]


@pytest.mark.parametrize(
    ("cpu", "bound_to", "outcome", "rules"),
    [
        ("1", "large", "agree", ()),
        ("1", "twin", "agree", ()),
        ("1", "small", "betterNode", ("NodeResourcesFit",)),
        ("1", "tainted", "infeasibleNode", ("TaintToleration",)),
        ("3", "small", "infeasibleNode", ("NodeResourcesFit",)),
        ("99", "large", "wouldRefuse", ("NodeResourcesFit",)),
        ("1", "unheard-of", "unknown", ()),
    ],
)
def test_a_binding_is_judged(cpu, bound_to, outcome, rules):
    world = ShadowWorld(*NODES, pod("p", cpu, "2Gi"))
    world.place("p", bound_to)
    assert (world.only("pod").outcome, world.only("pod").rules) == (outcome, rules)


def test_a_better_node_comes_with_both_nodes_scores():
    world = ShadowWorld(NODES[0], NODES[2], pod("p", "1", "2Gi"))
    world.place("p", "small")
    theirs, ours = world.only("pod").incumbent, world.only("pod").moorage
    assert (theirs.node, theirs.scores) == ("small", {"NodeResourcesFit": 50})
    assert (ours.node, ours.scores) == ("large", {"NodeResourcesFit": 93})
    assert ours.score - theirs.score == 43
    assert b'"NodeResourcesFit":93}' in msgspec.json.encode(ours)


def test_each_pod_is_judged_on_the_real_state_and_not_on_what_moorage_would_have_done():
    world = ShadowWorld(node("a", "4"), node("b", "3"), pod("first", "3"), pod("second", "4"))
    world.place("first", "b")
    world.place("second", "a")
    assert world.outcomes("pod") == ["betterNode", "agree"]


@pytest.mark.parametrize("refused_before", [False, True])
@pytest.mark.parametrize("in_gang", [False, True])
@pytest.mark.parametrize(("chosen", "outcome"), [("small", "betterNode"), ("large", "agree")])
def test_a_nomination_for_pre_bind_work_is_scored(chosen, outcome, in_gang, refused_before):
    subject = member("g", "p", "1", memory="2Gi") if in_gang else pod("p", "1", "2Gi")
    world = ShadowWorld(pod_group("g", 1), subject)
    if refused_before:
        world.refuse("p")
    world.apply(*NODES)
    world.records.clear()
    world.change("p", nominatedNodeName=chosen)
    world.place("p", chosen)
    world.wait()
    assert [(each.subject, each.outcome) for each in world.records] == [("pod", outcome)]
    assert world.comparer.remembered == 0


def test_such_a_nomination_is_scored_at_the_binding_if_it_was_not_seen_made():
    world = ShadowWorld(*NODES, pod("p", "1", "2Gi") | {"status": {"nominatedNodeName": "small"}})
    world.place("p", "small")
    assert world.outcomes("pod") == ["betterNode"]


def test_a_pod_counts_on_its_node_until_its_pre_bind_work_fails():
    world = ShadowWorld(*NODES, pod("p", "12", "24Gi"), pod("q", "1", "2Gi"), pod("r", "15"))
    world.change("p", nominatedNodeName="large")
    world.place("q", "large")
    world.change("p", nominatedNodeName="")
    world.place("r", "large")
    world.place("p", "twin")
    by_pod = [(each.name, each.outcome) for each in world.records]
    assert by_pod[:2] == [("default/p", "agree"), ("default/q", "betterNode")]
    assert by_pod[2:] == [("default/r", "betterNode"), ("default/p", "agree")]


def test_the_node_that_a_pod_preempted_for_is_agreement():
    world = ShadowWorld(*NODES, pod("p", "1", "2Gi"))
    world.refuse("p", nominatedNodeName="small")
    world.place("p", "small")
    assert world.outcomes("pod") == ["agree"]


def test_a_node_outside_the_pool_and_a_quota_are_named():
    pooled = ShadowWorld(node("a"), node("b", labels={"in": "yes"}), pod("p"), nodeSelector="in")
    pooled.place("p", "a")
    assert pooled.only("pod").rules == ("nodeSelector",)
    limited = ShadowWorld(node("a"), quota("default", max={"cpu": "1"}), pod("p", "2"))
    limited.place("p", "a")
    assert limited.only("pod").outcome == "wouldRefuse"
    assert "cpu" in limited.only("pod").moorage.reason


@pytest.mark.parametrize(
    ("names", "compared"),
    [((), ["moorage", "x", "y"]), (("x",), ["x"]), (("moorage", "y"), ["moorage", "y"])],
)
def test_only_the_shadowed_names_are_compared(names, compared):
    everyone = ["moorage", "x", "y"]
    world = ShadowWorld(node("a"), *(pod(n, schedulerName=n) for n in everyone), names=names)
    for name in everyone:
        world.place(name, "a")
    assert [each.name for each in world.records] == [f"default/{name}" for name in compared]


def test_what_a_list_shows_is_not_judged():
    world = ShadowWorld(*NODES, pod("old", nodeName="small"), pod("p", "1"))
    world.feed.in_order = False
    world.place("p", "small")
    assert world.outcomes("pod") == ["unknown"]


def test_a_refusal_that_moorage_shares_counts_once():
    world = ShadowWorld(node("a"), pod("p", "5"))
    world.refuse("p")
    world.refuse("p", "still no room")
    world.wait(3)
    assert world.outcomes("pod") == ["agree"]


def test_a_pod_that_moorage_would_place_differs_once_the_incumbent_has_had_time():
    world = ShadowWorld(node("a"), pod("p", "3"))
    world.refuse("p")
    world.refuse("p", "no room at all")
    assert not world.records
    world.wait(3)
    record = world.only("pod")
    assert (record.outcome, record.moorage) == ("wouldPlace", Side("a"))
    assert record.incumbent.reason == "no room at all"


def test_a_binding_in_flight_explains_a_refusal():
    world = ShadowWorld(node("a"), pod("winner", "3"), pod("loser", "3"))
    world.refuse("loser")
    world.place("winner", "a")
    world.wait(2)
    assert world.outcomes("pod") == ["agree", "agree"]


def test_a_pod_that_cannot_be_judged_stops_no_other():
    broken = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "a", "operator": "Gt"}]}]}
    preferred = [{"weight": 1, "preference": broken["nodeSelectorTerms"][0]}]
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    world = ShadowWorld(*NODES, pod("bad", affinity=affinity), pod("good", "1"))
    world.place("bad", "small")
    world.place("good", "large")
    assert world.outcomes("pod") == ["error", "agree"]
    assert "NodeAffinity" in world.records[0].moorage.reason
