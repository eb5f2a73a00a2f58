"""The set-ups in examples/devices, and the claims that moorage creates, on a real API server."""

from collections import Counter
from pathlib import Path

import pytest
import yaml

from moorage.api.devices import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE, TAINT_RULES
from moorage.api.job import JOB
from moorage.api.node import NODE
from moorage.api.pod import POD
from moorage.kube.paths import collection_path
from moorage.plugins.devices.ledger import Ledger
from moorage.sandbox.control_plane import Sandbox
from moorage.sandbox.kubelet import SimulatedKubelet
from moorage.simulate.kinds import RESOURCE_CLAIM_TEMPLATE
from tests.support.builders import GPU, HOST, node, pod, taint
from tests.support.devices import gate_flags, taint_rule
from tests.support.live import Live, running
from tests.support.proxy import FaultProxy
from tests.support.waiting import eventually

EXAMPLES = Path(__file__).parents[2] / "examples" / "devices"
RULE = TAINT_RULES[-1]
KINDS = {k.name: k for k in (NODE, JOB, DEVICE_CLASS, RESOURCE_SLICE, RESOURCE_CLAIM_TEMPLATE)}
QUICK = {"initialBackoff": "100ms", "maxBackoff": "400ms"}
CANNOT = "cannot allocate all claims"


@pytest.fixture(scope="module")
def sandbox(binaries):
    with Sandbox(controller_manager=True, api_server_flags=gate_flags()) as own:
        yield own


@pytest.fixture
def proxy(sandbox):
    with FaultProxy(sandbox, "system:kube-scheduler") as started:
        yield started


def as_in_1_34(manifests):
    """There, counters stand in the slice of their devices."""
    counters = {}
    for each in manifests:
        spec = each.get("spec", {})
        if "sharedCounters" in spec:
            counters[spec["pool"]["name"]] = spec["sharedCounters"]
            continue
        if each["kind"] == RESOURCE_SLICE.name and spec["pool"]["name"] in counters:
            spec["sharedCounters"] = counters[spec["pool"]["name"]]
            spec["pool"]["resourceSliceCount"] = 1
        yield each


class Gpus(Live):
    async def apply(self, example):
        for each in as_in_1_34(yaml.safe_load_all((EXAMPLES / f"{example}.yaml").read_text())):
            kind = KINDS[each["kind"]]
            await self.client.create(kind, each, self.namespace if kind.namespaced else "")

    async def claims(self):
        return await self.client.list(RESOURCE_CLAIM, self.namespace)

    async def given(self):
        allocations = filter(None, (each.status.allocation for each in await self.claims()))
        results = (result for each in allocations for result in each.devices.results)
        return sorted(
            f"{r.pool}/{r.device} {r.consumed_capacity.get('memory', '')}".strip() for r in results
        )

    async def settles_at(self, running, waiting):
        async def settled():
            states = Counter()
            for each in await self.client.list(POD, self.namespace):
                told = each.status.condition("PodScheduled")
                states["waiting" if told and CANNOT in told.message else each.status.phase] += 1
            assert states == Counter(Running=running, waiting=waiting)
            return True

        await eventually(settled)


@pytest.fixture
async def live(clean_cluster, client, namespace):
    gpus = Gpus(client, namespace)
    await gpus.apply("cluster")
    async with SimulatedKubelet(client, job_seconds=600) as kubelet:
        yield gpus
    assert not kubelet.rejections
    await client.request("DELETE", collection_path(JOB, namespace))
    for each in await client.list(POD, namespace):
        await client.patch(POD, each.metadata.name, {"metadata": {"finalizers": None}}, namespace)
        await gpus.remove(each.metadata.name)
    for kind in (DEVICE_CLASS, RESOURCE_SLICE, RULE):
        await client.request("DELETE", collection_path(kind))

    async def all_freed():
        return not await gpus.given()

    await eventually(all_freed)


def asking(name, count=1, on="h100"):
    return pod(name, more={GPU: str(count)}, nodeSelector={HOST: on} if on else {})


async def test_whole_cards_partitions_and_shares(live, proxy):
    async with running(proxy.kubeconfig):
        for example in ("whole", "mig", "shared"):
            await live.apply(example)
        await live.settles_at(running=8, waiting=3)
    given = await live.given()
    assert given[-5:] == ["h100/gpu-0", "h100/gpu-1", *["l4/gpu-0 8Gi"] * 3]
    assert len(set(given[:3])) == 3


async def test_a_class_serves_nvidia_com_gpu(live, proxy):
    await live.apply("extended")
    async with running(proxy.kubeconfig):
        await live.settles_at(running=3, waiting=1)
        assert await live.given() == ["a30/gpu-0", "h100/gpu-0", "h100/gpu-1"]
        claims = {each.metadata.controller.uid: each for each in await live.claims()}
        pods = [each for each in await live.client.list(POD, live.namespace) if each.spec.node_name]
        for each in pods:
            claim, status = claims[each.metadata.uid], each.status.extended_resource_claim_status
            [mapping] = status.request_mappings
            assert status.resource_claim_name == claim.metadata.name
            assert mapping.request_name == claim.spec.devices.requests[0].name
            assert claim.status.allocation.devices.results[0].pool == each.spec.node_name
            assert claim.is_reserved_for(each.metadata.uid)


async def test_a_taint_rule_keeps_a_card_back_until_it_goes(live, proxy):
    rule = taint_rule("repair", taint("repair"), "v1alpha3", pool="h100", device="gpu-0")
    await live.client.create(RULE, rule)
    await live.create(asking("p", 2))
    async with running(proxy.kubeconfig):
        await live.refusal("p", CANNOT)
        await live.client.delete(RULE, "repair")
        assert await live.node_of("p") == "h100"


@pytest.mark.parametrize(
    ("method", "path", "fault"),
    [
        ("POST", "/resourceclaims$", "drop_reply"),
        ("PATCH", "/resourceclaims/.*/status$", "drop_reply"),
        ("PATCH", "/resourceclaims/.*/status$", "refuse"),
        ("PATCH", "/pods/p/status$", "refuse"),
        ("POST", "/binding$", "refuse"),
    ],
)
async def test_a_failed_attempt_leaves_no_device_taken(live, proxy, method, path, fault):
    if fault == "refuse":
        failure = proxy.answer(method, path, 403, times=2)
    else:
        failure = proxy.drop_reply(method, path, times=2)
    await live.create(asking("p", 2))
    async with running(proxy.kubeconfig, **QUICK) as scheduler:
        await live.settles_at(running=1, waiting=0)
        await eventually(lambda: len(scheduler.engine.cluster.index(Ledger)) == 0)
    [claim] = [each for each in await live.claims() if each.status.allocation]
    status = (await live.pod("p")).status.extended_resource_claim_status
    assert (failure.hits, status.resource_claim_name) == (2, claim.metadata.name)


async def test_a_new_leader_clears_away_a_claim_that_the_pod_no_longer_needs(live, proxy):
    refusals = proxy.answer("POST", "/binding$", 403, times=None)
    await live.create(asking("p", 2, on=None))
    async with running(proxy.kubeconfig, initialBackoff="1m", maxBackoff="1m"):
        await live.refusal("p", "running Bind plugin")
    assert await live.given() == ["h100/gpu-0", "h100/gpu-1"]
    refusals.remove()
    await live.client.delete(NODE, "h100")
    await live.create(node("plugin", more={GPU: "2"}))
    async with running(proxy.kubeconfig, **QUICK):
        assert await live.node_of("p") == "plugin"
    assert await live.claims() == []
    assert (await live.pod("p")).status.extended_resource_claim_status is None


async def test_devices_stay_taken_until_the_watch_shows_the_new_claim(live, proxy):
    async with running(proxy.kubeconfig):
        await eventually(lambda: proxy.silence_watches("/resourceclaims"))
        await live.create(asking("p", 2))
        await eventually(live.claims)
        await live.create(asking("q"))
        await live.refusal("q", CANNOT)
        proxy.cut_watches("/resourceclaims")
        assert await live.node_of("p") == "h100"
        await live.remove("p")
        assert await live.node_of("q") == "h100"


async def test_a_dry_run_creates_no_claim(live, proxy):
    await live.create(asking("p"))
    async with running(proxy.kubeconfig, top={"dryRun": True}) as scheduler:
        reserved = scheduler.engine.state.tracker.assumed
        await eventually(lambda: reserved)
        [booking] = next(iter(reserved.values())).pre_bind_writes[0].bookings
        await eventually(lambda: not booking.is_open)
        assert reserved
    assert await live.claims() == []
