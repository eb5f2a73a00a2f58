import pytest

from moorage.plugins.score_curve import CurvePoint, curve_table
from tests.support.builders import GPU, node, pod
from tests.support.world import World

FIT, BALANCED = "NodeResourcesFit", "NodeResourcesBalancedAllocation"


def strategy(kind, **fields):
    return {FIT: {"args": {"scoringStrategy": {"type": kind, **fields}}}}


def curve(*points):
    shape = [{"utilization": x, "score": y} for x, y in points]
    return strategy("RequestedToCapacityRatio", requestedToCapacityRatio={"shape": shape})


@pytest.mark.parametrize(
    ("plugins", "name", "score"),
    [
        (None, FIT, 49),
        (strategy("MostAllocated"), FIT, 49),
        (
            strategy("MostAllocated", resources=[{"name": "cpu", "weight": 3}, {"name": GPU}]),
            FIT,
            37,
        ),
        (curve((0, 0), (100, 10)), FIT, 50),
        (curve((40, 0), (100, 10)), FIT, 36),  # cpu scores 0, so only memory counts
        (None, BALANCED, 87),
    ],
)
def test_worked_scores(plugins, name, score):
    world = World(node("a", "4", "8Gi"), pod("old", "1", "2Gi", nodeName="a"), plugins=plugins)
    assert world.scores(pod("p", "500m", "3Gi"))[name] == {"a": score}


def test_a_falling_curve_is_cut_toward_zero():
    table = curve_table([CurvePoint(10, 10), CurvePoint(40, 0)])
    assert [table[x] for x in (0, 10, 11, 39, 40, 100)] == [100, 100, 97, 4, 0, 0]


def test_balance_has_no_opinion_on_a_pod_without_requests():
    assert BALANCED not in World(node("a")).scores(pod("p"))


def test_every_shortfall_is_listed():
    world = World(node("a", pods=1), pod("old", nodeName="a"))
    assert world.fit(pod("p", "5", "9Gi", more={GPU: "1"})).message() == (
        "0/1 nodes are available: 1 Insufficient cpu, 1 Insufficient memory, "
        "1 Insufficient nvidia.com/gpu, 1 Too many pods."
    )


def test_an_overfilled_resource_bars_only_pods_that_ask_for_it():
    world = World(node("a"), pod("old", "9", nodeName="a"))
    assert world.feasible(pod("p", "0", "1Gi")) == {"a"}
    assert world.feasible(pod("p", "1m")) == set()


@pytest.mark.parametrize(
    "args", [{"ignoredResources": [GPU, "cpu"]}, {"ignoredResourceGroups": ["nvidia.com"]}]
)
def test_only_extended_resources_can_be_ignored(args):
    world = World(node("a"), plugins={FIT: {"args": args}})
    assert world.feasible(pod("p", more={GPU: "1"})) == {"a"}
    assert world.feasible(pod("p", "5")) == set()


@pytest.mark.parametrize("size", ["1e307", "1e999", "1e9999"])
def test_an_absurd_request_stops_no_other_pod(size):
    absurd = pod("waits", memory=size), pod("bound", memory=size, nodeName="a")
    world = World(node("a"), node("b"), *absurd, pod("p", memory="1Gi"))
    world.settle()
    assert world.bound() == {"bound": "a", "p": "b"}


@pytest.mark.parametrize("size", ["1e307", "1e999", "1e9999"])
def test_an_absurd_node_stops_no_pod(size):
    world = World(node("a", memory=size), node("b"), pod("p", memory="1Gi"))
    world.settle()
    assert world.bound() == {"p": "a"}


def test_sizes_near_and_past_int64_stay_exact():
    world = World(node("a", memory="7Ei"), node("b"), pod("old", memory="3Ei", nodeName="a"))
    assert world.feasible(pod("p", memory=str(4 << 60))) == {"a"}
    assert world.feasible(pod("p", memory=str((4 << 60) + 1))) == set()
    assert world.feasible(pod("p", memory="100E")) == set()
    assert world.scores(pod("p", "1", "2Ei"))[FIT] == {"a": (72 + 28) // 2}

    world.apply(*(pod(f"vast{i}", memory="100E", nodeName="a") for i in range(3)))
    assert world.feasible(pod("p", memory="1")) == {"b"}
    for i in range(3):
        world.delete("Pod", f"default/vast{i}")
    assert world.feasible(pod("p", memory="4Ei")) == {"a"}
