import pytest

from tests.support.builders import GPU, node, pod
from tests.support.world import World

NAME = "NodeResourcesAllocatable"
NODES = [node("a", "2", "4Gi"), node("b", "4", "8Gi", more={GPU: "8"}), node("c", "10", "20Gi")]


def scores(world):
    return [score for _, score in sorted(world.scores(pod("p"))[NAME].items())]


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({}, [100, 75, 0]),
        ({"mode": "Most"}, [0, 25, 100]),
        ({"resources": [{"name": GPU, "weight": 1}]}, [100, 0, 100]),
        ({"resources": [{"name": "pods", "weight": 1}]}, [0, 0, 0]),
        ({"resources": [{"name": "memory", "weight": 2**62}]}, [100, 75, 0]),
    ],
)
def test_it_ranks_by_size_and_not_by_use(args, expected):
    world = World(*NODES, pod("busy", "2", nodeName="a"), plugins={NAME: {"args": args}})
    assert scores(world) == expected


def test_it_follows_the_nodes():
    world = World(*NODES, plugins={NAME: {}})
    assert scores(world) == [100, 75, 0]
    world.apply(node("a", "7", "14Gi"))
    assert scores(world) == [50, 100, 0]
    world.apply(*(node(f"d{n}", "4", "8Gi") for n in range(9)))
    assert scores(world) == [50, 100, 0, *[100] * 9]
