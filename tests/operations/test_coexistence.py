"""moorage and the real kube-scheduler on one cluster."""

import asyncio
import itertools
import signal
from collections import Counter
from contextlib import suppress

import pytest

from moorage.api.pod import POD
from moorage.kube.errors import NotFound
from moorage.runtime.election import LEASE
from moorage.sandbox.kubelet import SimulatedKubelet
from tests.support.builders import node, pod, taint
from tests.support.proxy import FaultProxy
from tests.support.schedulers import exit_status
from tests.support.waiting import eventually

BINDINGS = ("POST", "/binding$")
DEFAULT = {"schedulerName": "default-scheduler"}
STOCK_LEASE = (LEASE, "kube-scheduler", "kube-system")

# Each leader, and how it ends. Every program both gives and takes the Lease in both ways.
REIGNS = [
    ("kube-scheduler", signal.SIGTERM),
    ("moorage", signal.SIGTERM),
    ("kube-scheduler", signal.SIGKILL),
    ("moorage", signal.SIGKILL),
    ("kube-scheduler", None),
]


@pytest.fixture
async def stock_role(sandbox, client):
    """A proxy that acts as kube-scheduler's own user, whose role allows just one Lease."""
    with suppress(NotFound):
        await client.delete(*STOCK_LEASE)
    with FaultProxy(sandbox, "system:kube-scheduler") as proxy:
        yield proxy
    with suppress(NotFound):
        await client.delete(*STOCK_LEASE)


def sender(request):
    return "moorage" if "moorage" in request.headers["User-Agent"] else "kube-scheduler"


async def test_they_hand_one_lease_back_and_forth_and_never_both_bind(live, stock_role, schedulers):
    proxy = stock_role
    await live.create(node("a", pods=10_000))

    def start(name, end):
        # A long Lease can pass in time only by being released.
        lease, renew = (4, 3.5) if end == signal.SIGKILL else (600, 500)
        timings = [f"lease-duration={lease}s", f"renew-deadline={renew}s", "retry-period=100ms"]
        flags = [f"--leader-elect-{timing}" for timing in timings]
        return schedulers.kube_scheduler(name, proxy.kubeconfig, *flags)

    async def more_from(name, method, path):
        def count():
            return sum(sender(request) == name for request in proxy.seen(method, path))

        wanted = count() + 2
        await eventually(lambda: count() >= wanted, 90, message=f"{method} {path} by {name}")

    async def stream():
        for number in itertools.count():
            await live.create(pod(f"pod-{number}", **DEFAULT))
            await asyncio.sleep(0.1)

    leader = start(*REIGNS[0])
    streaming = asyncio.create_task(stream())
    try:
        await more_from("kube-scheduler", *BINDINGS)
        for (name, end), (next_name, next_end) in itertools.pairwise(REIGNS):
            standby = start(next_name, next_end)
            await more_from(next_name, "GET", "/leases/")
            if leader.returncode is None:  # a starved machine can cost it a short Lease
                leader.send_signal(end)
            status = await exit_status(leader)
            assert name != "moorage" or end != signal.SIGTERM or status == 0
            await more_from(next_name, *BINDINGS)
            leader = standby
    finally:
        streaming.cancel()
        await asyncio.wait([streaming])

    async def all_bound():
        return all(each.spec.node_name for each in await live.client.list(POD, live.namespace))

    await eventually(all_bound)
    turns = [name for name, _ in itertools.groupby(map(sender, proxy.seen(*BINDINGS)))]
    assert turns == [name for name, _ in REIGNS]
    assert (await live.client.get(*STOCK_LEASE)).spec["leaseTransitions"] == len(REIGNS) - 1
    refused = [r for r in proxy.requests if r.status == 403 and sender(r) == "moorage"]
    # The stock role of 1.34 lacks only this optional kind.
    assert [r for r in refused if not r.path.endswith("/devicetaintrules")] == []


async def test_no_pod_is_rejected_when_each_has_its_own_pool(live, sandbox, schedulers):
    """The pools are split as the operations page says. Each gets more pods than it can hold."""
    own_pool = {"labels": {"pool": "batch"}, "taints": [taint("pool", value="batch")]}
    tolerant = {"tolerations": [{"key": "pool", "value": "batch"}]}
    for number in range(4):
        await live.create(node(f"general-{number}"), node(f"batch-{number}", **own_pool))
    schedulers.kube_scheduler("kube-scheduler", sandbox.kubeconfig, "--leader-elect=false")
    schedulers.moorage_run(sandbox.kubeconfig, "--node-selector=pool=batch")

    async def create_pairs(numbers):
        for number in numbers:
            await live.create(
                pod(f"a-{number}", "1", **DEFAULT), pod(f"b-{number}", "1", **tolerant)
            )

    async def outcome_is(each_running, each_refused):
        outcome = Counter(map(fate, await live.client.list(POD, live.namespace)))
        assert outcome == Counter(
            {
                ("default-scheduler", "Running on general"): each_running,
                ("moorage", "Running on batch"): each_running,
                ("default-scheduler", "Unschedulable"): each_refused,
                ("moorage", "Unschedulable"): each_refused,
            }
        )
        return True

    async with SimulatedKubelet(live.client) as kubelet:
        await create_pairs([0])
        await eventually(lambda: outcome_is(1, 0), 90)  # both are at work before the race
        await create_pairs(range(1, 20))
        await eventually(lambda: outcome_is(16, 4), 60)
        assert not kubelet.rejections
        await live.create(pod("one-too-many", "1", nodeName="batch-0"))
        assert await eventually(lambda: kubelet.rejections) == {"OutOfcpu": 1}


def fate(each):
    spec, condition = each.spec, each.status.condition("PodScheduled")
    if spec.node_name:
        return spec.scheduler_name, f"{each.status.phase} on {spec.node_name.partition('-')[0]}"
    return spec.scheduler_name, condition and condition.reason
