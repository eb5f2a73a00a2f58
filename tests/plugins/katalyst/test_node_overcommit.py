import pytest

from moorage.api.access import Access
from moorage.api.katalyst.nodes import CNR
from tests.controllers.katalyst.nodes import prefixed
from tests.support.builders import node, pod
from tests.support.world import World

PLUGINS = {"NodeOvercommit": {}}


def annotated(**annotations):
    result = node("n1", cpu="4", memory="8Gi")
    result["metadata"]["annotations"] = prefixed(**annotations)
    return result


@pytest.mark.parametrize(
    ("annotations", "cores", "gibibytes"),
    [
        ({}, 4, 8),
        ({"cpu_overcommit_ratio": "2", "memory_overcommit_ratio": "1.5"}, 8, 12),
        ({"cpu_overcommit_ratio": "2", "realtime_cpu_overcommit_ratio": "1.25"}, 5, 8),
        ({"cpu_overcommit_ratio": "0.5", "memory_overcommit_ratio": "lots"}, 4, 8),
        ({"cpu_overcommit_ratio": "2", "original_allocatable_cpu": "2"}, 4, 8),
    ],
)
def test_what_a_node_offers(annotations, cores, gibibytes):
    profiles = [{"schedulerName": name, "plugins": PLUGINS} for name in ("moorage", "other")]
    world = World(annotated(**annotations), profiles=profiles)
    assert world.feasible(pod("p", cores, f"{gibibytes}Gi")) == {"n1"}
    assert not world.feasible(pod("p", f"{cores}001m"))
    assert not world.feasible(pod("p", memory=str(gibibytes * 2**30 + 1)))


@pytest.mark.parametrize(("plugins", "outcome"), [(PLUGINS, {"p": "n1"}), (None, {})])
def test_a_new_ratio_wakes_a_waiting_pod_only_if_the_plugin_is_named(plugins, outcome):
    world = World(annotated(), pod("p", "6"), plugins=plugins)
    assert "Insufficient cpu" in world.settle()["p"]
    world.apply(annotated(cpu_overcommit_ratio="2"))
    assert world.settle() == outcome


def test_no_cpu_is_added_while_pinned_ones_may_not_be_read():
    world = World(annotated(cpu_overcommit_ratio="2"), plugins=PLUGINS)
    world.engine.observe_access(CNR, Access.FORBIDDEN)
    assert not world.feasible(pod("p", "5"))
    world.engine.observe_access(CNR, Access.READABLE)
    assert world.feasible(pod("p", "5")) == {"n1"}


def test_pinned_cpus_are_not_multiplied():
    def pinning(cpus):
        annotations = prefixed(overcommit_cpu_manager="static", guaranteed_cpus=cpus)
        metadata = {"name": "n1", "annotations": annotations}
        return {"apiVersion": CNR.api_version, "kind": CNR.name, "metadata": metadata}

    world = World(pinning("3"), annotated(cpu_overcommit_ratio="2"), plugins=PLUGINS)
    assert world.feasible(pod("p", "5")) == {"n1"}
    assert not world.feasible(pod("p", "5001m"))
    world.apply(pinning("1"))
    assert world.feasible(pod("p", "7")) == {"n1"}
