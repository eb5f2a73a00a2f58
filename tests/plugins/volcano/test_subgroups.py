"""A PodGroup's subGroupPolicy, with tiers and without."""

import copy

import pytest

from moorage.api.pod_group import VOLCANO_GROUP
from moorage.engine.decisions import Bind, Evict
from moorage.engine.gangs.leaders import ESSENTIAL_ANNOTATION
from tests.support.builders import ENDS, controlled, node
from tests.support.racks import (
    NAMES,
    RACK,
    busy,
    nested_job,
    policy,
    racks,
    subgroup,
    with_tiers,
    within,
    without_tiers,
)
from tests.support.volcano import PLACING, job, priority_class, task

JOB = (VOLCANO_GROUP, "default/j")


@pytest.fixture(params=[with_tiers, without_tiers])
def make(request):
    return request.param


def sizes(world):
    """Settle, and count the bound pods of each subgroup of `j`."""
    world.decisions()
    names = [name.split("-")[1] for name in sorted(world.bound()) if name.startswith("j-")]
    return {name: names.count(name) for name in names}


def parts(count, size, kind="w", **fields):
    return [pod for n in range(count) for pod in subgroup(f"{kind}/{n}", size, **fields)]


def on(nodes, pods):
    for pod, name in zip(pods, nodes, strict=True):
        pod["spec"]["nodeName"] = name
    return pods


@pytest.mark.parametrize(
    ("asked", "whole"),
    [({}, 3), (within(1), 1), (within("rack"), 1), ({"networkTopology": {"mode": "soft"}}, 3)],
)
def test_subgroups_start_whole_or_not_at_all(make, asked, whole):
    group = nested_job(3, policy("w", 3, 1, **asked))
    world = make(*busy("a1-0", "a2-0", "b1-0"), group, *parts(6, 3))
    assert sizes(world) == {f"w{n}": 3 for n in range(whole)}


@pytest.mark.parametrize("tier", [1, "rack"])
def test_each_subgroup_has_a_domain_inside_the_jobs(make, tier):
    group = nested_job(6, policy("w", 3, 2, **within(tier)), **within(2))
    world = make(*busy("a1-0"), group, *parts(2, 3))
    assert sorted([*racks(world, "j-w0"), *racks(world, "j-w1")]) == ["b1", "b2"]


@pytest.mark.parametrize(("min_member", "min_subgroups"), [(9, 0), (1, 3)])
def test_both_minimums_hold(make, min_member, min_subgroups):
    group = nested_job(min_member, policy("w", 3, min_subgroups, **within(1)))
    world = make(*busy("a1-0", "a2-0"), group, *parts(4, 3))
    assert sizes(world) == {}
    world.delete("Pod", "default/busy-a1-0")
    assert sizes(world) == {"w0": 3, "w1": 3, "w2": 3}


def test_each_policy_has_its_own_minimum(make):
    group = nested_job(1, policy("p", 4, 1, **within(1)), policy("d", 4, 2, **within(1)))
    world = make(*busy("a1-0"), group, *parts(3, 4, "p"), *parts(2, 4, "d"), task("j-x-0", "j"))
    assert sizes(world) == {"p0": 4, "d0": 4, "d1": 4, "x": 1}


def test_values_that_join_to_the_same_text_are_different_subgroups(make):
    pods = [task(f"j-{x}", "j", labels={"x": x, "y": y}) for x, y in (("a-b", "c"), ("a", "b-c"))]
    pairs = {"name": "w", "matchLabelKeys": ["x", "y"], "subGroupSize": 2}
    assert "has 1 of the 2 members" in make(nested_job(1, pairs), *pods).settle()["j-a"]


def test_a_policy_with_no_keys_makes_one_subgroup(make):
    everyone = {"name": "w", "subGroupSize": 5, "minSubGroups": 1} | within(1)
    assert sizes(make(nested_job(1, everyone), *parts(5, 1))) == {}


@pytest.mark.parametrize(
    ("group", "message"),
    [
        (
            nested_job(1, policy("w", 3, 2)),
            'gang default/j has 1 of the 2 whole subgroups of "w" that it needs; '
            'subgroup "w/1" of default/j has 2 of the 3 members that it needs',
        ),
        (
            nested_job(5, policy("w", 3)),
            "gang default/j has 3 of the 5 members that it needs; "
            'subgroup "w/1" of default/j has 2 of the 3 members that it needs',
        ),
        (
            nested_job(1, policy("w", 3, 1)),
            'subgroup "w/1" of default/j has 2 of the 3 members that it needs',
        ),
    ],
)
def test_an_incomplete_subgroup_is_told_with_numbers(make, group, message):
    world = make(group, *subgroup("w/0", 3), *subgroup("w/1", 2))
    assert world.settle()["j-w1-0"] == message
    world.apply(*subgroup("w/1", 1, first=2))
    assert sizes(world) == {"w0": 3, "w1": 3}


def test_a_policy_that_covers_no_pod_is_told(make):
    world = make(nested_job(1, policy("typo", 1, 1)), *parts(1, 2))
    assert 'has 0 of the 1 whole subgroups of "typo"' in world.settle()["j-w0-0"]


@pytest.mark.parametrize(
    ("policies", "message"),
    [
        ([policy("w", 1), policy("w", 2)], '[1].name: "w" is used twice'),
        ([policy("w", 1, matchLabelKeys=["a b"])], '[0].matchLabelKeys: "a b" is not a label key'),
        ([policy("w", 1, 2, matchLabelKeys=[])], "list the labels that tell them apart"),
        ([policy("w", 1, labelSelector={"matchLabels": {"": "x"}})], "[0].labelSelector: "),
        ([policy("w", 1, networkTopology={"mode": "x"})], '[0].networkTopology.mode is "x"'),
        ([policy("w", 1, **within("rak"))], 'no network tier is named "rak"'),
        ([policy(f"w{n}", 1) for n in range(257)], "over moorage's limit of 256"),
    ],
)
def test_a_bad_policy_is_explained_and_can_be_corrected(make, policies, message):
    world = make(nested_job(1, *policies), *parts(1, 2))
    assert message in world.settle()["j-w0-0"]
    world.apply(nested_job(1, policy("w", 2)))
    assert sizes(world) == {"w0": 2}


def test_pods_follow_a_group_that_comes_later_or_changes(make):
    world = make(*parts(5, 4))
    world.decisions()
    world.apply(nested_job(1, policy("w", 5, 1)))
    assert sizes(world) == {}
    world.apply(nested_job(1, policy("w", 4, 1, **within(1))))
    assert [len(racks(world, f"j-w{n}")) for n in range(5)] == [1, 1, 1, 1, 0]
    world.delete("PodGroup", "default/j")
    assert not world.engine.view.gang(JOB).subgroups


@pytest.mark.parametrize("min_subgroups", [0, 2])
def test_a_replacement_rejoins_its_subgroup(make, min_subgroups):
    group = nested_job(1, policy("w", 2, min_subgroups, **within(1)))
    world = make(group, *on(["a1-0", "a1-1", "b2-0", "b2-1"], parts(2, 2, cpu="2")))
    world.delete("Pod", "default/j-w1-0")
    world.apply(*busy("b2-0", priority=9), *subgroup("w/1", 1, "2", first=2))
    assert sizes(world) == {"w0": 2, "w1": 1}
    world.delete("Pod", "default/busy-b2-0")
    assert (sizes(world), racks(world, "j-w1")) == ({"w0": 2, "w1": 2}, {"b2"})


def test_replacements_that_start_together_each_rejoin_their_own_subgroup(make):
    group = nested_job(4, policy("w", 2, 2, **within(1)))
    world = make(group, *on(["a1-0", "b2-0"], parts(2, 1)), *parts(2, 1, first=1))
    assert sizes(world) == {"w0": 2, "w1": 2}
    assert (racks(world, "j-w0"), racks(world, "j-w1")) == ({"a1"}, {"b2"})


def test_a_subgroups_topology_does_not_bind_the_other_members(make):
    group = nested_job(5, policy("w", 4, 1, **within(1)))
    world = make(node("loose", "1"), *busy(*NAMES[2:]), group, *parts(1, 4), *subgroup("x/0", 1))
    assert sizes(world) == {"w0": 4, "x0": 1}


def test_a_later_subgroup_stays_in_the_jobs_domain(make):
    group = nested_job(1, policy("w", 3, 1), **within(2))
    world = make(group, *on(["b1-0", "b1-0", "b1-1"], subgroup("w/0", 3)))
    world.apply(*subgroup("w/1", 3), *subgroup("w/2", 3))
    assert (sizes(world), racks(world)) == ({"w0": 3, "w1": 3}, {"b1", "b2"})


def test_subgroups_of_a_job_with_no_minimum_share_its_domain(make):
    world = make(*busy("a1-0"), nested_job(0, policy("w", 4), **within(1)), *parts(2, 4))
    assert (sizes(world), len(racks(world))) == ({"w0": 4}, 1)


def test_a_job_that_has_lost_its_minimum_starts_whole_again(make):
    world = make(*busy(*NAMES[2:], priority=9), nested_job(1, policy("w", 2, 2)), *parts(3, 2))
    assert sizes(world) == {"w0": 2, "w1": 2}
    for name in ("w0-0", "w0-1", "w1-0", "w1-1"):
        world.delete("Pod", f"default/j-{name}")
    assert "has 1 of the 2 whole subgroups" in world.settle()["j-w2-0"]
    world.apply(*subgroup("w/3", 2))
    assert sizes(world) == {"w2": 2, "w3": 2}


def test_a_subgroup_that_has_succeeded_counts_only_for_its_own_run(make):
    def owned_by(name, pods):
        owner = {"apiVersion": "v1", "kind": "Job", "name": name, "uid": name, "controller": True}
        return [p | {"metadata": p["metadata"] | {"ownerReferences": [owner]}} for p in pods]

    def succeed(*names):
        for name in names:
            pod = copy.deepcopy(world.manifests["Pod", f"default/j-{name}"])
            world.apply(pod | {"status": {"phase": "Succeeded"}})

    world = make(nested_job(1, policy("w", 1, 2)), *owned_by("first", parts(2, 1)))
    world.decisions()
    succeed("w0-0")
    world.delete("Pod", "default/j-w1-0")
    world.apply(*owned_by("first", subgroup("w/1", 1, first=1)))
    assert world.settle()["j-w1-1"] in NAMES
    succeed("w1-1")
    world.apply(*owned_by("second", subgroup("w/0", 1, first=5)))
    assert "has 1 of the 2 whole subgroups" in world.settle()["j-w0-5"]


@pytest.mark.parametrize(
    ("min_subgroups", "released"), [(1, {"w1-0"}), (2, {"w0-0", "w0-1", "w1-0"})]
)
def test_what_a_failed_binding_leaves_half_bound_is_released(make, min_subgroups, released):
    world = make(nested_job(1, policy("w", 2, min_subgroups)), *map(controlled, parts(2, 2)))
    evicted = set()
    while world.now < 100 and not evicted:
        while decision := world.engine.decide():
            for placement in decision.placements if isinstance(decision, Bind) else ():
                if placement.pod.key == "default/j-w1-1":
                    world.engine.binding_failed(placement, "refused")
                else:
                    world.bind(placement.pod.key, placement.node)
            if isinstance(decision, Evict):
                evicted = {pod.key.removeprefix("default/j-") for pod in decision.victims}
                break
        world.now += 1
    assert evicted == released


@pytest.mark.parametrize(("size", "count"), [(3, 2), (4, 4)])
def test_a_starving_job_holds_a_domain_for_each_subgroup(make, size, count):
    tiny = node("c1-0", "2", zone="c", labels={RACK: "1"})
    group = nested_job(1, policy("w", size, count, **within(1)))
    world = make(tiny, *busy(*NAMES, priority=9, **ENDS), group, *parts(count, size))
    world.decisions()
    world.now += 6 * 3600
    world.decisions()
    holds = [each for name in NAMES for each in world.engine.view.nominations_on(name)]
    assert len(holds) == size * count
    assert len({(each.owner.shape.labels["part"], each.node[:2]) for each in holds}) == count
    for number, name in enumerate(NAMES):
        world.delete("Pod", f"default/busy-{name}")
        world.apply(*job(f"small{number}", 2, 1))
        world.decisions()
    assert sizes(world) == {f"w{n}": size for n in range(count)}


def test_a_subgroup_beyond_the_minimum_holds_no_room(make):
    world = make(nested_job(1, policy("w", 3, 1)), *parts(6, 3))
    world.decisions()
    world.now += 1000
    world.apply(node("small", "100m"))
    world.decisions()
    assert not world.engine.state.nominations


@pytest.mark.parametrize(
    ("min_member", "min_subgroups", "evicted", "wholes"),
    [
        pytest.param(1, 1, "w0-2", [], id="a subgroup's surplus"),
        pytest.param(1, 1, "w0-2 w0-1", ["w0"], id="one more"),
        pytest.param(1, 1, "w1-0 w2-1", ["w1", "w2"], id="all but the minimum"),
        pytest.param(1, 2, "w1-0 w2-1", ["j"], id="too few subgroups"),
        pytest.param(6, 0, "w1-0", ["w1"], id="enough members"),
        pytest.param(7, 0, "w1-0", ["j"], id="too few members with those it takes along"),
        pytest.param(1, 1, "x-0", [], id="in no subgroup"),
        pytest.param(1, 1, "w0-0", ["w0"], id="a subgroup's leader"),
    ],
)
def test_what_an_eviction_takes_along(min_member, min_subgroups, evicted, wholes):
    pods = [*subgroup("w/0", 3), *subgroup("w/1", 2), *subgroup("w/2", 2), task("j-x-0", "j")]
    pods[0]["metadata"]["annotations"][ESSENTIAL_ANNOTATION] = "true"
    world = without_tiers(nested_job(min_member, policy("w", 2, min_subgroups)), *on(NAMES, pods))
    gang = world.engine.view.gang(JOB)
    lost = [gang.members[f"uid-default-j-{name}"] for name in evicted.split()]
    titles = [f'subgroup "w/{w[1]}" of default/j' if w != "j" else "gang default/j" for w in wholes]
    assert [each.title for each in gang.takes_along(lost)] == titles


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize(("min_subgroups", "left"), [(3, 3), (4, 0)])
def test_preemption_takes_a_whole_subgroup_or_the_whole_job(make, size, min_subgroups, left):
    pods = on(NAMES, parts(4, 2, cpu="2"))
    classes = [priority_class("high", 9)] if make is with_tiers else []
    world = make(*classes, nested_job(1, policy("w", 2, min_subgroups)), *pods)
    world.apply(*job("urgent", size, cpu="2", pods={"priority": 9}, priorityClassName="high"))
    assert list(sizes(world).values()) == [2] * left
    assert sum(name.startswith("urgent") for name in world.bound()) == size


@pytest.mark.parametrize(("minimum", "total"), [(0, 16), (1, 15)])
def test_without_its_switch_only_the_subgroups_that_are_needed_are_whole(minimum, total):
    group = nested_job(1, policy("w", 3, minimum))
    world = with_tiers(group, *parts(6, 3), gang={"enabledSubJobReady": False}, actions=PLACING)
    assert sum(sizes(world).values()) == total
