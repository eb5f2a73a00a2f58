"""Random nodes, NUMA zones and pods, for the two plugins that filter and score."""

from moorage.api.node import NODE
from moorage.api.pod import POD
from moorage.api.resource_topology import RESOURCE_TOPOLOGIES
from moorage.crds import crd_manifests
from tests.differential.edits import drop, drop_key
from tests.differential.oracle import is_marker
from tests.differential.scenario import Difference, reported
from tests.support.builders import container, node, pod
from tests.support.crds import use_crds
from tests.support.topology import NIC, sized, topology

MATCH, SIZE = "NodeResourceTopologyMatch", "NodeResourcesAllocatable"
NODES, PODS_A_ROUND = 8, 60
FEWEST = "LeastNUMANodes"


def _profile(strategy, zone_weights=(), **size_args):
    scoring = {"type": strategy, "resources": _weighted(dict(zone_weights))}
    return {
        "schedulerName": strategy.lower(),
        "plugins": {"multiPoint": {"enabled": [{"name": MATCH, "weight": 2}, {"name": SIZE}]}},
        "pluginConfig": [
            {"name": MATCH, "args": {"scoringStrategy": scoring}},
            {"name": SIZE, "args": size_args},
        ],
    }


def _weighted(weights):
    return [{"name": name, "weight": weight} for name, weight in weights.items()]


PROFILES = (
    _profile("LeastAllocated"),
    _profile("MostAllocated", {"cpu": 3, NIC: 7}, mode="Most"),
    _profile("BalancedAllocation", resources=_weighted({"cpu": 3, NIC: 1000})),
    _profile(FEWEST, mode="Most", resources=_weighted({"memory": 2, "ephemeral-storage": 1})),
)


def _unaligned(manifest):
    drop_key("spec.**.requests", NIC)(manifest)
    drop("spec.**.limits")(manifest)


DIFFERENCES = [Difference("pods that a report lacks count", objects={"Pod": _unaligned})]


def _scores(plugin, profile):
    def differ(case):
        is_ours = case.pod["spec"]["schedulerName"] == profile["schedulerName"]
        return is_ours and len(set(case.outcome.scores.get(plugin, {}).values())) > 1

    return differ


RULES = {
    **{f"{n} of {p['schedulerName']}": _scores(n, p) for n in (MATCH, SIZE) for p in PROFILES},
    **{part: reported(f"cannot align {part}") for part in ("pod", "container", "init container")},
}


async def prepare(api, random, number):
    if not number:
        await use_crds(api.client, crd_manifests(["resource-topology"]), "own")
    await api.delete(*(each for each in await api.list(POD) if not is_marker(each)))
    await api.delete(*await api.list(NODE), *await api.list(RESOURCE_TOPOLOGIES[0]))
    names = [f"n{index}" for index in range(NODES)]
    is_strict = number % 2 == 0  # or some node would take every pod
    reported_on = names if is_strict else names[1:]
    await api.create(*(_node(random, name) for name in names))
    await api.create(*(_report(random, name, is_strict) for name in reported_on))
    await api.create(*(_pod(random, f"p{number}-{index}") for index in range(PODS_A_ROUND)))


def _node(random, name):
    more = {NIC: str(random.randint(500, 900)), "ephemeral-storage": f"{random.randint(50, 99)}Gi"}
    return node(name, str(random.randint(100, 300)), f"{random.randint(300, 900)}Gi", more=more)


def _report(random, name, is_strict):
    count = random.choice([1, 2, 2, 3, 4])
    zones = [
        {
            "cpu": (random.randint(0, 12), 12),
            "memory": (f"{random.randint(0, 24)}Gi", "24Gi"),
            NIC: (random.randint(0, 3), 3),
        }
        for _ in range(count)
    ]
    distances = [
        [10 if a == b else 11 + 10 * (a // 2 != b // 2) for b in range(count)] for a in range(count)
    ]
    policies = ["single-numa-node"] * 3 + ["restricted", "best-effort", "none"] * (not is_strict)
    settings = {"policy": random.choice(policies), "scope": random.choice(["pod", "container"])}
    if random.random() < 0.2:
        settings["topologyManagerMaxNUMANodes"] = "16"
    report = topology(name, *zones, distances=random.choice([distances, None]), **settings)
    if random.random() < 0.2:
        former = random.choice(["SingleNUMANodePodLevel", "SingleNUMANodeContainerLevel"])
        report |= {"attributes": [], "topologyPolicies": [former]}
    return report


def _pod(random, name):
    """Without sidecars, nor under LeastNUMANodes what else the two are known to count otherwise."""
    scheduler = random.choice(PROFILES)["schedulerName"]
    is_plain, is_guaranteed = scheduler == FEWEST.lower(), random.random() < 0.8

    def make(name, largest):
        cpu = random.choice([random.randint(1, largest)] * 4 + [f"{random.randint(1, 40)}00m"])
        memory = f"{random.randint(1, 20 * largest)}00Mi"
        more = {NIC: str(random.randint(1, 2))} if random.random() < 0.3 else {}
        if not is_plain and random.random() < 0.1:
            more["ephemeral-storage"] = "1Mi"
        if is_guaranteed:
            return sized(name, cpu, memory, more)
        return container(name, str(cpu), memory, more=more)

    containers = [make(f"c{index}", 9) for index in range(random.choice([1, 1, 2, 3]))]
    first = [make("first", 14)] if not is_plain and random.random() < 0.3 else []
    spec = {"schedulerName": scheduler, "preemptionPolicy": "Never"}
    return pod(name, containers=containers, initContainers=first, **spec)
