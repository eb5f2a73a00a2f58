"""A gang is not left half-bound."""

import signal

import pytest

from moorage.api.job import JOB
from moorage.api.node import NODE
from moorage.api.pod import POD
from moorage.api.storage import (
    BIND_COMPLETED,
    CLAIM,
    PERSISTENT_VOLUME,
    SELECTED_NODE,
    STORAGE_CLASS,
)
from tests.scheduler.gangs.support import QUICK_RETRIES, coscheduling
from tests.support.builders import GROUP, HOST, gang, member, node, owned, pod, pod_group
from tests.support.live import running
from tests.support.schedulers import exit_status
from tests.support.storage import claim, mounts, reference, storage_class, volume
from tests.support.waiting import eventually


async def test_a_refused_members_room_is_held_until_it_binds(live, proxy):
    refusing = proxy.answer("POST", "/job-1/binding", 403, times=None)
    await live.create(node("a"), *gang("job", 2, "2"))
    async with running(proxy.kubeconfig, **QUICK_RETRIES):
        await live.refusal("job-1", "DefaultBinder")
        await live.create(pod("rival", "2"))
        await live.refusal("rival", "Insufficient cpu")
        refusing.remove()
        assert set(await live.count(live.bound, 2)) == {"job-0", "job-1"}


@pytest.mark.parametrize("release", [False, True])
async def test_a_binding_refused_for_good_ends_in_an_event(live, proxy, release):
    proxy.answer("POST", "/job-2/binding", 403, times=None)
    await live.create(node("a"), *gang("job", 3, "1", group={"scheduleTimeoutSeconds": 1}))
    async with running(proxy.kubeconfig, **coscheduling(releaseHalfBoundGangs=release)):
        event = await live.event("job", "GangHalfBound")
        assert (event["type"], event["regarding"]["kind"]) == ("Warning", "PodGroup")
        assert event["note"].startswith("only 2 of the 3 members")
        if release:
            await live.event("job-1", "GangReleased")
    assert await live.leaving() == ({"job-0", "job-1"} if release else set())


IGNORING = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


@pytest.mark.parametrize(
    ("spec", "is_readable", "is_released"),
    [
        ({"backoffLimit": 2}, True, True),
        ({"backoffLimit": 1}, True, False),
        ({"backoffLimit": 0, "podFailurePolicy": IGNORING}, True, True),
        ({"backoffLimit": 2}, False, False),
    ],
)
async def test_a_gang_is_released_only_if_its_job_would_outlast_that(
    live, proxy, spec, is_readable, is_released
):
    template = {"spec": {"restartPolicy": "Never", "containers": [{"name": "c", "image": "c"}]}}
    job = {"metadata": {"name": "owner"}, "spec": {"template": template, **spec}}
    await live.client.create(JOB, job, live.namespace)
    proxy.answer("POST", "/job-2/binding", 403, times=None)
    if not is_readable:
        proxy.answer("GET", "/jobs/owner", 403, times=None)
    group, *members = gang("job", 3, "1", group={"scheduleTimeoutSeconds": 1})
    await live.create(node("a"), group, *map(owned, members))
    async with running(proxy.kubeconfig) as scheduler:
        await eventually(lambda: proxy.seen("GET", "/jobs/owner"))
        await eventually(lambda: not scheduler.engine.state.deleting)
    assert await live.leaving() == ({"job-0", "job-1"} if is_released else set())


async def test_after_the_leader_is_killed_the_rest_goes_before_a_rival(
    sandbox, live, proxy, schedulers
):
    gate = proxy.hold("POST", "/binding", after=1)
    await live.create(node("a", "6"), *gang("job", 3, "2"))
    leader = schedulers.moorage_run(proxy.kubeconfig)
    await gate.holding(2)
    await live.count(live.bound, 1)
    leader.kill()
    await live.create(pod("a-rival", "2"))  # so it is listed first
    async with running(sandbox.kubeconfig):
        await live.refusal("a-rival", "Insufficient cpu")
        assert set(await live.count(live.bound, 3)) == {"job-0", "job-1", "job-2"}


async def test_sigterm_lets_a_gang_finish_binding(live, proxy, schedulers):
    gate = proxy.hold("POST", "/binding", after=1)
    await live.create(node("a", "6"), *gang("job", 6, "1"))
    leader = schedulers.moorage_run(proxy.kubeconfig, scheduler={"maxBindingsInFlight": 1})
    await gate.holding()
    leader.send_signal(signal.SIGTERM)
    await eventually(lambda: "Stopping" in leader.output())
    gate.open()
    assert await exit_status(leader) == 0
    assert len(await live.bound()) == 6


async def test_a_pod_does_not_wait_for_all_of_a_large_gangs_bindings(live, proxy):
    gate = proxy.hold("POST", "/binding")
    await live.create(node("a", "20"), *gang("job", 12, "1"))
    async with running(proxy.kubeconfig, maxBindingsInFlight=2) as scheduler:
        await gate.holding()
        await live.create(pod("web"))
        uid = (await live.pod("web")).metadata.uid
        await eventually(lambda: scheduler.engine.view.assumed(uid))
        gate.open()
        await live.count(live.bound, 13)
    sent = [request.path.split("/")[-2] for request in proxy.seen("POST", "/binding")]
    assert sent.index("web") < 6


@pytest.fixture
async def stored_gang(live):
    """One member has a volume to provision, one has none, and one is surplus."""
    name = live.namespace
    await live.client.create(STORAGE_CLASS, storage_class(name))
    await live.client.create(CLAIM, claim("data", name, metadata={"namespace": name}), name)
    await live.create(node("a"), node("b"), pod_group("job", 2))
    await live.create(
        member("job", "driver", volumes=mounts("data"), nodeSelector={HOST: "a"}),
        *(member("job", each, nodeSelector={HOST: "b"}) for each in ("plain", "spare")),
    )


async def asked_for(live):
    async def annotated():
        found = await live.client.get(CLAIM, "data", live.namespace)
        return SELECTED_NODE in found.metadata.annotations and found

    return await eventually(annotated)


async def provision(live):
    name, uid = live.namespace, (await asked_for(live)).metadata.uid
    manifest = volume(name, name, claimRef=reference("data", name, uid=uid))
    await live.client.create(PERSISTENT_VOLUME, manifest)
    bound = {"metadata": {"annotations": {BIND_COMPLETED: "yes"}}, "spec": {"volumeName": name}}
    await live.client.patch(CLAIM, "data", bound, name)


@pytest.mark.usefixtures("stored_gang")
async def test_nobody_binds_until_every_volume_is_ready(live, proxy):
    refusing = proxy.answer("PATCH", "/persistentvolumeclaims/data", 403, times=None)
    async with running(proxy.kubeconfig, **QUICK_RETRIES):
        await live.refusal("driver", "preparing its gang's member")
        await eventually(lambda: refusing.hits >= 3)
        refusing.remove()
        await asked_for(live)
        assert not proxy.seen("POST", "/binding")
        await provision(live)
        await live.count(live.bound, 3)


@pytest.mark.usefixtures("stored_gang")
@pytest.mark.parametrize("mishap", ["deleted", "deleted slowly", "relabelled", "node deleted"])
async def test_nobody_binds_if_the_plan_breaks_while_a_volume_is_made(live, proxy, mishap):
    await live.remove("spare")
    async with running(proxy.kubeconfig, initialBackoff="1h", maxBackoff="1h") as scheduler:
        await asked_for(live)
        if mishap == "node deleted":
            await live.client.delete(NODE, "b")
            await eventually(lambda: scheduler.engine.cluster.node_row("b") is None)
            await provision(live)
        elif mishap == "relabelled":
            patch = {"metadata": {"labels": {GROUP: "another"}}}
            await live.client.patch(POD, "plain", patch, live.namespace)
        else:
            patch = {"metadata": {"finalizers": ["example.com/wait"] * (mishap != "deleted")}}
            await live.client.patch(POD, "plain", patch, live.namespace)
            await live.remove("plain")
        await live.event("driver", "FailedScheduling")
    assert not proxy.seen("POST", "/binding")
