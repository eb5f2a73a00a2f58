"""Kubernetes' CompositePodGroups, under the default profile and under queues."""

import itertools

import pytest

from moorage.api.access import Access
from moorage.api.scheduling import COMPOSITE_GROUP
from tests.plugins.test_gang_scheduling import QueuedWorld
from tests.support.builders import ZONE, pod
from tests.support.native import composite, native_gang, nested
from tests.support.racks import NAMES, RACK, busy, nodes, racks
from tests.support.world import World


@pytest.fixture(params=[World, QueuedWorld], ids=["default", "queues"])
def make(request):
    return lambda *manifests, **more: request.param(*nodes(), *manifests, version="1.37", **more)


def child(name, size, parent="root", *, topology=None, mode=None, **fields):
    return native_gang(name, size, group=nested(parent, topology) | {"mode": mode}, **fields)


def started(world):
    world.decisions()
    names = [name.split("-")[0] for name in world.bound() if not name.startswith("busy")]
    return {name: names.count(name) for name in names}


@pytest.mark.parametrize(
    ("min_groups", "wanted"), [(0, {"x": 6, "y": 6}), (2, {"x": 6, "y": 6}), (3, {})]
)
def test_enough_groups_start_together_and_each_whole(make, min_groups, wanted):
    world = make(composite("root", min_groups), *child("x", 6), *child("y", 6), *child("z", 6))
    assert started(world) == wanted


def test_a_group_that_does_not_fit_gives_way_to_a_later_one(make):
    world = make(composite("root", 2), *child("x", 14), *child("y", 6), *child("z", 6))
    assert started(world) == {"y": 6, "z": 6}


def test_a_basic_group_counts_with_one_pod(make):
    world = make(composite("root", 2), *child("x", 16), *child("y", 2, min_count=0))
    assert started(world) == {}
    world.apply(*child("z", 15))
    assert started(world) == {"y": 1, "z": 15}


def test_four_levels_each_have_their_minimum_and_domain(make):
    tree = [
        composite("root", 1),
        composite("mid", 1, parent="root", topology=ZONE),
        composite("low", 2, parent="mid"),
    ]
    leaves = [*child("x", 3, "low", topology=RACK), *child("y", 3, "low", topology=RACK)]
    world = make(*busy("a1-0"), *tree, *leaves)
    assert sorted([*racks(world, "x"), *racks(world, "y")]) == ["b1", "b2"]


def test_groups_that_start_on_their_own_share_their_parents_domain(make):
    world = make(composite("root", 0, topology=ZONE), *child("x", 5), *child("y", 5))
    assert started(world) == {"x": 5}
    assert len({rack[0] for rack in racks(world, "x")}) == 1


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
def test_the_order_in_which_objects_come_makes_no_difference(order):
    x, y = child("x", 2, "mid"), child("y", 2, "mid")
    steps = [[composite("root", 1)], [composite("mid", 2, parent="root")], [x[0], y[0]]]
    steps.append([*x[1:], *y[1:]])
    world = World(*nodes(), version="1.37")
    for step in order:
        assert started(world) == {}
        world.apply(*steps[step])
    assert started(world) == {"x": 2, "y": 2}
    assert len(world.gang_decisions[-1].placements) == 4


def test_an_incomplete_tree_is_told_with_numbers(make):
    world = make(composite("root", 2), *child("x", 2), *child("y", 1, min_count=2))
    assert world.settle()["x-0"] == (
        "gang default/root has 1 of the 2 whole subgroups that it needs; "
        "gang default/y has 1 of the 2 members that it needs"
    )


@pytest.mark.parametrize(
    ("parents", "message"),
    [
        ("", "there is no CompositePodGroup default/a in scheduling.k8s.io; create it"),
        ("ab", "there is no CompositePodGroup default/b"),
        ("aa", "its parents form a loop, default/a > default/a"),
        ("ab ba", "its parents form a loop, default/a > default/b > default/a"),
        ("ab bc cd d", "default/d > default/c > default/b > default/a make more than 4 levels"),
    ],
)
def test_a_broken_tree_is_explained_and_can_be_mended(make, parents, message):
    """Each word is a group and its parent."""
    tree = [composite(word[0], 1, parent=word[1:]) for word in parents.split()]
    world = make(*tree, *child("x", 2, "a"), *native_gang("fine", 1))
    assert message in world.settle()["x-0"]
    assert started(world) == {"fine": 1}
    world.apply(composite("a", 1))
    assert started(world) == {"fine": 1, "x": 2}


def test_a_parent_that_cannot_be_read_is_told(make):
    world = make(*child("x", 1), gates={"CompositePodGroup": False})
    assert "turn on its feature gate CompositePodGroup" in world.settle()["x-0"]
    world = make(*child("x", 1), *native_gang("fine", 1))
    world.engine.observe_access(COMPOSITE_GROUP, Access.FORBIDDEN)
    assert "cannot read the CompositePodGroup default/root" in world.settle()["x-0"]
    assert started(world) == {"fine": 1}


def test_all_must_have_the_roots_priority(make):
    world = make(composite("root", 1, priority=5), *child("x", 2))
    assert "default/root has 5 and default/x-0 has 0" in world.settle()["x-0"]


@pytest.mark.parametrize(
    ("root", "leaves", "evicted"),
    [("single", "single", 1), ("single", "all", 4), ("all", "all", 8)],
)
def test_disruption_modes_say_what_goes_together(root, leaves, evicted):
    groups = [*child("x", 4, mode=leaves, cpu="2"), *child("y", 4, mode=leaves, cpu="2")]
    for each, name in zip([g for g in groups if g["kind"] == "Pod"], NAMES, strict=True):
        each["spec"]["nodeName"] = name
    world = World(*nodes(), composite("root", 2, mode=root), *groups, version="1.37")
    world.apply(pod("urgent", "2", priority=9))
    assert world.settle()["urgent"] in NAMES
    assert len(world.evicted) == evicted


def test_no_pod_is_evicted_while_its_parents_mode_cannot_be_read():
    world = World(*nodes(), *busy(*NAMES[1:], priority=9), version="1.37")
    world.engine.observe_access(COMPOSITE_GROUP, Access.FORBIDDEN)
    world.apply(*child("x", 1, nodeName=NAMES[0]), pod("urgent", "2", priority=9))
    assert "compositepodgroups" in world.settle()["urgent"]
    assert not world.evicted


@pytest.mark.parametrize(("policy", "evicted"), [("Never", 0), ("PreemptLowerPriority", 1)])
def test_a_parents_preemption_policy_holds_for_all_below_it(policy, evicted):
    root = composite("root", 0, preemptionPolicy=policy)
    world = World(*nodes(), *busy(*NAMES), root, *child("x", 2, priority=9), version="1.37")
    world.decisions()
    assert len(world.evicted) == evicted
