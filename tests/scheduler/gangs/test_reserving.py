"""A reservation lends its room to short jobs only, and outlasts the leader that made it."""

import time

import pytest

from moorage.api.meta import parse_time
from moorage.api.pod_group import VOLCANO_GROUP
from tests.scheduler.gangs.support import coscheduling
from tests.support import volcano
from tests.support.builders import ENDS, gang, node, pod
from tests.support.failover import logged, patient_election, shorten_lease
from tests.support.volcano_live import volcano_crds
from tests.support.waiting import eventually

STARVATION = 1
SHORT, BLOCKER, LONG = 600, 3600, 7200  # limits, which no kubelet is here to enforce
RESERVED = "is reserved for a job that has waited longer"


class Run:
    """`moorage run`, with pods that are placed alone beside a gang."""

    def __init__(self, sandbox, live, schedulers, folders):
        self.kubeconfig, self.live = sandbox.kubeconfig, live
        self.schedulers, self.folders = schedulers, folders

    def start(self):
        return self.schedulers.moorage_run(
            self.kubeconfig,
            leaderElection=patient_election(self.live.namespace),
            scheduler=coscheduling(starvationSeconds=STARVATION),
        )

    async def job(self, name, size, cpu, **spec):
        """Gives its pods, which are not created yet."""
        if size == 1:
            return [pod(name, cpu, **ENDS, **spec)]
        group, *pods = gang(name, size, cpu, **ENDS, **spec)
        await self.live.create(group)
        return pods


class DropIn(Run):
    def start(self):
        return self.schedulers.volcano_scheduler(
            self.kubeconfig,
            self.folders.mktemp("s"),
            f"--gang-starvation-seconds={STARVATION}",
            f"--leader-elect-resource-namespace={self.live.namespace}",
            "--leader-elect-resource-name=moorage",
            "--leader-elect-lease-duration=120s",
            "--leader-elect-renew-deadline=100s",
            "--leader-elect-retry-period=250ms",
        )

    async def job(self, name, size, cpu, **spec):
        namespace = self.live.namespace
        group, *pods = volcano.job(name, size, cpu=cpu, namespace=namespace, pods=ENDS | spec)
        await self.live.client.create(VOLCANO_GROUP, group, namespace)
        return pods


@pytest.fixture(params=[(Run, True), (Run, False), (DropIn, True)], ids=["warm", "cold", "volcano"])
async def setting(request, sandbox, live, schedulers, tmp_path_factory):
    kind, has_standby = request.param
    async with volcano_crds(live.client):
        yield kind(sandbox, live, schedulers, tmp_path_factory), has_standby


async def test_short_jobs_backfill_and_the_reserved_job_starts_on_time(live, setting):
    program, has_standby = setting

    async def submit(name, size, cpu, *, jobs_limit=None, **spec):
        pods = await program.job(name, size, cpu, **spec)
        if jobs_limit:
            await live.own_by_a_job(pods[0], activeDeadlineSeconds=jobs_limit)
        await live.create(*pods)
        return [each["metadata"]["name"] for each in pods]

    async def check_that_the_senior_is_only_unschedulable():
        for name in senior:
            assert (await live.refusal(name)).reason == "Unschedulable"
            assert not (await live.pod(name)).status.nominated_node_name

    old = program.start()
    await live.create(node("n", "4"))
    [blocker] = await submit("blocker", 1, "2", nodeName="n", activeDeadlineSeconds=BLOCKER)
    senior = await submit("senior", 2, "2")
    await logged(old, "Scheduling")
    standby = program.start() if has_standby else None
    for name in senior:
        await live.refusal(name, "there is room for 1")
    await check_that_the_senior_is_only_unschedulable()
    created = parse_time((await live.pod(senior[-1])).metadata.creation_timestamp)
    await eventually(lambda: time.time() > created + STARVATION)

    # The juniors' names come before the senior's in a new leader's list.
    [long] = await submit("a-long", 1, "1", activeDeadlineSeconds=LONG)
    await live.refusal(long, RESERVED)
    [short] = await submit("a-short", 1, "1", activeDeadlineSeconds=SHORT)
    await live.node_of(short)

    if standby:
        await logged(standby, "The caches are filled")
    old.kill()
    [longer] = await submit("a-longer", 1, "1", activeDeadlineSeconds=LONG + 1)
    await shorten_lease(live.client, live.namespace)
    await logged(standby or program.start(), "Scheduling")
    await live.refusal(longer, RESERVED)
    [later] = await submit("a-later", 1, "1", jobs_limit=SHORT)
    await live.node_of(later)
    await check_that_the_senior_is_only_unschedulable()

    for name in (short, later):
        await live.remove(name)
    [last] = await submit("a-last", 1, "2", activeDeadlineSeconds=LONG)
    await live.refusal(last, RESERVED)  # so the leader has seen that room come free
    await live.remove(blocker)
    for name in senior:
        await live.node_of(name)
    assert (await live.bound()).keys() == set(senior)
