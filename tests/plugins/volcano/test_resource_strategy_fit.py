import pytest

from moorage.plugins.volcano.framework.cycles import cycles_of
from tests.support.builders import GPU, node, pod
from tests.support.volcano import JobWorld, conf, group, plugin, task

NAME = "resource-strategy-fit"
TYPE, WEIGHTS = "volcano.sh/resource-strategy-scoring-type", "volcano.sh/resource-strategy-weight"
MOST, LEAST = {"type": "MostAllocated"}, {"type": "LeastAllocated"}
FPGA = "a.io/fpga"


def rules(arguments):
    return conf([plugin(NAME, arguments)])


def half_busy(arguments):
    """The pod below would take 3/4 of busy's CPUs, 1/4 of its memory and all of its GPUs."""
    nodes = [node(name, more={GPU: "2"}) for name in ("busy", "idle")]
    running = pod("p", "2", more={GPU: 1}, nodeName="busy")
    return JobWorld(group("j"), *nodes, running, conf=rules(arguments))


def scores(world, annotations=None):
    return world.scores(task("t", "j", "1", "2Gi", more={GPU: 1}, annotations=annotations)).get(
        NAME
    )


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, {"busy": 500, "idle": 750}),
        ({"resourceStrategyFitWeight": 2, "resources": {}}, {"busy": 100, "idle": 150}),
        ({"resourceStrategyFitWeight": 0}, None),
        ({"resources": {"cpu": MOST}}, {"busy": 750, "idle": 250}),
        ({"resources": {"cpu": {"Type": "MostAllocated"}}}, {"busy": 750, "idle": 250}),
        ({"resources": {"cpu": {"weight": 0}}}, {"busy": 250, "idle": 750}),
        ({"resources": {GPU: MOST | {"weight": 3}, "cpu": LEAST}}, {"busy": 812, "idle": 562}),
        ({"resources": {"nvidia.com/*": MOST, "nv*": LEAST}}, {"busy": 1000, "idle": 500}),
        ({"resources": {f"{GPU}*": MOST, GPU: LEAST}}, {"busy": 0, "idle": 500}),
        ({"resources": {"*": MOST, "*gpu": MOST, "n*a*": MOST}}, None),
        ({"resources": {FPGA: MOST}}, None),
    ],
)
def test_each_resource_is_packed_or_spread(arguments, expected):
    assert scores(half_busy(arguments)) == expected


def test_a_pod_brings_its_own_strategy():
    world = half_busy({"resources": {GPU: LEAST}})
    own = {TYPE: "MostAllocated", WEIGHTS: '{"cpu": 3, "memory": 1, "a.io/b": 9}'}
    assert scores(world, own) == {"busy": 625, "idle": 250}
    assert scores(world, {WEIGHTS: own[WEIGHTS]}) == {"busy": 0, "idle": 500}


@pytest.mark.parametrize(
    ("annotations", "blamed"),
    [
        ({TYPE: "Most", WEIGHTS: '{"cpu": 1}'}, TYPE),
        ({TYPE: "MostAllocated"}, WEIGHTS),
        *(
            ({TYPE: "MostAllocated", WEIGHTS: text}, WEIGHTS)
            for text in ("cpu: 1", '{"cpu": -1}', '{"cpu": 1e999}', "[" * 10**5)
        ),
    ],
    ids=range(6),
)
def test_a_strategy_that_cannot_be_read_is_reported_and_scores_nothing(annotations, blamed):
    world, notices = half_busy({}), []
    cycles_of(world.engine).handle.on_notice = notices.append
    assert scores(world, annotations) is None
    [notice] = notices
    assert f"annotation {blamed}: write" in notice


SRA = {"enable": True, "resources": f"{GPU}, {FPGA}", "weight": 2}


@pytest.mark.parametrize(
    ("sra", "expected"),
    [
        (SRA, {"plain": 200, "gpu": 100, "both": 0}),
        (SRA | {"resourceWeight": {GPU: 3}}, {"plain": 200, "gpu": 50, "both": 0}),
        (SRA | {"enable": False}, None),
        (SRA | {"weight": None}, None),
        (SRA | {"resources": ""}, None),
    ],
)
def test_sra_prefers_nodes_without_scarce_resources(sra, expected):
    nodes = [node("plain"), node("gpu", more={GPU: "1"}), node("both", more={GPU: "1", FPGA: "1"})]
    world = JobWorld(group("j"), *nodes, conf=rules({"resourceStrategyFitWeight": 0, "sra": sra}))
    assert world.scores(task("t", "j")).get(NAME) == expected


@pytest.mark.parametrize(
    ("enable", "asked", "fits"),
    [
        (True, {"cpu": "1"}, True),
        (True, {"cpu": "1100m"}, False),
        (True, {"cpu": "1", "memory": "7G"}, False),
        (True, {"cpu": "4", "more": {GPU: 1}}, True),
        (False, {"cpu": "4"}, True),
    ],
)
def test_proportional_keeps_room_beside_idle_gpus(enable, asked, fits):
    reserve = {"enable": enable, "resources": GPU, "resourceProportion": {f"{GPU}.cpu": 1.5}}
    world = JobWorld(group("j"), node("n", more={GPU: "2"}), conf=rules({"proportional": reserve}))
    assert bool(world.feasible(task("t", "j", **asked))) is fits


@pytest.mark.parametrize(
    ("arguments", "warning"),
    [
        ({"resources": "cpu"}, '"resources" is ignored; write it as a map'),
        ({"resources": {"cpu": {"type": "Most"}}}, '"resources.cpu.type" is ignored; write Least'),
        ({"resources": {"*": MOST}}, '"resources.*" is ignored; put one "*" after'),
        ({"sra": {"wieght": 1}}, '"sra.wieght" is unknown and ignored; did you mean "weight"?'),
        ({"sra": {"resourceWeight": {1: 1}}}, '"sra.resourceWeight.1" is unknown'),
    ],
)
def test_a_nested_mistake_is_named_in_full(arguments, warning):
    [found] = JobWorld().reload(rules(arguments))
    assert warning in found
