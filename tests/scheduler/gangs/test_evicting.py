"""Gangs as preemptors and as victims, and quotas that take back what they lent."""

from moorage.api.node import NAMESPACE
from tests.scheduler.gangs.support import QUICK_RETRIES, LiveGangs
from tests.support.builders import gang, member, node, pod, pod_group, quota
from tests.support.controllers import Place
from tests.support.live import running
from tests.support.waiting import eventually


def running_gang():
    members = [member("old", f"old-{name}", "4", nodeName=name) for name in "ab"]
    return [node("a"), node("b"), pod_group("old", 2), *members]


async def test_a_gang_evicts_only_if_it_then_fits_whole(live, proxy):
    urgent = await live.urgent()
    await live.create(*running_gang(), *gang("huge", 3, "4", **urgent))
    async with running(proxy.kubeconfig):
        await live.refusal("huge-2", "needs 3 pod(s) placed together")
        assert not proxy.seen("DELETE")
        await live.create(*gang("job", 2, "4", **urgent))
        victims = await live.count(live.leaving, 2)
        pods = await live.pods()
        assert {pods[f"job-{i}"].status.nominated_node_name for i in range(2)} == {"a", "b"}
        await live.remove(victims.pop())
        await live.create(pod("intruder", "1"))
        await live.refusal("intruder", "Insufficient cpu")
        assert len(await live.bound()) == 1
        await live.remove(victims.pop())
        assert set(await live.count(live.bound, 2)) == {"job-0", "job-1"}


async def test_a_victim_gang_goes_whole_or_not_at_all(live, proxy):
    refusing = proxy.answer("DELETE", "/old-b$", 403, times=None)
    await live.create(*running_gang(), pod("urgent", "4", **await live.urgent()))
    async with running(proxy.kubeconfig, **QUICK_RETRIES):
        await eventually(lambda: refusing.hits >= 3)
        assert await live.leaving() == set()
        refusing.remove()
        await live.count(live.leaving, 2)


async def test_nothing_is_evicted_for_a_gang_that_lost_a_member_meanwhile(live, proxy):
    gate = proxy.hold("PATCH", "/old-./status")
    await live.create(*running_gang(), *gang("job", 2, "4", **await live.urgent()))
    async with running(proxy.kubeconfig) as scheduler:
        await gate.holding()
        await live.remove("job-1")
        await eventually(lambda: len(scheduler.engine.state.nominations) == 1)
        gate.open()
        await live.refusal("job-0", "has 1 of the 2 members")
        assert not (await live.pod("job-0")).status.nominated_node_name
    assert await live.leaving() == set()


async def test_a_gang_reclaims_its_guarantee_from_a_borrower_of_higher_priority(sandbox, live):
    borrower, urgent = LiveGangs(live.client, f"{live.namespace}-b"), await live.urgent()
    await live.client.create(NAMESPACE, {"metadata": {"name": borrower.namespace}})
    await live.create(node("a", "12"), quota("", {"cpu": 8}, {"cpu": 12}))
    await borrower.create(quota("", {"cpu": 4}, {"cpu": 10}))
    await borrower.create(*(pod(f"p{i}", "2", **urgent) for i in range(5)))
    try:
        async with running(sandbox.kubeconfig):
            await borrower.count(borrower.bound, 5)
            await live.create(*gang("job", 4, "2"))
            for name in await borrower.count(borrower.leaving, 3):
                await borrower.remove(name)
                await borrower.create(pod(f"{name}-again", "2", **urgent))
            await live.count(live.bound, 4)
            assert (await borrower.refusal(f"{name}-again")).reason == "WaitingForQuota"
        assert (len(await borrower.bound()), await borrower.leaving()) == (2, set())
        assert await live.leaving() == set()
    finally:
        await Place(live.client, borrower.namespace).clear()
