"""The process is replaced while gangs of both kinds are half-bound."""

import signal

import pytest

from moorage.api.pod_group import VOLCANO_GROUP
from tests.scheduler.gangs.support import coscheduling
from tests.support.builders import gang, node, pod
from tests.support.failover import logged, patient_election, shorten_lease
from tests.support.gates import GatedProxy
from tests.support.schedulers import exit_status
from tests.support.volcano import helm, job
from tests.support.volcano_live import volcano_crds

EARLY = {"gang-0", "gang-1", "job-t-0", "job-t-1"}
LATE = {"gang-2", "gang-3", "job-t-2", "job-t-3"}
LATE_BINDINGS = f"/({'|'.join(LATE)})/binding$"
# Everything that can evict is on.
SCHEDULER = coscheduling(releaseHalfBoundGangs=True) | {
    "volcano": {"conf": helm(), "gangs": {"releaseHalfBoundGangs": True}}
}


@pytest.fixture
async def queues(live):
    async with volcano_crds(live.client):
        yield


async def create_job(live, name, size, **options):
    group, *tasks = job(name, size, namespace=live.namespace, **options)
    await live.client.create(VOLCANO_GROUP, group, live.namespace)
    await live.create(*tasks)


@pytest.mark.usefixtures("queues")
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name)
async def test_the_successor_completes_them_and_evicts_nobody(
    sandbox, live, proxy, schedulers, ending
):
    def start(through):
        election = patient_election(live.namespace)
        return schedulers.moorage_run(
            through.kubeconfig, leaderElection=election, scheduler=SCHEDULER
        )

    if ending == signal.SIGKILL:
        proxy.hold("POST", LATE_BINDINGS)
    else:  # SIGTERM waits for bindings in flight, so only refused ones are left over
        proxy.answer("POST", LATE_BINDINGS, 403, times=None)
    old = start(proxy)
    await live.create(node("a"), node("b"), *gang("gang", 4, "1"))
    await create_job(live, "job", 4)
    await logged(old, "Scheduling")

    with GatedProxy(sandbox) as second_proxy:
        before = await live.count(live.bound, 4)
        assert before.keys() == EARLY
        # Each rival fits in the room that is left, and comes first in the successor's list.
        await live.create(pod("a-rival", "1"), *gang("a-rival-gang", 2, "1"))
        await create_job(live, "a-rival-job", 2)
        new = start(second_proxy)
        uids = {name: each.metadata.uid for name, each in (await live.pods()).items()}
        await logged(new, "The caches are filled")

        old.send_signal(ending)
        assert await exit_status(old) == (0 if ending == signal.SIGTERM else -ending)
        assert await live.bound() == before
        if ending == signal.SIGKILL:
            await shorten_lease(live.client, live.namespace)

        after = await live.count(live.bound, 8)
        new.send_signal(signal.SIGTERM)  # so that whatever it has decided is written
        assert await exit_status(new) == 0

    assert after.keys() == EARLY | LATE
    assert sorted(after.values()) == ["a"] * 4 + ["b"] * 4
    assert {
        each.json()["metadata"]["name"] for each in second_proxy.seen("POST", "/binding")
    } == LATE
    for each in (proxy, second_proxy):
        assert each.seen("DELETE") + each.seen("POST", "/eviction") == []
    assert {name: each.metadata.uid for name, each in (await live.pods()).items()} == uids
