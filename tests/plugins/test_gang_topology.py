"""Topology by node labels, for the gangs of every API."""

import pytest

from moorage.api.gang_topology import Closeness, closeness_by_labels
from tests.support import volcano
from tests.support.builders import GROUP, HOST, ZONE, gang, node, pod_group
from tests.support.native import native_gang, nested
from tests.support.racks import PREFERRED_TOPOLOGY as PREFERRED
from tests.support.racks import RACK, busy, nodes, racks
from tests.support.racks import REQUIRED_TOPOLOGY as REQUIRED
from tests.support.world import World

IN_A_RACK = {PREFERRED: RACK, REQUIRED: ZONE}  # racks of one name in two zones are two


def annotated(manifests, annotations):
    group, *pods = manifests
    return [group | {"metadata": group["metadata"] | {"annotations": annotations}}, *pods]


def of_volcano(size, minimum):
    return volcano.job("j", size, minimum, pods={"schedulerName": "moorage"})


GANGS = {
    "scheduler-plugins": lambda size, minimum: gang("j", size, "1", min_member=minimum),
    "kubernetes": lambda size, minimum: native_gang("j", size, min_count=minimum),
    "volcano": of_volcano,
    "tiers": of_volcano,
}


@pytest.fixture(params=GANGS)
def make(request):
    def make(annotations, size, *others, minimum=None):
        made = annotated(GANGS[request.param](size, minimum or size), annotations)
        settings = {"schedulerNames": ["moorage"], "conf": volcano.helm()}
        tiers = {"volcano": settings} if request.param == "tiers" else {}
        world = World(*nodes(), *others, *made, version="1.37", **tiers)
        world.group, *world.pods = made
        return world

    return make


def replace_one(world):
    first = world.pods[0]
    world.delete("Pod", f"default/{first['metadata']['name']}")
    world.apply(first | {"metadata": first["metadata"] | {"name": "j-new"}})


@pytest.mark.parametrize(
    ("annotations", "required", "wanted"),
    [
        ({}, [], []),
        ({REQUIRED: "z"}, [], [(1, "z")]),
        ({}, ["z"], [(1, "z")]),
        ({PREFERRED: " r , b,\n"}, [], [(None, "rb")]),
        ({PREFERRED: "r,b", REQUIRED: "z"}, [], [(3, "rbz")]),
        ({PREFERRED: "r,b,z", REQUIRED: "b"}, [], [(2, "rb")]),
        ({PREFERRED: "r"}, ["z"], [(2, "rz")]),
        ({REQUIRED: "z"}, ["z"], [(1, "z")]),
        ({REQUIRED: "b", PREFERRED: "r"}, ["z"], [(1, "z"), (2, "rb")]),
    ],
)
def test_annotations_and_fields_add_up(annotations, required, wanted):
    expected = tuple(Closeness(limit, tuple(keys)) for limit, keys in wanted)
    assert closeness_by_labels(annotations, required) == expected


@pytest.mark.parametrize(
    ("annotations", "size", "wanted"),
    [
        ({REQUIRED: ZONE}, 7, {"b1", "b2"}),
        ({REQUIRED: ZONE}, 9, set()),
        ({REQUIRED: HOST}, 3, set()),
        (IN_A_RACK, 4, {"b2"}),
        (IN_A_RACK, 7, {"b1", "b2"}),
        (IN_A_RACK, 9, set()),
        ({PREFERRED: f"{RACK},{ZONE}"}, 4, {"b2"}),
        ({PREFERRED: f"{RACK},{ZONE}"}, 7, {"b1", "b2"}),
        ({PREFERRED: f"{RACK},{ZONE}"}, 11, {"a1", "a2", "b1", "b2"}),
        ({PREFERRED: "example.com/nowhere"}, 11, {"a1", "a2", "b1", "b2"}),
    ],
)
def test_a_gang_spreads_only_as_far_as_it_must_and_may(make, annotations, size, wanted):
    others = [*busy("a1-0", "a2-0"), *busy("b1-0", cpu="1")]
    assert racks(make(annotations, size, *others)) == wanted


@pytest.mark.parametrize("annotations", [IN_A_RACK, {PREFERRED: f"{RACK},{ZONE}"}])
def test_a_replacement_prefers_the_rack_of_the_others(make, annotations):
    world = make(annotations, 4)
    [rack] = racks(world)
    replace_one(world)
    assert racks(world) == {rack}
    assert "j-new" in world.bound()


def test_later_members_stay_in_the_required_domain(make):
    world = make({REQUIRED: ZONE}, 9, minimum=2)
    told = world.settle()
    assert len({rack[0] for rack in racks(world)}) == 1
    [waiting] = told.keys() - world.bound().keys()
    assert f"4 node(s) were outside the {ZONE} of the pod's gang" in told[waiting]
    world.apply(world.group | {"metadata": world.group["metadata"] | {"annotations": {}}})
    assert waiting in world.settle()
    assert len(world.bound()) == 9


def test_a_rack_that_is_in_no_zone_is_not_within_one(make):
    assert not racks(make(IN_A_RACK, 9, node("loose", "64", labels={RACK: "9"})))


def test_a_gang_waits_for_a_node_with_the_label(make):
    world = make({REQUIRED: "example.com/block"}, 2)
    assert "lacked the label example.com/block" in next(iter(world.settle().values()))
    world.apply(node("new", labels={"example.com/block": "x"}))
    assert racks(world) == {"ne"}


@pytest.mark.parametrize(
    ("annotations", "message"),
    [
        ({REQUIRED: ""}, f'{REQUIRED}: "" is not a label key; name a label of the nodes'),
        ({REQUIRED: "rack=1"}, '"rack=1" is not a label key'),
        ({REQUIRED: "a,b"}, f"has 2 keys; give one, and put narrower ones in {PREFERRED}"),
        ({PREFERRED: "rack zone"}, "with commas between several"),
        ({PREFERRED: "k," * 99}, "has 99 keys, over moorage's limit of 16"),
    ],
)
def test_a_bad_value_is_explained_and_can_be_corrected(make, annotations, message):
    world = make(annotations, 2)
    assert [message in told for told in world.settle().values()] == [True, True]
    world.apply(*annotated([world.group], IN_A_RACK))
    assert len(racks(world)) == 1


def test_a_rule_on_the_pods_alone_is_never_ignored():
    group, *pods = gang("j", 2, "1", annotations={REQUIRED: ZONE})
    world = World(*nodes(), group, *pods)
    assert "is not read on a pod; annotate its PodGroup" in world.settle()["j-0"]
    world.apply(*annotated([group], {REQUIRED: ZONE}))
    assert len({rack[0] for rack in racks(world)}) == 1


def test_a_group_that_comes_after_its_pods_still_binds_them():
    group, *pods = annotated(gang("j", 9, "1", min_member=1), {REQUIRED: ZONE})
    pods[0]["spec"]["nodeName"] = "b1-0"
    world = World(*nodes(), *pods, group)
    assert racks(world) == {"b1", "b2"}


@pytest.mark.parametrize("version", ["1.36", "1.37"])
@pytest.mark.parametrize("min_count", [0, 7])
def test_kubernetes_own_constraint_is_required(version, min_count):
    made = native_gang("j", 7, min_count=min_count, version=version, group=nested(topology=ZONE))
    world = World(*nodes(), *busy("a1-0"), *made, version=version)
    assert racks(world) == {"b1", "b2"}


def test_a_workloads_annotations_hold_for_each_of_its_gangs():
    made = annotated(native_gang("j", 7, version="1.35"), {REQUIRED: ZONE})
    assert racks(World(*nodes(), *busy("a1-0"), *made, version="1.35")) == {"b1", "b2"}


@pytest.mark.parametrize(("min_member", "bound"), [(1, 8), (2, 0)])
def test_the_topology_of_a_pods_second_gang_is_never_ignored(min_member, bound):
    made = native_gang("j", 9, min_count=0, group=nested(topology=ZONE), labels={GROUP: "first"})
    world = World(*nodes(), pod_group("first", min_member), *made, version="1.37")
    told = world.settle()
    assert (len(world.bound()), len(racks(world))) == (bound, bound // 4)
    assert ("the pod is in two gangs" in told["j-8"]) is (not bound)


def test_pods_without_a_topology_stay_batchable():
    world = World(*nodes(), *gang("j", 2, "1"))
    assert world.profile.topology not in world.profile.unbatchable(world.info(gang("j", 1)[1]))
