"""The story of kcc."""

from moorage.api.katalyst.configs import KCC, NPD, Target
from moorage.api.katalyst.nodes import CNC
from moorage.api.meta import Kind
from moorage.api.node import NODE
from tests.beside.katalyst.cluster import without_words
from tests.beside.katalyst.nodes import NODES
from tests.controllers.katalyst.nodes import create, manifest, set_metadata, set_status

QOS = Kind(KCC.api_version, "AdminQoSConfiguration", "adminqosconfigurations", Target)
GROUP = Kind(KCC.api_version, "StrategyGroup", "strategygroups", Target, namespaced=False)
FLAGS = [f"--kcc-default-gvrs={NPD.plural}.v1alpha1.{NPD.group}"]


async def kcc(cluster, random):
    client, namespace = cluster.client, (await cluster.space("configs")).name

    async def add(kind, name, **spec):
        await client.create(
            kind, manifest(kind, name, spec=spec), namespace if kind.namespaced else ""
        )

    async def edit(name, **spec):
        await client.patch(QOS, name, {"spec": spec}, namespace)

    def config():
        return {"evictionConfig": {"dryRun": [f"plugin<{random.randrange(10**6)}>"]}}

    def canary():
        count = random.choice([random.randint(1, 4), f"{random.randint(10, 90)}%"])
        return {"rollingUpdate": {"canary": count}}

    async def relabel(count):
        for name in random.sample(NODES, count):
            labels = {"tier": random.choice("abc"), "fast": random.choice(["yes", None, None])}
            await set_metadata(client, NODE, name, labels=labels)

    async def view():
        seen = {}
        for kind in (KCC, QOS, GROUP):
            for name, each in (await cluster.objects(kind)).items():
                seen[f"{kind.name} {name}"] = without_words(each.get("status"))
        for name, cnc in (await cluster.objects(CNC)).items():
            seen[name] = cnc.get("status", {}).get("katalystCustomConfigList")
        return seen

    await relabel(len(NODES))
    keys = [{"priority": 0, "keyList": ["tier"]}, {"priority": 1, "keyList": ["fast"]}]
    for kind in (QOS, GROUP):
        type = {"group": kind.group, "version": "v1alpha1", "resource": kind.plural}
        await add(KCC, kind.plural, targetType=type, nodeLabelSelectorAllowedKeyList=keys)
    await add(QOS, "all", config=config())
    await add(QOS, "a", config=config(), nodeLabelSelector="tier=a")
    await add(QOS, "fast", config=config(), nodeLabelSelector="fast=yes", priority=1)
    await add(GROUP, "all", config={})
    for name in NODES[:3]:
        await create(client, NPD, name)
    yield view

    for name in ("all", "a"):
        await edit(name, config=config(), updateStrategy=canary())
    await edit("fast", config=config(), paused=True)
    enabled = {"status": {"enabledStrategies": [{"name": "one"}]}}
    await client.patch(GROUP, "all", enabled, subresource="status")
    await set_status(client, NODES[0], NPD, nodeMetrics=[{"scope": "load", "metrics": []}])
    yield view

    for _ in range(3):  # one node at a time, since a canary in passing keeps what it got
        await relabel(1)
        yield view
        await edit(random.choice(["all", "a"]), config=config(), updateStrategy=canary())
        yield view

    await add(QOS, "b", config=config(), nodeLabelSelector="tier=b", updateStrategy=canary())
    yield view
    temporary = {"nodeNames": random.sample(NODES, 3), "lastDuration": "1h"}
    await add(QOS, "trial", config=config(), ephemeralSelector=temporary)
    yield view
    await edit("fast", paused=False)
    await client.delete(QOS, "a", namespace)
    yield view
    await add(QOS, "rival", config=config(), nodeLabelSelector="tier in (b,c)")
    # At a priority of its own, since upstream would count it as a rival too.
    await add(QOS, "forbidden", config=config(), nodeLabelSelector="tier=a", priority=7)

    async def verdicts():  # an invalid target holds up only its own nodes in moorage
        seen = await view()
        return {key: seen[key]["conditions"] for key in seen if " " in key}

    yield verdicts
