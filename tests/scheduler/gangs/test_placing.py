"""Gangs that wait and start."""

from contextlib import asynccontextmanager

from aiohttp import web

from moorage.api.pod import POD
from moorage.api.pod_group import POD_GROUP
from moorage.sandbox.clients import create_all
from moorage.sandbox.processes import LOOPBACK
from tests.scheduler.gangs.support import QUICK_RETRIES, coscheduling
from tests.support.builders import ENDS, GPU, gang, member, node, pod, quota
from tests.support.controllers import Place
from tests.support.live import running
from tests.support.waiting import eventually


async def test_bare_run_binds_a_gang_whole_and_writes_its_status(sandbox, live, schedulers):
    place = Place(live.client, live.namespace)
    group, *members = gang("job", 3, "2")
    await live.create(node("a"), node("b"), group, *members[:2])
    await live.create(*gang("foreign", 1, schedulerName="other"))
    schedulers.moorage_run(sandbox.kubeconfig)
    waiting = await live.refusal("job-0", "has 2 of the 3 members")
    assert waiting.reason == "WaitingForGang"
    await place.expect(POD_GROUP, "job", phase="Pending")
    assert await live.bound() == {}
    await live.create(members[2])
    await place.set_phase("Running", *await live.count(live.bound, 3))
    await place.expect(POD_GROUP, "job", phase="Running", running=3)
    assert await place.status(POD_GROUP, "foreign") is None


async def test_autoscalers_get_the_truth_as_nodes_arrive_one_by_one(sandbox, live):
    await live.create(*gang("job", 3, "4"))
    async with running(sandbox.kubeconfig):
        for room, name in enumerate("abc"):
            for index in range(3):
                condition = await live.refusal(f"job-{index}", f"there is room for {room}")
                assert condition.reason == "Unschedulable"
            pods = (await live.pods()).values()
            assert not any(p.spec.node_name or p.status.nominated_node_name for p in pods)
            await live.create(node(name))
        assert set((await live.count(live.bound, 3)).values()) == set("abc")


async def test_a_gang_over_its_quota_does_not_ask_for_nodes(sandbox, live):
    await live.create(quota("", {"cpu": 3}, {"cpu": 3}), *gang("job", 2, "2"))
    async with running(sandbox.kubeconfig):
        condition = await live.refusal("job-1", "cpu: 0 in use + 4 requested > 3")
    assert condition.reason == "WaitingForQuota"


async def test_a_64_gpu_gang_starts_despite_a_stream_of_one_gpu_pods(sandbox, live):
    one = {"more": {GPU: "1"}, "namespace": live.namespace}
    await live.create(*(node(f"n{i}", more={GPU: "8"}) for i in range(8)))
    old = [pod(f"old{i}", nodeName=f"n{i % 8}", **one, **ENDS) for i in range(64)]
    await create_all(live.client, POD, old)
    await live.create(*gang("big", 8, more={GPU: "8"}))
    async with running(sandbox.kubeconfig, **coscheduling(starvationSeconds=1)) as scheduler:
        await eventually(lambda: len(scheduler.engine.state.nominations) == 8)
        for index in range(64):
            await live.create(pod(f"new{index}", **one))
            await live.remove(f"old{index}")
        assert set(await live.count(live.bound, 8)) == {f"big-{i}" for i in range(8)}


class Filter:
    """An extender that lets pods onto the `allowed` nodes."""

    def __init__(self, *allowed):
        self.allowed, self.asked, self.before_answering = set(allowed), [], None

    async def answer(self, request):
        question = await request.json()
        self.asked.append(question["Pod"]["metadata"]["name"])
        step, self.before_answering = self.before_answering, None
        if step:
            await step()
        names = set(question["NodeNames"])
        refused = dict.fromkeys(names - self.allowed, "no licence")
        return web.json_response({"NodeNames": [*names & self.allowed], "FailedNodes": refused})

    @asynccontextmanager
    async def advising(self, sandbox):
        app, port = web.Application(), sandbox.free_port()
        app.router.add_post("/filter", self.answer)
        runner = web.AppRunner(app, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, LOOPBACK, port).start()
        url = f"http://{LOOPBACK}:{port}"
        extenders = [{"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": True}]
        try:
            async with running(sandbox.kubeconfig, extenders=extenders, **QUICK_RETRIES) as started:
                yield started
        finally:
            await runner.cleanup()


async def test_a_filter_extender_has_its_say_about_every_member(sandbox, live):
    extender = Filter("a")
    await live.create(node("a"), node("b"), *gang("job", 2, "4"))
    async with extender.advising(sandbox):
        await live.refusal("job-0", "no licence")
        assert (await live.bound(), set(extender.asked)) == ({}, {"job-0", "job-1"})
        extender.allowed.add("c")
        await live.create(node("c"))
        assert set((await live.count(live.bound, 2)).values()) == {"a", "c"}


async def test_a_gang_outlives_an_extenders_error_and_a_member_replaced_meanwhile(sandbox, live):
    extender = Filter("a")

    async def replace_a_member():
        await live.remove("job-1")
        await live.create(member("job", "stand-in", "2"))

    async def fail():
        extender.before_answering = replace_a_member
        raise web.HTTPInternalServerError

    extender.before_answering = fail
    await live.create(node("a"), *gang("job", 2, "2"))
    async with extender.advising(sandbox):
        assert await live.count(live.bound, 2) == {"job-0": "a", "stand-in": "a"}
