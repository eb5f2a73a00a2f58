"""A shadow beside an incumbent that gives out devices."""

from tests.shadow.world import ShadowWorld
from tests.support.builders import GPU, node, pod
from tests.support.devices import device_class, gpus, leftover, resource_slice


def test_the_incumbents_claim_for_an_extended_resource_is_the_pods_own():
    world = ShadowWorld(device_class(extendedResourceName=GPU), node("n"), node("m"))
    world.apply(resource_slice("n", gpus(1)), pod("p", more={GPU: "1"}), leftover("p", "gpu-0"))
    world.place("p", "n")
    world.wait()
    assert [each.outcome for each in world.records] == ["agree"]
