"""The stories of the controllers that look after nodes. Each has nodes of its own."""

from collections import Counter

from moorage.api.katalyst.nodes import CNC, CNR
from moorage.api.katalyst.overcommit import NODE_OVERCOMMIT_CONFIG, POOL_LABEL
from moorage.api.katalyst.tide import GROUP, NODE_TYPE, TIDE_NODE_POOL
from moorage.api.node import NODE
from moorage.api.pod import POD
from moorage.api.quantity import nanos
from tests.controllers.katalyst import tide_world
from tests.controllers.katalyst.nodes import (
    PREFIX,
    add_node,
    add_pod,
    create,
    prefixed,
    set_metadata,
    set_status,
)
from tests.controllers.katalyst.test_agent_health import AGENT, statuses
from tests.controllers.katalyst.test_monitor import ANNOTATIONS, SIZE, topology, zone
from tests.support.cluster import create_all


def _named(prefix, count):
    return [f"{prefix}{number}" for number in range(count)]


CHECKED, MONITORED, OVERCOMMITTED = _named("h", 8), _named("m", 12), _named("o", 16)
NODES = [*CHECKED, *MONITORED, *OVERCOMMITTED]
FLAGS = [
    "--healthz-node-selector=checked",
    "--healthz-period-check=1s",
    "--healthz-unhealthy-period=2s",
]


async def plant(cluster):
    for name in NODES:
        labels = {"checked": "yes"} if name in CHECKED else {"name": name}
        await add_node(cluster.client, name, labels=labels, status=SIZE)
    pools = [*tide_world.members(9, "p"), *tide_world.members(6, "q")]
    await create_all(cluster.client, NODE, pools)


async def lifecycle(cluster, random):
    client, names = cluster.client, _named("l", 8)

    def labels():
        return {key: str(random.randrange(3)) for key in "abc"}

    async def view():
        seen = {}
        for kind in (CNR, CNC):
            for name, each in (await cluster.objects(kind, prefix="l")).items():
                meta = each["metadata"]
                owners = [owner | {"uid": ""} for owner in meta.get("ownerReferences", ())]
                seen[f"{kind.name} {name}"] = [meta.get("labels"), owners]
        return seen

    for name in names:
        await add_node(client, name, labels=labels())
    yield view
    for name in random.sample(names, 4):  # none is removed: upstream leaves it on the CNR
        await set_metadata(client, NODE, name, labels=labels() | {"d": "new"})
    for kind in (CNR, CNC):
        await set_metadata(client, kind, random.choice(names), labels={"own": "yes"})
        await client.delete(kind, random.choice(names))
    yield view
    for name in random.sample(names, 3):
        await client.delete(NODE, name)
    await create(client, CNR, "lost")
    yield view


async def agent_health(cluster, random):
    """Only its metrics: upstream taints no node."""
    client, namespace = cluster.client, (await cluster.space("agents")).name

    async def view():
        seen = {}
        for name in ("ready_total", "not_ready_total", "not_found_total", "ready_rate"):
            seen[name] = [each.value for each in await cluster.samples(f"agent_{name}")]
        return seen | {
            "nodes": [s.value for s in await cluster.samples("agent_deployed_node_total")]
        }

    with_agent = random.sample(CHECKED, 7)
    for name in with_agent:
        await add_pod(client, namespace, name, name, labels=AGENT)
    for down in (0, 1, 4):
        for number, name in enumerate(with_agent):
            status = {"containerStatuses": statuses(main=number >= down)}
            await client.patch(POD, name, {"status": status}, namespace, subresource="status")
        yield view


async def monitor(cluster, random):
    client, namespace = cluster.client, (await cluster.space("numa")).name

    async def view():  # upstream also blames the nodes that report no zones
        series = await cluster.samples("cnr_report_anomaly")
        found = ([each.labels["node_name"], each.labels["reason"]] for each in series)
        return sorted(each for each in found if each[0] in MONITORED)

    for name in MONITORED:
        zones = [zone(random.choice("4445"), random.choice(["8Gi"] * 3 + ["9Gi"])), zone()]
        for each in zones:
            for role in random.sample(["bound", "bound-too", "exclusive", "plain"], 2):
                pod = f"{name}-{role}-{each is zones[0]}".lower()
                uid = await add_pod(client, namespace, pod, name, annotations=ANNOTATIONS[role])
                requests = {"cpu": random.choice("1223"), "memory": "1Gi"}
                each["allocations"] += [
                    {"consumer": f"{namespace}/{pod}/{uid}", "requests": requests}
                ]
        await set_status(client, name, topologyZone=topology(*zones))
    yield view


async def overcommit(cluster, random):
    client = cluster.client

    def ratios():
        return {each: random.choice(["1", "1.25", "1.5", "2", "0.5"]) for each in ("cpu", "memory")}

    async def advise(name):
        advice = prefixed(
            cpu_overcommit_ratio=random.choice([None, None, "1.25", "1.75", "3"]),
            memory_overcommit_ratio=random.choice([None, "1.125", "x"]),
            overcommit_cpu_manager=random.choice(["static"] * 4 + ["none"]),
            guaranteed_cpus=random.choice([None, "0", "3", "8", "16", "2.5", "x"]),
        )
        await set_metadata(client, CNR, name, annotations=advice)

    async def view():
        seen = {}
        for name, each in (await cluster.objects(NODE, prefix="o")).items():
            for key, text in each["metadata"]["annotations"].items():
                is_size = key.startswith(f"{PREFIX}overcommit_")
                seen[f"{name} {key}"] = nanos(text) if is_size else text
        for name, each in (await cluster.objects(NODE_OVERCOMMIT_CONFIG)).items():
            seen[name] = sorted(each.get("status", {}).get("matchedNodeList", ()))
        return seen

    for name in OVERCOMMITTED:
        originals = prefixed(
            original_allocatable_cpu=random.choice(["15600m", "31"]),
            original_capacity_cpu="32",
            original_allocatable_memory=random.choice(["30Gi", "65011712Ki"]),
            original_capacity_memory="64Gi",
        )
        labels = {POOL_LABEL: random.choice("xxyyz")}
        await set_metadata(client, NODE, name, labels=labels, annotations=originals)
        await advise(name)
    for pool in "xy":
        spec = {
            "nodeOvercommitSelectorVal": pool,
            "resourceOvercommitRatio": ratios() | {"cpu": "2"},
        }
        await create(client, NODE_OVERCOMMIT_CONFIG, pool, spec=spec)
    yield view
    for _ in range(2):
        for name in OVERCOMMITTED:
            await advise(name)
        yield view
    await client.patch(NODE_OVERCOMMIT_CONFIG, "x", {"spec": {"resourceOvercommitRatio": ratios()}})
    yield view
    await client.delete(NODE_OVERCOMMIT_CONFIG, "y")
    yield view


async def tide(cluster, random):
    client, space = cluster.client, await cluster.space("tide")

    async def members(pool):
        return (await cluster.objects(NODE, prefix=pool)).values()

    async def view():  # which node gets a role is arbitrary upstream, and its first taint wrong
        roles = Counter()
        for each in (*await members("p"), *await members("q")):
            labels = each["metadata"]["labels"]
            roles[" ".join(f"{key}={labels[key]}" for key in sorted(labels) if GROUP in key)] += 1
        for name, pool in (await cluster.objects(TIDE_NODE_POOL)).items():
            for section, lists in pool.get("status", {}).items():
                roles |= {f"{name} {section} {key}": len(names) for key, names in lists.items()}
        return dict(roles)

    # No node of q can be lent, since no other has room for its pod.
    for each in await members("q"):
        name = each["metadata"]["name"]
        await space.create(tide_world.service(name, "3", name, nodeSelector={"pool": "q"}))
    online, offline = random.choice([1, "10%", "20%"]), random.choice([2, "25%", "40%"])
    for pool in (tide_world.pool(online, offline), tide_world.pool(1, 0, name="q")):
        await client.create(TIDE_NODE_POOL, pool)
    yield view

    for each in await members("p"):
        name = each["metadata"]["name"]
        if each["metadata"]["labels"][NODE_TYPE] == "online":
            await space.create(tide_world.service(name, "4", name))
    await space.create(tide_world.service("waiting", "4"))
    await space.patch(POD, "waiting", status=tide_world.REFUSED)
    yield view  # upstream only passes through this state: it lends the node again and again
    await client.delete(TIDE_NODE_POOL, "q")
    await space.remove(POD, "waiting")
    await client.delete(TIDE_NODE_POOL, "p")
    yield view
