import random

import pytest

from moorage.api.katalyst.nodes import CNR
from moorage.api.katalyst.qos import QOS_LEVEL
from tests.controllers.katalyst.nodes import manifest
from tests.support.builders import node, pod, taint
from tests.support.world import World

EFFECT = "NoScheduleForReclaimedTasks"
RECLAIMED = {QOS_LEVEL: "reclaimed_cores"}
ALIASES = {"reclaimed_cores": {"tier": "spare"}}
PLUGINS = {"ReclaimedTaints": {"args": {"qos": {"aliases": ALIASES}}}}


def cnr(name, *effects):
    return manifest(CNR, name, spec={"taints": [taint("k", effect) for effect in effects]})


def annotated(name, annotations):
    result = pod(name)
    result["metadata"]["annotations"] = annotations
    return result


def test_only_reclaimed_pods_wait_though_the_others_look_the_same():
    pods = {
        "reclaimed": RECLAIMED,
        "alias": {"tier": "spare"},
        "plain": {},
        "overruled": {"tier": "spare", QOS_LEVEL: "shared_cores"},
    }
    world = World(node("n1"), cnr("n1", EFFECT), plugins=PLUGINS)
    world.apply(*(annotated(name, annotations) for name, annotations in pods.items()))
    outcomes = world.settle()
    assert world.bound() == {"plain": "n1", "overruled": "n1"}
    assert "1 node(s) were tainted against reclaimed_cores pods" in outcomes["alias"]
    world.apply(cnr("n1"))
    assert world.settle() == {"reclaimed": "n1", "alias": "n1"}


@pytest.mark.parametrize(
    ("level", "effect", "feasible"),
    [
        ("reclaimed_cores", "NoSchedule", set()),
        ("reclaimed_cores", "NoExecute", set()),
        ("reclaimed_cores", "PreferNoSchedule", {"n1"}),
        ("shared_cores", "NoSchedule", {"n1"}),
    ],
)
def test_a_taint_with_a_level(level, effect, feasible):
    tainted = manifest(CNR, "n1", spec={"taints": [taint("k", effect) | {"qosLevel": level}]})
    world = World(node("n1"), tainted, plugins=PLUGINS)
    assert world.feasible(annotated("p", RECLAIMED)) == feasible


def test_nodes_and_cnrs_may_come_and_go_in_any_order():
    chance, world = random.Random(1), World(plugins=PLUGINS)
    for _ in range(300):
        name = chance.choice("abcde")
        effects = chance.choice([(), ("Other",), (EFFECT,), (EFFECT, EFFECT)])
        change = chance.choice([node(name, cpu=str(chance.randint(1, 9))), cnr(name, *effects)])
        if (change["kind"], name) in world.manifests and chance.random() < 0.4:
            world.delete(change["kind"], name)
        else:
            world.apply(change)
        present = world.manifests.items()
        nodes = {name for (kind, name), _ in present if kind == "Node"}
        tainted = {name for (_, name), each in present if EFFECT in str(each["spec"])}
        assert world.feasible(annotated("p", RECLAIMED)) == nodes - tainted
