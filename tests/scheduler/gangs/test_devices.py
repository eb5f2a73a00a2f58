"""A gang whose members claim devices."""

from moorage.api.devices import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE
from tests.scheduler.gangs.support import QUICK_RETRIES
from tests.support.builders import member, node, pod_group
from tests.support.devices import claim, device_class, gpus, request, resource_slice, using
from tests.support.live import running
from tests.support.waiting import eventually


async def test_nobody_binds_until_every_member_has_its_device(live, proxy):
    client, namespace = live.client, live.namespace
    await client.create(DEVICE_CLASS, device_class())
    await client.create(RESOURCE_SLICE, resource_slice("a", gpus(1)))
    await live.create(node("a"), node("b"), pod_group("job", 2))
    for name in "xy":
        await client.create(RESOURCE_CLAIM, claim(name, namespace=namespace), namespace)
        await live.create(member("job", name, resourceClaims=using(name)))
    refusing = proxy.answer(None, "/resourceclaims/y/status", 403, times=None)
    async with running(proxy.kubeconfig, **QUICK_RETRIES):
        await live.refusal("y", "there is room for 1")
        assert not proxy.seen(None, "/resourceclaims/.")
        await client.create(RESOURCE_SLICE, resource_slice("b", gpus(1)))
        await eventually(lambda: refusing.hits >= 3)
        assert not proxy.seen("POST", "/binding")
        refusing.remove()
        assert set((await live.count(live.bound, 2)).values()) == {"a", "b"}


async def test_members_that_share_a_claim_allocate_it_once(live, proxy):
    client, namespace = live.client, live.namespace
    driver = "fabric.example.com"  # classes and slices outlast a test
    await client.create(DEVICE_CLASS, device_class("fabric", driver))
    await client.create(RESOURCE_SLICE, resource_slice("a", gpus(3), driver=driver))
    common = claim("common", request(of="fabric"), namespace=namespace)
    await client.create(RESOURCE_CLAIM, common, namespace)
    members = [member("job", name, resourceClaims=using("common")) for name in "xyz"]
    await live.create(node("a"), node("b"), pod_group("job", 3), *members)
    async with running(proxy.kubeconfig):
        assert set((await live.count(live.bound, 3)).values()) == {"a"}
    status = (await client.get(RESOURCE_CLAIM, "common", namespace)).status
    assert len(status.allocation.devices.results) == 1
    assert {each.name for each in status.reserved_for} == set("xyz")
