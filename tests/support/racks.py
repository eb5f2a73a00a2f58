"""A small cluster in zones and racks, and Volcano's jobs with subgroups."""

from tests.support.builders import ZONE, node, pod
from tests.support.volcano import EVICTING, JobWorld, conf, group, plugin, task
from tests.support.world import World

RACK = "example.com/rack"
REQUIRED_TOPOLOGY = "moorage.gang/required-topology"
PREFERRED_TOPOLOGY = "moorage.gang/preferred-topology"

# A name is a zone, a rack and a number. Each zone has racks named 1 and 2, and each node 2 CPUs.
NAMES = [f"{zone}{rack}-{n}" for zone in "ab" for rack in "12" for n in range(2)]


def nodes():
    return [node(name, "2", zone=name[0], labels={RACK: name[1]}) for name in NAMES]


def busy(*names, cpu="2", **fields):
    return [pod(f"busy-{name}", cpu, nodeName=name, **fields) for name in names]


def racks(world, name="j"):
    """Settle, and give the racks of the pods whose names begin so."""
    world.decisions()
    return {home[:2] for key, home in world.bound().items() if key.startswith(f"{name}-")}


def within(tier):
    key = "highestTierName" if isinstance(tier, str) else "highestTierAllowed"
    return {"networkTopology": {"mode": "hard", key: tier}}


def policy(name, size, minimum=0, **fields):
    """It covers the pods that `subgroup` makes under its name."""
    covers = {"labelSelector": {"matchLabels": {"task": name}}, "matchLabelKeys": ["part"]}
    return {"name": name, "subGroupSize": size, "minSubGroups": minimum} | covers | fields


def subgroup(name, size, cpu="1", *, job="j", first=0, **fields):
    """For the name `w/0`, the pods `j-w0-0` and so on."""
    kind, part = name.split("/")
    labels = {"task": kind, "part": part}
    names = (f"{job}-{kind}{part}-{n}" for n in range(first, first + size))
    return [task(each, job, cpu, labels=labels, **fields) for each in names]


def nested_job(min_member, *policies, name="j", **spec):
    return group(name, min_member, subGroupPolicy=list(policies), **spec)


def with_tiers(*manifests, gang=None, actions=EVICTING, **settings):
    network = plugin("network-topology-aware", {"topology.node-labels": f"{RACK}, {ZONE}"})
    first = ["priority", plugin("gang", enablePreemptable=False, **gang or {})]
    rules = conf(first, ["predicates", "nodeorder", network], actions=actions)
    return JobWorld(*nodes(), *manifests, conf=rules, **settings)


def without_tiers(*manifests, **settings):
    plugins = {"VolcanoJobs": {"args": {"networkLabels": [RACK, ZONE]}}}
    profiles = [{"schedulerName": "volcano", "plugins": plugins}]
    return World(*nodes(), *manifests, profiles=profiles, **settings)
