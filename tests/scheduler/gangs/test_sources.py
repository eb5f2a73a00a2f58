"""Each API of gangs and quotas under the kind of profile that it does not come from."""

import pytest

from tests.support.builders import gang, node, quota
from tests.support.live import running
from tests.support.volcano import group, job, queue
from tests.support.volcano_live import LiveJobs, volcano_crds


@pytest.fixture
async def jobs(sandbox, live):
    async with volcano_crds(live.client):
        yield LiveJobs(live.client, live.namespace, sandbox)


async def test_volcanos_group_and_capability_under_the_default_profile(sandbox, live, jobs):
    ours = {"queue": "q", "pods": {"schedulerName": "moorage"}}
    *most, last = job("a", 2, **ours)
    await jobs.create(node("n", "8"), queue("q", capability={"cpu": "3"}), *most)
    async with running(sandbox.kubeconfig):
        assert (await live.refusal("a-t-0", "has 1 of the 2 members")).reason == "WaitingForGang"
        await jobs.create(last)
        await live.count(live.bound, 2)
        await jobs.create(*job("b", 2, **ours))
        for name in ("b-t-0", "b-t-1"):
            refusal = await live.refusal(name, "Queue q is at its capability")
            assert refusal.reason == "WaitingForQueue"
        assert set(await live.bound()) == {"a-t-0", "a-t-1"}
        await live.remove("a-t-0")
        assert set(await live.count(live.bound, 3)) == {"a-t-1", "b-t-0", "b-t-1"}


async def test_a_labelled_gang_and_an_elastic_quota_under_queues(sandbox, live, jobs):
    async def create(*manifests):
        """With the PodGroup that the controller would make for each pod."""
        await live.create(*manifests)
        for name in (each["metadata"]["name"] for each in manifests if each["kind"] == "Pod"):
            await jobs.create(group(f"podgroup-{(await live.pod(name)).metadata.uid}"))

    *most, last = gang("a", 2, "1")
    await create(node("n", "8"), quota("default", {"cpu": "3"}, {"cpu": "3"}), *most)
    async with running(sandbox.kubeconfig, profiles=[], volcano={"schedulerNames": ["moorage"]}):
        assert (await live.refusal("a-0", "has 1 of the 2 members")).reason == "WaitingForGang"
        await create(last)
        await live.count(live.bound, 2)
        await create(*gang("b", 2, "1"))
        for name in ("b-0", "b-1"):
            assert (await live.refusal(name, "is at its max")).reason == "WaitingForQuota"
        assert set(await live.bound()) == {"a-0", "a-1"}
        await live.remove("a-0")
        assert set(await live.count(live.bound, 3)) == {"a-1", "b-0", "b-1"}
