"""Kubernetes' own gangs on a real API server, which a proxy makes look newer."""

import json
import re
import uuid
from contextlib import ExitStack, suppress

import pytest

from moorage.api.devices import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE
from moorage.api.pod import POD
from moorage.config.model import SchedulerSettings
from moorage.crds import CRD
from moorage.kube.errors import NotFound
from moorage.plugins.devices.writes import ReleaseClaim
from moorage.scheduler.devices import release_claim
from moorage.simulate.run import simulate_files
from moorage.snapshot.save import save
from moorage.snapshot.take import take_snapshot
from tests.doctor.support import diagnose
from tests.scheduler.gangs.support import QUICK_RETRIES, LiveGangs
from tests.support.builders import node, pod
from tests.support.cluster import connect
from tests.support.controllers import configuration
from tests.support.devices import (
    allocated,
    claim,
    device_class,
    gpus,
    request,
    resource_slice,
    using,
)
from tests.support.live import Live, running
from tests.support.managers import idle
from tests.support.native import VERSIONS, composite, native_gang, native_member, nested
from tests.support.native_live import (
    COMPOSITE_STAND_IN,
    STAND_IN,
    NativeProxy,
    as_stored,
    grant_with_stand_in,
    serve_groups,
    stand_in_kind,
)
from tests.support.waiting import eventually
from tests.support.world import World

STATUS = "/podgroups/g/status$"


class NativeCluster(LiveGangs):
    async def create(self, *manifests):
        for manifest in manifests:
            if manifest["kind"] == "Node":
                await Live.create(self, manifest)
                continue
            kinds = {"Pod": POD, "CompositePodGroup": COMPOSITE_STAND_IN}
            kind = kinds.get(manifest["kind"], self.kind)
            metadata = manifest["metadata"] | {"namespace": self.namespace}
            body = as_stored(manifest) | {"metadata": metadata}
            await self.client.create(kind, body, self.namespace)

    def scheduler(self):
        return running(
            self.proxy.kubeconfig, top={"emulatedVersion": self.version}, **QUICK_RETRIES
        )

    async def condition(self, status, containing="", *, of=None):
        async def found():
            group = await self.client.get(*(of or (self.kind, "g")), self.namespace)
            assert group.scheduled is not None
            assert (group.scheduled.status, containing in group.scheduled.message) == (status, True)
            assert group.scheduled.observed_generation == group.metadata.generation
            return group.scheduled

        return await eventually(found)


@pytest.fixture
async def newer(sandbox, clean_cluster, client, namespace):
    """Gives a cluster of some version, where moorage has just the rights that it asks for."""

    async def make(version="1.37", *, serves=True, without=lambda _: False):
        live, user = NativeCluster(client, namespace), f"scheduler-{uuid.uuid4().hex}"
        live.version, live.kind = version, stand_in_kind(version)
        if serves:
            await serve_groups(client, live.kind)
        await grant_with_stand_in(client, user, configuration(emulatedVersion=version), without)
        live.proxy = proxies.enter_context(NativeProxy(sandbox, version, user=user))
        return live

    async def is_gone():
        return not await client.list(CRD, label_selector="source=native")

    with ExitStack() as proxies:
        yield make
    for plural in ("podgroups", "workloads", "compositepodgroups"):
        with suppress(NotFound):
            await client.delete(CRD, f"{plural}.{STAND_IN}")
    await eventually(is_gone)


@pytest.mark.parametrize(
    ("version", "condition"),
    [("1.35", None), ("1.36", "PodGroupScheduled"), ("1.37", "PodGroupInitiallyScheduled")],
)
async def test_a_gang_starts_whole_and_its_condition_follows(newer, version, condition):
    live = await newer(version)
    await live.create(node("a", "2"), *native_gang("g", 2, "2", version=version))
    async with live.scheduler() as scheduler:
        await live.refusal("g-0", "there is room for 1")
        if condition:
            refused = await live.condition("False", "there is room for 1")
            assert (refused.type, refused.reason) == (condition, "Unschedulable")
        assert not live.proxy.seen("POST", "/binding")
        await live.create(node("b", "2"))
        await live.count(live.bound, 2)
        if condition:
            assert (await live.condition("True")).reason == "Scheduled"
        await idle(scheduler.manager)
    watches = live.proxy.seen("WATCH", "^/apis/scheduling.k8s.io/")
    assert {each.path.split("/")[3] for each in watches} == {VERSIONS[version]}
    stored = [each for each in live.proxy.seen("PATCH", STATUS) if each.status != 409]
    types = [each.headers["Content-Type"] for each in stored]
    assert types == ["application/strategic-merge-patch+json"] * (2 if condition else 0)


async def test_a_composite_group_starts_whole_and_its_condition_follows(newer):
    live, root = await newer(), (COMPOSITE_STAND_IN, "root")
    await serve_groups(live.client, COMPOSITE_STAND_IN)
    await live.create(node("a", "4"), *native_gang("g", 2, group=nested("root")))
    async with live.scheduler():
        await live.condition("False", "there is no CompositePodGroup")
        await live.create(composite("root", 2))
        refused = await live.condition("False", "has 1 of the 2 whole subgroups", of=root)
        assert refused.type == "CompositePodGroupInitiallyScheduled"
        assert not live.proxy.seen("POST", "/binding")
        await live.create(*native_gang("h", 2, group=nested("root")))
        await live.count(live.bound, 4)
        for group in (root, (live.kind, "g"), (live.kind, "h")):
            await live.condition("True", of=group)


async def test_a_late_refusal_cannot_undo_true(newer):
    live = await newer()
    await live.create(*native_gang("g", 2))
    release = live.proxy.hold("PATCH", STATUS)
    async with live.scheduler() as scheduler:
        await eventually(lambda: live.proxy.seen("PATCH", STATUS))
        true = {"type": "PodGroupInitiallyScheduled", "status": "True", "observedGeneration": 1}
        patch = {"status": {"conditions": [true]}}
        await live.client.patch(live.kind, "g", patch, live.namespace, subresource="status")
        release()
        await live.create(node("small", "1"))
        await live.refusal("g-0", "there is room for 1")
        await idle(scheduler.manager)
    assert {each.status for each in live.proxy.seen("PATCH", STATUS)} == {409}
    await live.condition("True")


async def test_a_new_leader_reports_a_group_that_was_bound_before(newer):
    live = await newer()
    theirs = native_gang("theirs", 1, nodeName="a", schedulerName="other")
    await live.create(node("a"), *theirs, *native_gang("g", 2, nodeName="a"))
    async with live.scheduler() as scheduler:
        await live.condition("True")
        await idle(scheduler.manager)
    assert not live.proxy.seen("PATCH", "/podgroups/theirs")


async def test_members_of_two_schedulers_are_an_error(newer):
    live = await newer()
    await live.create(node("a"), *native_gang("g", 2), native_member("g", "x", schedulerName="x"))
    async with live.scheduler():
        told = await live.condition("False", "should have the same .spec.schedulerName")
        assert told.reason == (await live.refusal("g-0")).reason == "SchedulerError"
        await live.remove("x")
        await live.condition("True")


async def test_a_lone_pod_evicts_all_of_a_group_that_asks_for_it(newer):
    live = await newer()
    gang = native_gang("g", 2, "2", min_count=1, group={"mode": "all"})
    await live.create(node("a", "2"), node("b", "2"), *gang)
    async with live.scheduler():
        await live.count(live.bound, 2)
        await live.create(pod("urgent", "2", **await live.urgent()))
        assert await live.count(live.leaving, 2) == {"g-0", "g-1"}


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"serves": False}, "does not serve scheduling.k8s.io/v1beta1"),
        ({"without": lambda p: p.plural == "podgroups"}, "right to list and watch podgroups.sched"),
    ],
    ids=["absent", "forbidden"],
)
async def test_without_the_groups_only_their_pods_wait(newer, options, told):
    live = await newer(**options)
    await live.create(node("a"), native_member("g", "member"), pod("lone"))
    async with live.scheduler():
        await live.node_of("lone")
        await live.refusal("member", told)


async def test_a_gang_runs_without_the_right_to_its_status(newer):
    live = await newer(without=lambda p: p.target == "podgroups.scheduling.k8s.io/status")
    await live.create(node("a"), *native_gang("g", 2))
    async with live.scheduler() as scheduler:
        await live.count(live.bound, 2)
        await eventually(lambda: live.proxy.seen("PUT", STATUS))
        await idle(scheduler.manager)
    assert {each.status for each in live.proxy.seen(None, STATUS)} == {403}


async def test_a_groups_claim_is_reserved_for_the_group(newer):
    live, driver = await newer(), "links.example.com"  # classes and slices outlast a test
    client, namespace = live.client, live.namespace
    await client.create(DEVICE_CLASS, device_class("links", driver))
    await client.create(RESOURCE_SLICE, resource_slice("a", gpus(2), driver=driver))
    await client.create(
        RESOURCE_CLAIM, claim("c", request(of="links"), namespace=namespace), namespace
    )
    shared = {"resourceClaims": using("c")}
    await live.create(
        node("a"), node("b"), *native_gang("g", 3, min_count=2, group=shared, **shared)
    )
    async with live.scheduler():
        assert set((await live.count(live.bound, 3)).values()) == {"a"}
    status = json.loads(await client.get_raw(RESOURCE_CLAIM, "c", namespace))["status"]
    uid = (await client.get(live.kind, "g", namespace)).metadata.uid
    group = {"apiGroup": "scheduling.k8s.io", "resource": "podgroups", "name": "g", "uid": uid}
    assert status["reservedFor"] == [group]
    assert len(status["allocation"]["devices"]["results"]) == 1


@pytest.mark.parametrize("is_needed", [True, False])
async def test_a_claim_that_is_needed_again_is_not_deallocated(client, namespace, is_needed):
    await client.create(RESOURCE_CLAIM, claim("c", namespace=namespace), namespace)
    patch = {"status": allocated({}, "elsewhere", "gpu-0")["status"]}
    await client.patch(RESOURCE_CLAIM, "c", patch, namespace, subresource="status")
    work = ReleaseClaim(await client.get(RESOURCE_CLAIM, "c", namespace), True, lambda: is_needed)
    await release_claim(work, client, World().info(pod("p")))
    assert bool((await client.get(RESOURCE_CLAIM, "c", namespace)).status.allocation) == is_needed


@pytest.mark.parametrize("lacks", ["", "podgroups.scheduling.k8s.io/status"])
async def test_doctor_knows_the_rights(newer, tmp_path, lacks):
    live, file = await newer(without=lambda p: p.target == lacks), tmp_path / "moorage.yaml"
    file.write_text('{apiVersion: moorage/v1, kind: Configuration, emulatedVersion: "1.37"}')
    report = await diagnose(live.proxy.kubeconfig, f"--config={file}")
    is_named = re.search(r"\bpodgroups.scheduling.k8s.io", json.dumps(report.document))
    assert bool(is_named) == bool(lacks)


async def test_a_snapshot_keeps_the_gang_and_its_successes_but_no_message(newer, sandbox, tmp_path):
    live, file = await newer("1.36"), tmp_path / "cluster.json"
    group, done, last = native_gang("g", 2, version="1.36", group={"mode": "all"})
    await live.create(node("a"), group, done | {"spec": done["spec"] | {"nodeName": "a"}}, last)
    said = {"type": "PodGroupScheduled", "status": "True", "message": "hunter2"}
    for kind, name, status in (
        (live.kind, "g", {"conditions": [said]}),
        (POD, "g-0", {"phase": "Succeeded"}),
    ):
        await live.client.patch(
            kind, name, {"status": status}, live.namespace, subresource="status"
        )
    with NativeProxy(sandbox, "1.36") as proxy:
        proxy.reply("GET", "^/version", {"gitVersion": "v1.36.3"})
        async with connect(proxy.kubeconfig) as client:
            save(await take_snapshot(client, SchedulerSettings()), file)
    assert "hunter2" not in file.read_text()
    for version in (None, "1.37"):
        [run] = simulate_files([file], [], None, 0, version=version).runs
        assert run.outcome.placements == {f"{live.namespace}/g-1": "a"}
