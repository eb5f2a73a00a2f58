import random

import pytest

from moorage.engine.decisions import Unschedulable
from moorage.errors import UserError
from moorage.plugins.volcano.framework.cycles import cycles_of
from tests.support.builders import HOST, ZONE, apart, node, pod, term
from tests.support.racks import NAMES, RACK, busy, nodes, racks, within, without_tiers
from tests.support.volcano import (
    EVICTING,
    JobWorld,
    conf,
    group,
    job,
    plugin,
    priority_class,
    task,
)
from tests.support.world import World

NAME = "network-topology-aware"
MODE, TIER = "volcano.sh/network-topology-mode", "volcano.sh/network-topology-highest-tier"
BY_LABELS = {"topology.node-labels": f"{RACK}, {ZONE}"}
SOFT = {"networkTopology": {"mode": "soft"}}


def hypernode(name, tier, *selectors, of="Node", tier_name=""):
    members = [{"type": of, "selector": selector} for selector in selectors]
    spec = {"tier": tier, "tierName": tier_name, "members": members}
    kind = {"apiVersion": "topology.volcano.sh/v1alpha1", "kind": "HyperNode"}
    return kind | {"metadata": {"name": name}, "spec": spec}


def exact(*names):
    return [{"exactMatch": {"name": name}} for name in names]


def regex(pattern):
    return {"regexMatch": {"pattern": pattern}}


HYPERNODES = [
    hypernode("a1", 1, *exact("a1-0", "a1-1", "gone"), tier_name="rack"),
    hypernode("a2", 1, regex("^a2-")),
    hypernode("b1", 1, {"labelMatch": {"matchLabels": {ZONE: "b", RACK: "1"}}}),
    hypernode("b2", 1, regex("b2"), *exact("b2-0")),
    hypernode("a", 2, *exact("a1", "a2"), of="HyperNode", tier_name="zone"),
    hypernode("b", 2, *exact("b1", "b2", "gone"), of="HyperNode"),
]


def tiers(arguments=None, **switches):
    first = ["priority", plugin("gang", enablePreemptable=False, enableJobStarving=False)]
    second = ["predicates", "nodeorder", plugin(NAME, arguments, **switches)]
    return conf(first, second, actions=EVICTING)


@pytest.fixture(params=["hypernodes", "labels"])
def network(request):
    def make(*manifests, **settings):
        described, arguments = (
            (HYPERNODES, {}) if request.param == "hypernodes" else ([], BY_LABELS)
        )
        rules = tiers(arguments | {"weight": 5})
        return JobWorld(*described, *nodes(), *manifests, conf=rules, **settings)

    return make


@pytest.mark.parametrize(
    "asked",
    [
        within(1),
        within("rack"),
        within(2),
        SOFT,
        {"annotations": {TIER: "1"}},
        {"annotations": {MODE: "Hard", TIER: "rack"}},
        {"annotations": {MODE: "soft"}},
    ],
)
def test_a_gang_takes_the_tightest_domain_that_has_room(network, asked):
    world = network(*busy("a1-0", "b2-0"), *busy("b1-0", cpu="1"), *job("j", 3, **asked))
    assert racks(world) == {"b1"}


@pytest.mark.parametrize(
    ("asked", "size", "wanted"),
    [
        (within(1), 5, set()),
        (within("zone"), 7, {"b1", "b2"}),
        (within(2), 9, set()),
        (SOFT, 7, {"b1", "b2"}),
        (SOFT, 14, {"a1", "a2", "b1", "b2"}),
        ({"networkTopology": {"mode": "hard"}}, 14, {"a1", "a2", "b1", "b2"}),
    ],
)
def test_a_gang_spreads_only_as_far_as_it_may(network, asked, size, wanted):
    world = network(*busy("a1-0"), *job("j", size, **asked))
    assert racks(world) == wanted
    assert (f"needs {size} pods in one " in world.job("j").obstacle) is (not wanted)


def test_the_next_domain_is_tried_when_a_filter_refuses_the_first(network):
    marks = {"app": "j"}
    pods = {"labels": marks, "affinity": apart(term(HOST, marks))}
    world = network(*busy("a1-0", "a2-0", "b1-0"), *job("j", 2, pods=pods, **within(1)))
    assert racks(world) == {"b2"}


def test_an_elastic_job_starts_where_most_of_it_fits_and_stays_there(network):
    world = network(*busy("a1-0", "a2-0", "b1-0"), *job("j", 6, 1, **within(1)))
    assert racks(world) == {"b2"}
    assert world.placed()["j"] == 4
    assert "outside the network domains" in world.job("j").obstacle


@pytest.mark.parametrize("min_member", [0, 3])
@pytest.mark.parametrize("asked", [within(1), within(2), SOFT])
def test_a_replacement_joins_the_others(network, asked, min_member):
    world = network(*job("j", 3, min_member, **asked))
    [rack] = racks(world)
    world.delete("Pod", "default/j-t-0")
    world.apply(task("j-t-9", "j"))
    assert racks(world) == {rack}
    assert world.placed() == {"j": 3}


def test_a_job_is_free_again_once_its_last_pod_has_gone(network):
    stray = task("j-old", "j", "2", nodeName="a1-0")
    world = network(stray, *busy("a1-1"), *job("j", 1, 0, **within(1)))
    assert world.placed()["j"] == 1
    world.delete("Pod", "default/j-old")
    world.apply(*busy("a1-0"))
    assert len(racks(world) - {"a1"}) == 1


def filled(free):
    """A low job on every CPU but one of each of these nodes."""
    pods = [task(f"low-{n}-{i}", "low", nodeName=n) for n in NAMES for i in range(2 - (n in free))]
    return [group("low", 0), *pods, priority_class("high", 9)]


@pytest.mark.parametrize(("asked", "evicted"), [(within(1), 2), (SOFT, 0)])
def test_preemption_clears_the_one_domain_that_is_nearest_to_having_room(network, asked, evicted):
    low = filled({"a1-0", "a2-0", "b1-0", "b1-1"})
    world = network(*low, *job("j", 4, priorityClassName="high", **asked))
    assert racks(world) == ({"b1"} if evicted else {"a1", "a2", "b1"})
    assert len(world.evicted) == evicted


def test_nobody_is_evicted_for_a_gang_that_no_domain_could_take(network):
    world = network(*filled(()), *job("j", 5, priorityClassName="high", **within(1)))
    assert not racks(world)
    assert not world.evicted


def test_pods_that_preempt_singly_do_so_in_one_domain(network):
    world = network(*filled(()), *job("j", 3, 0, priorityClassName="high", **within(1)))
    nominated = set()
    while evicting := [d for d in world.decisions(evict=False) if d.victims]:
        for rejection in evicting:
            nominated.add(rejection.nominated[:2])
            world.engine.decision_done(Unschedulable([rejection]))
    assert len(nominated) == 1
    assert len(world.cluster.evicting) == 3


def test_a_starving_gang_holds_one_domain_until_it_drains(network):
    others = busy("a2-0", "a2-1", "b1-0", "b1-1", "b2-0", "b2-1", activeDeadlineSeconds=90_000)
    world = network(*busy("a1-0", activeDeadlineSeconds=80_000), *others)
    world.apply(*job("j", 4, **within(1)))
    world.decisions()
    world.wait(6 * 3600)
    assert {
        hold.node[:2] for name in NAMES for hold in world.engine.state.nominations.on(name)
    } == {"a1"}
    world.delete("Pod", "default/busy-b1-0")
    world.apply(*job("small", 4, 1))
    assert racks(world, "small") == {"b1"}
    world.delete("Pod", "default/busy-a1-0")
    assert racks(world) == {"a1"}


@pytest.mark.parametrize("seed", range(2))
def test_no_hard_job_ever_straddles_its_tier(network, seed):
    rng, world, limits = random.Random(seed), network(priority_class("high", 9), seed=seed), {}
    for step in range(16):
        name, size = f"j{step}", rng.randint(1, 6)
        limits[name] = rng.randint(1, 2)
        spec = within(limits[name]) | {"priorityClassName": rng.choice(["", "high"])}
        world.apply(*job(name, size, rng.randint(0, size), **spec))
        for each, tier in limits.items():
            assert len({rack[: 3 - tier] for rack in racks(world, each)}) <= 1
        for gone in list(world.bound())[:: rng.randint(3, 5)]:
            world.delete("Pod", f"default/{gone}")
    assert world.bound()


@pytest.mark.parametrize(
    "rules", [conf("gang"), tiers(enablePredicate=False)], ids=["absent", "off"]
)
@pytest.mark.parametrize("asked", [within(1), {"annotations": {TIER: "1"}}])
def test_a_hard_topology_holds_without_the_plugin(rules, asked):
    jobs = [*job("j", 4, **asked), *job("large", 5, **asked)]
    world = JobWorld(*HYPERNODES, *nodes(), *jobs, conf=rules)
    assert world.placed() == {"j": 4}
    assert len(racks(world)) == 1


@pytest.mark.parametrize("described", [HYPERNODES, []], ids=["hypernodes", "labels"])
@pytest.mark.parametrize("asked", [within(1), within("rack"), {"annotations": {TIER: "1"}}])
def test_a_hard_topology_holds_without_tiers(described, asked):
    world = without_tiers(*described, *job("j", 3, **asked), *job("large", 5, **asked))
    [rack] = racks(world)
    world.delete("Pod", "default/j-t-0")
    world.apply(task("j-t-9", "j"))
    assert racks(world) == {rack}
    assert sorted(world.bound()) == ["j-t-1", "j-t-2", "j-t-9"]


def test_without_tiers_a_job_waits_for_the_network_to_be_described():
    world = World(*nodes(), *job("j", 3, pods={"schedulerName": "moorage"}, **within(1)))
    assert "create HyperNodes, or give VolcanoJobs its networkLabels" in world.settle()["j-t-0"]
    world.apply(hypernode("h", 1, regex("^b2")))
    assert racks(world) == {"b2"}


def test_a_bad_label_key_refuses_the_profile():
    with pytest.raises(UserError, match='networkLabels: "rack zone" is not a label key'):
        World(plugins={"VolcanoJobs": {"args": {"networkLabels": ["rack zone"]}}})


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        (within("rak"), 'no network tier is named "rak"; did you mean "rack"?'),
        (within(0), "the lowest network tier is 1"),
        ({"annotations": {MODE: "strict"}}, f'{MODE} is "strict"; make it hard or soft'),
        ({"networkTopology": {"highestTierAllowed": 1, "highestTierName": "rack"}}, "keep one"),
    ],
)
def test_a_wrong_request_is_explained_and_can_be_corrected(network, asked, message):
    world = network(*job("j", 2, **asked))
    assert message in world.settle()["j-t-0"]
    world.apply(group("j", 2, annotations={TIER: "1"}))
    assert len(racks(world)) == 1


def test_a_job_waits_for_the_network_to_be_described():
    world = JobWorld(*nodes(), *job("j", 3, **within(1)), *job("soft", 1, **SOFT), conf=tiers())
    assert "create HyperNodes, or give" in world.settle()["j-t-0"]
    world.apply(hypernode("h", 1, regex("^new")))
    assert world.placed() == {"soft": 1}
    world.apply(node("new", "3"))
    assert racks(world) == {"ne"}


def test_domains_follow_hypernodes_and_nodes():
    world = JobWorld(*nodes(), group("j", **within(1)), conf=tiers(BY_LABELS))
    probe = task("t", "j")
    assert world.feasible(probe) == set(NAMES)
    world.apply(hypernode("h", 1, regex("a1"), {"labelMatch": {"matchLabels": {"x": "y"}}}))
    assert world.feasible(probe) == {"a1-0", "a1-1"}
    world.delete("Node", "a1-0")
    world.apply(node("other"), node("b1-0", labels={"x": "y"}))
    assert world.feasible(probe) == {"a1-1", "b1-0"}
    world.apply(hypernode("h", 1, *exact("other")))
    assert world.feasible(probe) == {"other"}
    world.delete("HyperNode", "h")
    assert world.feasible(probe) == set(NAMES) - {"a1-0", "b1-0"}


@pytest.mark.parametrize(
    "selector",
    [
        regex("a(1"),
        regex("a[[:digit:]]"),
        {"labelMatch": {"matchExpressions": [{"key": "k", "operator": "Near"}]}},
        {},
    ],
)
def test_a_bad_member_is_reported_and_left_out(selector):
    world, notices = JobWorld(*nodes(), group("j", **within(1)), conf=tiers()), []
    cycles_of(world.engine).handle.on_notice = notices.append
    world.apply(hypernode("h", 1, *exact("b1-0"), selector))
    assert world.feasible(task("t", "j")) == {"b1-0"}
    assert [n.startswith("HyperNode h: spec.members[1] is left out: ") for n in notices] == [True]


def test_hypernodes_that_form_a_loop_still_work():
    loop = [hypernode(x, 2, *exact(y, "a1"), of="HyperNode") for x, y in ("xy", "yx")]
    world = JobWorld(*nodes(), HYPERNODES[0], *loop, *job("j", 4, **within(2)), conf=tiers())
    assert racks(world) == {"a1"}


def test_a_bad_label_key_refuses_the_conf():
    with pytest.raises(UserError, match='"rack zone" is not a label key'):
        JobWorld(conf=tiers({"topology.node-labels": "rack zone"}))


def packing_scores(**arguments):
    """A pod of 1 CPU would fill rack a1 to 3/4 and zone a to 3/8; other racks to 1/4."""
    named = {f"hypernode.binpack.{key.replace('_', '-')}": n for key, n in arguments.items()}
    manifests = [*HYPERNODES, *nodes(), node("loose"), *busy("a1-0"), group("j")]
    scores = JobWorld(*manifests, conf=tiers(named | {"weight": 10})).scores(task("t", "j"))
    return (
        [scores[NAME][name] for name in ("a1-1", "a2-0", "b1-0", "loose")]
        if NAME in scores
        else None
    )


@pytest.mark.parametrize(
    ("arguments", "scores"),
    [
        ({}, [692, 487, 405, 1000]),
        ({"normal_pod.fading": 0}, [750, 250, 250, 1000]),
        ({"normal_pod.fading": 2}, [785, 714, 642, 1000]),
        ({"normal_pod.enable": False}, None),
        ({"cpu": 0}, None),
    ],
)
def test_a_pod_that_asks_for_no_closeness_fills_the_fullest_domains(arguments, scores):
    assert packing_scores(**arguments) == scores


@pytest.mark.parametrize(("heavy", "rack"), [("cpu", "a1"), ("memory", "b2")])
def test_the_confs_weights_say_which_domain_is_fullest(heavy, rack):
    running = [*busy("a1-0"), pod("large", memory="7Gi", nodeName="b2-0")]
    gang = job("j", 2, pods={"memory": "100Mi"}, **within(1))
    rules = tiers({f"hypernode.binpack.{heavy}": 5})
    assert racks(JobWorld(*HYPERNODES, *nodes(), *running, *gang, conf=rules)) == {rack}


@pytest.mark.parametrize("rack", ["a1", "a2", "b1", "b2"])
def test_of_domains_with_equal_room_a_gang_takes_the_fullest(rack):
    small, gang = pod("small", "100m", nodeName=f"{rack}-0"), job("j", 2, cpu="900m", **within(1))
    assert racks(JobWorld(*HYPERNODES, *nodes(), small, *gang, conf=tiers())) == {rack}
