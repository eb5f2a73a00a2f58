from functools import partial

import pytest
from msgspec.structs import replace

from moorage.api.elastic_quota import ELASTIC_QUOTA, OLD_ELASTIC_QUOTA
from moorage.api.pod_group import OLD_POD_GROUP, POD_GROUP
from moorage.controllers import optional_kinds
from moorage.crds import CRD, crd_manifests, install_crds
from moorage.files.documents import read_documents
from moorage.kube.informer import Informer, Timing
from moorage.runtime.workqueue import WorkQueue
from tests.support.builders import GPU, pod
from tests.support.controllers import (
    as_old,
    bind,
    configuration,
    controllers_alone,
    grant,
    group,
    member,
    quota,
    running,
    set_crds,
)
from tests.support.waiting import eventually


async def test_crds_may_be_absent_and_forbidden_and_then_arrive(
    sandbox, client, place, monkeypatch
):
    async def none_left():
        return not await client.list(CRD)

    await client.request("DELETE", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions")
    await eventually(none_left)
    quick = Timing(unserved_poll=0.2, first_backoff=0.05, longest_backoff=0.2)
    monkeypatch.setattr(optional_kinds, "Informer", partial(Informer, timing=quick))
    user = place.namespace
    await bind(client, user, "system:kube-scheduler")
    await place.create(member("p", "g", OLD_POD_GROUP, nodeName="node"))
    async with running(controllers_alone(sandbox.kubeconfig_for(user), scope="own")):
        await place.expect_warnings(("PodGroupNotFound", "p"))
        assert "install the CRD podgroups.scheduling.sigs" in (await place.events())[0]["message"]
        await grant(client, user, [("scheduling.sigs.k8s.io", "podgroups", "list watch patch")])
        await install_crds(client, [*crd_manifests(), *map(as_old, crd_manifests())])
        await place.create(group("g", 1, OLD_POD_GROUP))
        await place.expect(OLD_POD_GROUP, "g", phase="Scheduled", scheduled=1)


@pytest.mark.usefixtures("own_crds")
async def test_a_group_through_its_life_with_one_write_for_each_change(proxy, place):
    expect = partial(place.expect, POD_GROUP, "g")
    await place.create(group("g", 2), *(member(name, "g", nodeName="node") for name in "ab"))
    await place.set_phase("Running", "a", "b")
    async with running(controllers_alone(proxy.kubeconfig)):
        await expect(phase="Running", running=2)
        await place.set_phase("Failed", "a")
        await expect(phase="Failed", running=1, failed=1)
        await place.create(member("c", "g"))
        await expect(phase="Scheduling", running=1, failed=1)
        await place.bind("c")
        await place.set_phase("Running", "c")
        await expect(phase="Running", running=2, failed=1)
    assert len(proxy.seen("PATCH", "/podgroups/g/status")) == 4
    async with running(controllers_alone(proxy.kubeconfig, workers=1)):
        await place.create(group("later", 1))
        await place.expect(POD_GROUP, "later", phase="Pending")
    assert len(proxy.seen("PATCH", "/podgroups/g/status")) == 4


@pytest.mark.usefixtures("own_crds")
async def test_changes_wait_to_be_merged_but_an_end_does_not(proxy, place, monkeypatch):
    def only_if_due(queue, key, delay):
        if not delay:
            queue.add(key)

    await place.create(group("g", 3))
    async with running(controllers_alone(proxy.kubeconfig)):
        await place.expect(POD_GROUP, "g", phase="Pending")
        monkeypatch.setattr(WorkQueue, "add_after", only_if_due)
        await place.create(*(member(name, "g", nodeName="node") for name in "abc"))
        await place.set_phase("Running", *"abc")
        await place.set_phase("Succeeded", *"abc")
        await place.expect(POD_GROUP, "g", phase="Finished", succeeded=3)
    assert (
        len(proxy.seen("PATCH", "/podgroups/g/status")) <= 3
    )  # one timer may have been set already


@pytest.mark.usefixtures("own_crds")
async def test_a_failed_write_is_retried_and_a_wrong_status_is_corrected(proxy, client, place):
    proxy.answer("PATCH", "/podgroups/g/status", 500, times=2)
    await place.create(group("g", 1))
    async with running(controllers_alone(proxy.kubeconfig)):
        await place.expect(POD_GROUP, "g", phase="Pending")
        wrong = {"status": {"phase": "Running", "running": 7}}
        await client.patch(POD_GROUP, "g", wrong, place.namespace, subresource="status")
        await place.expect(POD_GROUP, "g", phase="Pending")


@pytest.mark.usefixtures("own_crds")
async def test_a_status_subresource_may_come_and_go(sandbox, client, place):
    without, with_it = as_old(crd_manifests()[1]), as_old(crd_manifests()[1])
    with_it["spec"]["versions"][0]["subresources"] = {"status": {}}
    await place.create(group("g", 9, OLD_POD_GROUP))
    async with running(controllers_alone(sandbox.kubeconfig)):
        await place.expect(OLD_POD_GROUP, "g", phase="Pending")
        for count, definition in enumerate((with_it, without), 1):
            await set_crds(client, [definition])
            await place.create(member(f"p{count}", "g", OLD_POD_GROUP, nodeName="node"))
            await place.expect(OLD_POD_GROUP, "g", phase="Pending", scheduled=count)


@pytest.mark.usefixtures("own_crds")
async def test_a_quota_counts_older_pods_and_forgets_those_that_end(sandbox, place):
    await place.create(
        pod("a", "500m", more={GPU: 1}, nodeName="node", schedulerName="other"),
        pod("b", "1", nodeName="node"),
        pod("starting", "8", nodeName="node"),
    )
    await place.set_phase("Running", "a", "b")
    async with running(controllers_alone(sandbox.kubeconfig, run=["elasticquota"])):
        await place.create(quota("q", max={"cpu": 9, "memory": "1Gi"}))
        await place.expect(ELASTIC_QUOTA, "q", used={"cpu": "1500m", "memory": "0", GPU: "1"})
        await place.set_phase("Succeeded", "a")
        await place.expect(ELASTIC_QUOTA, "q", used={"cpu": "1", "memory": "0"})
    [event] = await place.events("Normal")
    assert (event["reason"], event["reportingComponent"]) == ("Synced", "ElasticQuotaController")
    assert event["series"]["count"] == 2


@pytest.mark.usefixtures("own_crds")
async def test_bad_objects_are_warned_of_once_and_harm_nothing(sandbox, client, place):
    await place.create(
        quota("first", min={"cpu": 2}, max={"cpu": 1}),
        quota("second", OLD_ELASTIC_QUOTA, max={"cpu": 5}),
        group("odd", 1, scheduleTimeoutSeconds=-1),
        *(member(name, "absent", cpu="1", nodeName="node") for name in "ab"),
    )
    warnings = [
        ("InvalidQuota", "first"),
        ("DuplicateQuota", "second"),
        ("InvalidPodGroup", "odd"),
        ("PodGroupNotFound", "a"),
    ]
    async with running(controllers_alone(sandbox.kubeconfig)):
        await place.expect_warnings(*warnings)
        await place.remove("a")
        await place.set_phase("Running", "b")
        await client.patch(POD_GROUP, "odd", {"spec": {"minMember": 2}}, place.namespace)
        await place.expect(ELASTIC_QUOTA, "first", used={"cpu": "1"})
        await place.expect(OLD_ELASTIC_QUOTA, "second", used={"cpu": "1"})
        await place.create(group("absent", 1))
        await place.expect(POD_GROUP, "absent", phase="Running", running=1)
    assert await place.warnings() == sorted(warnings)


@pytest.mark.usefixtures("own_crds")
async def test_bare_run_is_a_safe_guest(proxy, place):
    await place.create(
        quota("q", min={"cpu": 2}, max={"cpu": 1}),
        group("theirs", 1, scheduleTimeoutSeconds=-1),
        group("empty", 1),
        group("ours", 1),
        member("their-pod", "theirs", schedulerName="other"),
        member("their-stray", "absent", schedulerName="other"),
    )
    settings = configuration(client={"kubeconfig": str(proxy.kubeconfig)})
    async with running(settings) as manager:
        done = "controller_runtime_reconcile_total"
        labels = {"controller": "elasticquota-warnings", "result": "success"}
        await eventually(lambda: manager.registry.get_sample_value(done, labels))
        await eventually(lambda: not manager.events.pending)
        assert await place.warnings() == []
        await place.create(member("our-pod", "ours", nodeName="node"))
        await place.expect(POD_GROUP, "ours", phase="Scheduling")
        await place.create(member("our-stray", "gone", nodeName="node"))
        await place.expect_warnings(("InvalidQuota", "q"), ("PodGroupNotFound", "our-stray"))
        await place.remove("our-pod")
        await place.expect(POD_GROUP, "ours", phase="Pending")
    assert proxy.seen("PATCH", "/apis/scheduling") == proxy.seen("PATCH", "/podgroups/ours/")


@pytest.mark.usefixtures("own_crds")
async def test_a_label_selector_chooses_groups_and_quotas_but_not_pods(sandbox, place):
    ours = {"team": "a"}
    await place.create(
        group("a", 1),
        group("b", 1, labels=ours),
        quota("a", max={"pods": 1}),
        quota("b", labels=ours, max={"cpu": 1}),
        member("p", "b"),
    )
    async with running(controllers_alone(sandbox.kubeconfig, labelSelector="team=a", workers=1)):
        await place.expect(POD_GROUP, "b", phase="Scheduling")
        await place.expect(ELASTIC_QUOTA, "b", used={"cpu": "0"})
        await place.expect_warnings(("DuplicateQuota", "b"))
    assert await place.status(POD_GROUP, "a") is None
    assert await place.status(ELASTIC_QUOTA, "a") is None


@pytest.mark.usefixtures("own_crds")
async def test_the_recovery_gate_keeps_a_group_failed(sandbox, client, place):
    await place.create(group("g", 1), member("p", "g", nodeName="node"))
    await place.set_phase("Running", "p")
    failed = {"status": {"phase": "Failed"}}
    await client.patch(POD_GROUP, "g", failed, place.namespace, subresource="status")
    gates = {"PodGroupRecovery": False}
    async with running(replace(controllers_alone(sandbox.kubeconfig), feature_gates=gates)):
        await place.expect(POD_GROUP, "g", phase="Failed", running=1)


@pytest.mark.usefixtures("upstream_crds")
@pytest.mark.parametrize(
    ("era", "kind", "quota_kind"),
    [("head", POD_GROUP, ELASTIC_QUOTA), ("v0.22.6", OLD_POD_GROUP, OLD_ELASTIC_QUOTA)],
)
async def test_upstreams_crds_and_samples(era, kind, quota_kind, upstream, sandbox, place):
    folder = upstream / "scheduler-plugins" / "examples"
    files = [folder / f"{era}-{name}.yaml" for name in ("podgroup-replicaset", "elasticquota")]
    sample, replica_set, sample_quota = (each.value for each in read_documents(files, pytest.fail))
    template = replica_set["spec"]["template"]
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "nginx", "uid": "1"}

    def replica(name):
        metadata = template["metadata"] | {"name": name, "ownerReferences": [owner]}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}

    old = kind is OLD_POD_GROUP
    expect = partial(place.expect, kind, "nginx", occupiedBy=f"{place.namespace}/nginx")
    scheduled = {"scheduled": 3} if old else {}
    await place.create(sample, sample_quota)
    async with running(controllers_alone(sandbox.kubeconfig)):
        await place.expect(kind, "nginx", phase="Pending")
        await place.create(*map(replica, "abc"))
        await expect(phase="PreScheduling" if old else "Scheduling")
        await place.bind(*"abc")
        await expect(phase="Scheduled" if old else "Scheduling", **scheduled)
        await place.set_phase("Running", *"abc")
        await expect(phase="Running", running=3, **scheduled)
        await place.expect(quota_kind, "test", used={"cpu": "9", "memory": "1500Mi", GPU: "0"})
        await place.set_phase("Succeeded", *"abc")
        await expect(phase="Finished", succeeded=3, **scheduled)
        await place.expect(quota_kind, "test", used={"cpu": "0", "memory": "0", GPU: "0"})
    assert ("scheduleStartTime" in await place.status(kind, "nginx")) == old
    assert await place.warnings() == []
