"""Nominations before pre-bind work, and the wait for binding conditions, on a real API server."""

import pytest

from moorage.api.devices import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE
from moorage.crds import crd_manifests
from moorage.kube.paths import collection_path
from moorage.sandbox.control_plane import Sandbox
from tests.scheduler.gangs.support import QUICK_RETRIES, LiveGangs
from tests.support.builders import member, node, pod, pod_group
from tests.support.controllers import Place, set_crds
from tests.support.devices import (
    claim,
    claimant,
    device_class,
    driver_report,
    resource_slice,
    slow_device,
    using,
)
from tests.support.gates import GatedProxy
from tests.support.live import running
from tests.support.waiting import eventually

GATES = {"DRADeviceBindingConditions": True, "NominatedNodeNameForExpectation": True}
PENDING = "BindingConditionsPending"


@pytest.fixture(scope="module")
def sandbox(binaries):
    with Sandbox(api_server_flags=["--feature-gates=DRADeviceBindingConditions=true"]) as own:
        yield own


@pytest.fixture
def proxy(sandbox):
    with GatedProxy(sandbox) as started:
        yield started


class Fabric(LiveGangs):
    """The test plays the driver."""

    async def add_nodes(self, *names):
        for name in names:
            await self.create(node(name))
            await self.client.create(RESOURCE_SLICE, resource_slice(name, [slow_device("gpu")]))

    async def add_claims(self, *names):
        for name in names:
            manifest = claim(name, namespace=self.namespace)
            await self.client.create(RESOURCE_CLAIM, manifest, self.namespace)

    async def claim(self, name):
        return await self.client.get(RESOURCE_CLAIM, name, self.namespace)

    async def home_of(self, name):
        """Wait until the claim is allocated, and has no report from the driver yet."""

        async def allocated():
            status = (await self.claim(name)).status
            return not status.devices and status.allocation and status.allocation.devices.results

        return (await eventually(allocated))[0].pool

    async def report(self, name, **statuses):
        patch = driver_report(await self.home_of(name), "gpu", **statuses)
        await self.client.patch(RESOURCE_CLAIM, name, patch, self.namespace, subresource="status")

    async def nominated(self, name):
        return (await self.pod(name)).status.nominated_node_name

    async def let_others_pass(self, name="plain"):
        """A later pod is bound, so whatever was ready before it has been bound too."""
        await self.create(pod(name))
        await self.node_of(name)


@pytest.fixture
async def live(clean_cluster, client, namespace):
    await client.create(DEVICE_CLASS, device_class())
    yield Fabric(client, namespace)
    for each in await client.list(RESOURCE_CLAIM, namespace):
        patch = {"metadata": {"finalizers": None}}
        await client.patch(RESOURCE_CLAIM, each.metadata.name, patch, namespace)
    await client.request("DELETE", collection_path(RESOURCE_CLAIM, namespace))
    for kind in (DEVICE_CLASS, RESOURCE_SLICE):
        await client.request("DELETE", collection_path(kind))


@pytest.fixture
async def waiting(live):
    await live.add_nodes("a")
    await live.add_claims("c")
    await live.create(claimant("p", "c"))


def leading(proxy, gates=GATES, timeout="10m", **settings):
    plugins = {"DynamicResources": {"args": {"bindingTimeout": timeout}}}
    settings = {"profiles": [{"plugins": plugins}], **QUICK_RETRIES, **settings}
    return running(proxy.kubeconfig, top={"featureGates": gates}, **settings)


async def test_a_pod_that_waits_for_its_device_holds_up_nobody(live, waiting, proxy):
    async with leading(proxy, maxBindingsInFlight=1):
        await live.event("p", PENDING)
        await live.report("c", Broken="False")
        await live.let_others_pass()
        assert (await live.bound(), await live.nominated("p")) == ({"plain": "a"}, "a")
        patch = driver_report("a", "gpu", Attached="True")
        await live.client.patch(RESOURCE_CLAIM, "c", patch, live.namespace, subresource="status")
        assert await live.node_of("p") == "a"
    assert [each.path.split("/")[-2] for each in proxy.seen("PATCH", "/status$")] == ["p", "c"]


async def test_without_the_gate_nobody_is_nominated(live, waiting, proxy):
    async with leading(proxy, {"DRADeviceBindingConditions": True}):
        await live.report("c", Attached="True")
        await live.node_of("p")
    assert not proxy.seen("PATCH", "/pods/")


async def test_a_nomination_that_fails_does_not_stop_the_binding(live, waiting, proxy):
    refusing = proxy.answer("PATCH", "/pods/p/status$", 403, times=None)
    async with leading(proxy):
        await live.report("c", Attached="True")
        assert await live.node_of("p") == "a"
    assert refusing.hits == 1


async def test_a_watch_that_lags_behind_the_write_is_waited_for(live, waiting, proxy):
    gate = proxy.hold("PATCH", "/resourceclaims/c/status$")
    async with leading(proxy):
        await gate.holding()
        await eventually(lambda: proxy.silence_watches("/resourceclaims"))
        gate.open()
        await live.report("c", Attached="True")
        await live.let_others_pass()
        assert (await live.pod("p")).status.condition("PodScheduled") is None
        proxy.cut_watches("/resourceclaims")
        assert await live.node_of("p") == "a"


async def test_after_the_timeout_the_claim_is_allocated_anew(live, waiting, proxy):
    async with leading(proxy, timeout="1s"):
        note = (await live.event("p", "FailedScheduling"))["note"]
        assert note == 'running PreBind plugin "DynamicResources": device binding timeout: claim=c'

        def allocations():
            writes = proxy.seen("PATCH", "/resourceclaims/c/status$")
            return [
                bool(each.json()["status"]["allocation"]) for each in writes if each.status == 200
            ]

        await eventually(lambda: allocations()[:3] == [True, False, True])
        assert not await live.bound()


async def test_a_claim_that_is_taken_away_ends_the_wait(live, waiting, proxy):
    async with leading(proxy, initialBackoff="1h", maxBackoff="1h"):
        await live.event("p", PENDING)
        patch = {"status": {"allocation": None, "reservedFor": None}}
        await live.client.patch(RESOURCE_CLAIM, "c", patch, live.namespace, subresource="status")
        await live.refusal("p", "got deallocated in the meantime")
        assert not await live.nominated("p")


async def test_a_new_leader_goes_on_waiting_on_the_same_node(live, waiting, proxy):
    async with leading(proxy):
        await live.event("p", PENDING)
    before = (await live.claim("c")).status
    await live.add_nodes("b", "c", "d")
    async with leading(proxy):
        await live.let_others_pass()
        assert "p" not in await live.bound()
        await live.report("c", Attached="True")
        assert await live.node_of("p") == "a"
    assert (await live.claim("c")).status.allocation == before.allocation


async def test_a_new_leader_frees_a_device_that_failed_meanwhile(live, waiting, proxy):
    async with leading(proxy):
        await live.event("p", PENDING)
    await live.report("c", Broken="True")
    await live.client.request("DELETE", collection_path(RESOURCE_SLICE))
    async with leading(proxy):
        await live.refusal("p", "cannot allocate all claims")
        assert not await live.nominated("p")
    assert (await live.claim("c")).status.allocation is None


async def test_no_member_of_a_gang_is_bound_until_all_are_ready(live, proxy):
    await set_crds(live.client, crd_manifests())
    await live.add_nodes("a", "b")
    await live.add_claims("x", "y")
    members = [member("job", name, resourceClaims=using(name)) for name in "xy"]
    await live.create(pod_group("job", 3), *members, member("job", "z"))
    async with leading(proxy):
        await live.report("x", Attached="True")
        await live.let_others_pass()
        assert all([await live.nominated(name) for name in "xyz"])
        await live.report("y", Broken="True")
        assert (
            "device binding failed: claim=y" in (await live.event("x", "FailedScheduling"))["note"]
        )
        await live.home_of("y")  # anew
        await live.let_others_pass("another")
        assert (await live.bound()).keys() == {"plain", "another"}
        await live.report("y", Attached="True")
        await live.count(live.bound, 5)
    await Place(live.client, live.namespace).clear()
