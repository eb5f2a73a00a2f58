"""Node plugins and metrics beside Volcano's own scheduler, of 1.15, on the same inputs.

MOORAGE_VOLCANO_SCHEDULER names the program, and MOORAGE_VOLCANO_SOURCE a checkout of its release.
"""

import json
import os
import random
import re
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from moorage.api.node import NAMESPACE
from moorage.api.volcano import QUEUE
from moorage.crds import install_crds
from moorage.files.documents import read_document
from tests.support.builders import GPU, PREFERRED, REQUIRED, node
from tests.support.cluster import connect
from tests.support.live import running
from tests.support.volcano import JobWorld, conf, group, job, plugin, queue, task
from tests.support.volcano_live import LiveJobs
from tests.support.waiting import eventually

PROGRAM, SOURCE = (os.environ.get(f"MOORAGE_VOLCANO_{name}") for name in ("SCHEDULER", "SOURCE"))
pytestmark = pytest.mark.skipif(
    not (PROGRAM and SOURCE), reason="set MOORAGE_VOLCANO_SCHEDULER and MOORAGE_VOLCANO_SOURCE"
)

SEEDS, PODS = 6, 30
FPGA = "example.com/fpga"
TYPES = ("MostAllocated", "LeastAllocated")


@pytest.fixture
async def live(fresh_sandbox):
    sandbox = fresh_sandbox()
    async with connect(sandbox.kubeconfig) as client:
        files = Path(SOURCE, "config/crd/volcano/bases").glob("*.yaml")
        await install_crds(client, list(map(read_document, files)))
        await client.create(NAMESPACE, {"metadata": {"name": "jobs"}})
        yield LiveJobs(client, "jobs", sandbox)


async def prepare(live, *manifests):
    """With no controller, a Queue must be opened here."""
    await live.create(*manifests)
    for name in (each["metadata"]["name"] for each in manifests if each["kind"] == "Queue"):
        await live.client.patch(QUEUE, name, {"status": {"state": "Open"}}, subresource="status")


@asynccontextmanager
async def volcano(live, rules):
    """Gives the URL of its metrics."""
    sandbox, address = live.sandbox, f"127.0.0.1:{live.sandbox.free_port()}"
    tiers = [
        {"plugins": [{**p.pop("switches"), **p} for p in map(dict, tier["plugins"])]}
        for tier in rules["tiers"]
    ]
    file = sandbox.folder / "conf" / "scheduler.conf"
    file.parent.mkdir()
    file.write_text(json.dumps({"actions": ", ".join(rules["actions"]), "tiers": tiers}))
    flags = (
        f"--leader-elect=false --schedule-period=30ms --enable-metrics --listen-address={address}"
    )
    command = [PROGRAM, f"--kubeconfig={sandbox.kubeconfig}", f"--scheduler-conf={file}"]
    env = {"DEBUG_SOCKET_DIR": str(sandbox.folder)}
    process = sandbox.spawn("volcano", [*command, *flags.split()], env)
    try:
        yield f"http://{address}/metrics"
    finally:
        process.kill()


async def outcome(live, name):
    """The pod's node, or "" if it is refused."""

    async def decided():
        pod = await live.pod(name)
        return pod if pod.spec.node_name or pod.status.condition("PodScheduled") else None

    return (await eventually(decided, 60)).spec.node_name


def strategy_case(draw):
    names = draw.sample(["cpu", "memory", GPU, "example.com/*", "nvidia.com/*"], draw.randint(2, 4))
    arguments = {
        "resourceStrategyFitWeight": draw.randint(1, 9) * 1000,  # so that rounding hides nothing
        "resources": {n: {"type": draw.choice(TYPES), "weight": draw.randint(0, 4)} for n in names},
        "sra": {
            "enable": draw.random() < 0.6,
            "resources": f"{GPU}, {FPGA}",
            "weight": draw.randint(1, 3) * 1000,
            "resourceWeight": {GPU: draw.randint(1, 3)},
        },
        "proportional": {
            "enable": draw.random() < 0.6,
            "resources": GPU,
            "resourceProportion": {f"{GPU}.cpu": draw.randint(1, 3), f"{GPU}.memory": 2},
        },
    }

    def scarce(most):
        return {r: str(draw.randint(1, most)) for r in (GPU, FPGA) if draw.random() < most / 10}

    def marks():
        weights = {name: draw.randint(1, 5) for name in draw.sample(["cpu", "memory", GPU], 2)}
        return {
            "volcano.sh/resource-strategy-scoring-type": draw.choice(TYPES),
            "volcano.sh/resource-strategy-weight": json.dumps(weights),
        }

    sizes = [(str(draw.randint(8, 24)), f"{draw.randint(16, 64)}Gi") for _ in range(8)]
    nodes = [node(f"n{n}", *size, more=scarce(6)) for n, size in enumerate(sizes)]
    pods = [
        task(
            f"p{n}",
            "j",
            f"{draw.randint(1, 40)}00m",
            f"{draw.randint(1, 8)}Gi",
            more=scarce(2),
            annotations=marks() if draw.random() < 0.3 else None,
        )
        for n in range(PODS)
    ]
    others = [*nodes, queue("default"), group("j", queue="default")]
    return plugin("resource-strategy-fit", arguments), others, pods


def nodegroup_case(draw):
    def some(least=0):
        return draw.sample("abcde", draw.randint(least, 3))

    def affinity():
        """A queue with anti-affinity alone is a listed difference."""
        near = {REQUIRED: some(), PREFERRED: some(1)}
        away = {REQUIRED: some()[:1], PREFERRED: some()[:1]}
        rules = {"nodeGroupAffinity": near, "nodeGroupAntiAffinity": away}
        return {"affinity": rules} if draw.random() < 0.45 else {}

    parents = {"root": None, "x": "root", "y": "root", "default": "root", "x1": "x", "x2": "x"}
    parents |= {"y1": "y", "y11": "y1"}
    queues = [queue(name, parent=parent, **affinity()) for name, parent in parents.items()]
    leaves = sorted(parents.keys() - parents.values())
    nodes = [node(name, labels={"volcano.sh/nodegroup-name": name}) for name in "abcde"]
    others = [*nodes, node("loose"), *queues, *(group(name, queue=name) for name in leaves)]
    arguments = {key: draw.random() < 0.5 for key in ("strict", "enablePreferredOrder")}
    entry = plugin("nodegroup", arguments, enableHierarchy=draw.random() < 0.75)
    return entry, others, [task(f"p{n}", draw.choice(leaves)) for n in range(PODS)]


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("case", [strategy_case, nodegroup_case])
async def test_volcano_takes_a_node_that_moorage_ranks_first(live, case, seed):
    entry, others, pods = case(random.Random(seed))
    rules = conf([entry], actions="allocate")
    world, placed = JobWorld(*others, conf=rules), 0
    await prepare(live, *others)
    async with volcano(live, rules):
        for pod in pods:
            name = pod["metadata"]["name"]
            await live.create(pod)
            theirs = await outcome(live, name)
            scores = world.scores(pod).get(entry["name"]) or dict.fromkeys(world.feasible(pod), 0)
            best = {each for each in scores if scores[each] >= max(scores.values())}
            assert theirs in (best or {""}), f"{name}: {scores}"
            if theirs:
                placed += 1
                world.apply(pod | {"spec": pod["spec"] | {"nodeName": theirs}})
            else:
                await live.remove(name)
    assert placed


def figures(families):
    samples = (each for family in families for each in family.samples)
    return {
        (each.name, frozenset(each.labels.items())): each.value
        for each in samples
        if each.name.startswith("volcano_")
    }


def queried():
    dashboards = Path(SOURCE, "installer/helm/chart/volcano/templates/grafana.yaml").read_text()
    return set(re.findall(r"\bvolcano_\w+", dashboards)) - {"volcano_job", "volcano_namespace"}


@pytest.mark.parametrize("shares", ["capacity", "proportion"])
async def test_the_metrics_agree(live, shares):
    rules = conf(["gang", "drf", "predicates", shares], actions="enqueue, allocate, preempt")
    most = {"cpu": "6", "memory": "12Gi", GPU: "3"}
    deserved = {"cpu": "5", "memory": "8Gi", GPU: "2"}
    queues = [
        queue("a", deserved=deserved, capability=most),
        queue("b", guarantee={"cpu": "1"}, deserved={"cpu": "2", "memory": "4Gi"}),
    ]
    await prepare(live, node("n", "8", "16Gi", more={GPU: "4"}), *queues)
    gpus = {"memory": "1Gi", "more": {GPU: 1}}

    async def scrape(url):
        async with aiohttp.ClientSession() as session, session.get(url) as reply:
            return figures(text_string_to_metric_families(await reply.text()))

    async def submit():
        await live.create(*job("x", 4, 1, queue="a", pods=gpus), *job("y", 1, queue="b"))
        for name in ("x-t-0", "x-t-1", "x-t-2", "y-t-0"):
            await live.node_of(name)

    async with volcano(live, rules) as url:
        await submit()
        cycles = ("volcano_e2e_scheduling_latency_milliseconds_count", frozenset())
        start = (await scrape(url))[cycles]

        async def settled():
            found = await scrape(url)
            return found if found[cycles] > start + 5 else None

        theirs = await eventually(settled)
    async with running(live.sandbox.kubeconfig, profiles=[], volcano={"conf": rules}) as scheduler:
        ours = figures(scheduler.manager.registry.collect())
        await live.create(*job("z", 1, queue="b"))  # for the metrics that a binding sets

        def with_all():
            found = figures(scheduler.manager.registry.collect())
            return found if queried() <= {name for name, _ in found} else None

        later = await eventually(with_all)

    def labels(found):
        return {name: {label for label, _ in pairs} for name, pairs in found}

    # The parser adds this to the name of a counter.
    wanted = {name.removesuffix("_total"): keys for name, keys in labels(theirs).items()}
    assert {name: labels(later).get(name) for name in wanted} == wanted
    gauges = {
        key: n
        for key, n in theirs.items()
        if key[0].startswith(("volcano_queue", "volcano_job_share"))
        if n or not key[0].startswith("volcano_queue_capacity")  # no limit has no series here
    }
    assert len(gauges) > 30
    assert {key: ours.get(key) for key in gauges} == gauges
