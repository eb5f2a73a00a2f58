"""What Volcano's later releases ask of a scheduler, under roles like their charts'."""

import pytest

from moorage.api.devices import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE
from moorage.api.pod_group import VOLCANO_GROUP
from moorage.api.priority_class import PRIORITY_CLASS
from moorage.api.volcano import QUEUE, QUEUE_GATE
from moorage.plugins.volcano.framework import arrivals
from moorage.scheduler.deferred import Deferred
from tests.support.builders import node
from tests.support.devices import allocated, claim, device_class, gpus, resource_slice, using
from tests.support.live import running
from tests.support.managers import total
from tests.support.volcano import group, helm, job, priority_class, queue, task
from tests.support.volcano_live import live_jobs
from tests.support.waiting import eventually


@pytest.fixture
async def live(sandbox, monkeypatch):
    monkeypatch.setattr(Deferred, "pause", 0.02)
    async with live_jobs(sandbox) as started:
        yield started


async def scheduling(live, release):
    return running(await live.kubeconfig_of(release), profiles=[], volcano={"conf": helm()})


async def cpu_allocated(live, name, cpu):
    async def reached():
        queues = {each.key: each.status.allocated or {} for each in await live.client.list(QUEUE)}
        return queues.get(name, {}).get("cpu") == cpu

    await eventually(reached, message=f"{cpu} cpu allocated in {name}")


@pytest.mark.parametrize("release", ["1.11", "1.15"])
async def test_pods_are_told_why_they_wait_and_victims_go(live, release):
    await live.add(PRIORITY_CLASS, priority_class(live.namespace, 10))
    await live.create(node("a", "1"), *job("low", 1, pods={"nodeName": "a"}))
    await live.set_phase("low-t-0", "Running")
    async with await scheduling(live, release) as scheduler:
        await cpu_allocated(live, "default", "1")
        await live.create(*job("huge", 1, cpu="9"))
        assert (await live.refusal("huge-t-0")).reason == "Unschedulable"
        refused = total(scheduler.manager, "rest_client_requests_total", code="403", method="PATCH")
        await live.create(*job("high", 1, priorityClassName=live.namespace))
        await live.events("low-t-0", "Evict")
        victim, preemptor = await live.pod("low-t-0"), await live.pod("high-t-0")
        assert {each.type for each in victim.status.conditions} >= {"Ready", "DisruptionTarget"}
        assert (victim.status.phase, preemptor.status.nominated_node_name) == ("Running", "a")
        await live.remove("low-t-0")
        assert await live.node_of("high-t-0") == "a"
        await cpu_allocated(live, "default", "0")
        again = total(scheduler.manager, "rest_client_requests_total", code="403", method="PATCH")
        assert (refused, again) == (1, 1)


async def test_claims_are_allocated_shared_and_released_by_update(live):
    await live.add(DEVICE_CLASS, device_class())
    await live.add(RESOURCE_SLICE, resource_slice("a", gpus(1)))
    for name in ("shared", "stale"):
        await live.add(RESOURCE_CLAIM, claim(name))
    await live.create(node("a"), *job("j", 2, pods={"resourceClaims": using("shared")}))
    await live.create(*job("stuck", 1, pods={"resourceClaims": using("stale")}))
    users = [(await live.pod("stuck-t-0")).metadata.uid, "other"]
    status = {"status": allocated(claim("stale"), "gone", "gpu-0", users=users)["status"]}
    await live.client.patch(RESOURCE_CLAIM, "stale", status, live.namespace, subresource="status")

    async def holders(name):
        found = await live.client.get(RESOURCE_CLAIM, name, live.namespace)
        return found.status.reserved_for

    async def only_the_other():
        return [each.uid for each in await holders("stale")] == ["other"]

    async with await scheduling(live, "1.15"):
        assert [await live.node_of(f"j-t-{n}") for n in range(2)] == ["a", "a"]
        await eventually(only_the_other)
    assert sorted(each.name for each in await holders("shared")) == ["j-t-0", "j-t-1"]


async def test_the_queue_gate_is_lifted_as_far_as_the_capability_goes(live):
    marks = {"annotations": {QUEUE_GATE: "true"}, "schedulingGates": [{"name": QUEUE_GATE}]}
    await live.create(node("a"), queue("team", capability={"cpu": "1"}))
    await live.create(*job("j", 2, 1, queue="team", pods=marks))
    async with await scheduling(live, "1.15"):
        assert await live.node_of("j-t-0") == "a"
        await live.status("j", phase="Running")
        assert (await live.pod("j-t-1")).spec.scheduling_gates
        await live.remove("j-t-0")
        assert await live.node_of("j-t-1") == "a"


async def test_root_is_created_once_a_queue_names_it_and_sums_up_all_queues(live):
    await live.create(node("a"), queue("team"), *job("j", 2, queue="team", pods={"nodeName": "a"}))
    for n in range(2):
        await live.set_phase(f"j-t-{n}", "Running")
    async with await scheduling(live, "1.15"):
        await cpu_allocated(live, "default", "0")
        assert {each.key for each in await live.client.list(QUEUE)} == {"default", "team"}
        await live.client.patch(QUEUE, "default", {"spec": {"parent": "root"}})
        await cpu_allocated(live, "root", "2")
    assert not (await live.client.get(QUEUE, "root")).spec.reclaimable


async def test_a_healthy_job_is_never_unschedulable_and_its_master_runs(live, monkeypatch):
    """As Volcano's Job controller does it: pods after admission, in any order."""
    await live.add(PRIORITY_CLASS, priority_class(live.namespace, 100))
    await live.create(node("a", "3"))
    async with await scheduling(live, "1.15") as scheduler:
        seen = []
        scheduler.manager.informers.of(VOLCANO_GROUP).subscribe(lambda old, new: seen.append(new))
        await live.create(group("j", 2, minTaskMember={"master": 1, "worker": 6}))
        await live.status("j", phase="Inqueue")
        monkeypatch.setattr(arrivals, "_LONGEST_WAIT", 60)  # so that a slow machine changes nothing
        await live.create(*(task(f"j-worker-{n}", "j", role="worker") for n in range(6)))
        await live.create(task("j-master-0", "j", role="master", priorityClassName=live.namespace))
        assert await live.node_of("j-master-0") == "a"
        await live.status("j", phase="Running", Scheduled="True")
        await eventually(lambda: seen[-1].status.conditions)
    assert {each.type for version in seen for each in version.status.conditions} == {"Scheduled"}
