"""Kinds of scenario. All but `basic` have unusable nodes, strangers, and jobs that never fit."""

import random
from dataclasses import dataclass, replace
from functools import partial

from tests.settling import scenarios
from tests.settling.manifests import NATIVE, OLD_PLUGINS, PLUGINS, VOLCANO
from tests.settling.scenarios import PRIORITIES, TEAMS, Scenario
from tests.support import volcano
from tests.support.builders import GPU, node, owned, pod, quota, taint

_EVERY_API = (PLUGINS, OLD_PLUGINS, VOLCANO, NATIVE)
_POOL = {"pool": "own"}


@dataclass(frozen=True)
class Family:
    apis: tuple[str, ...]  # of its PodGroups
    profiles: tuple[str, ...]  # "default", "volcano" or both
    has_quotas: bool = False
    shares: tuple[str, ...] = ()  # the plugins to choose from; with none, it has no Queues
    is_paired: bool = False  # Volcano's profile has Volcano's groups, and the other has the rest
    is_mistyped: bool = False  # one queue is guaranteed far more than exists


_SHARES = ("proportion", "capacity")
_FAMILIES = {
    "quotas": Family((PLUGINS, OLD_PLUGINS), ("default",), has_quotas=True),
    "native": Family((NATIVE,), ("default",)),
    "proportion": Family((VOLCANO,), ("volcano",), shares=("proportion",)),
    "capacity": Family((VOLCANO,), ("volcano",), shares=("capacity",)),
    "mistyped": Family((VOLCANO,), ("volcano",), shares=_SHARES, is_mistyped=True),
    "side-by-side": Family(
        (PLUGINS, OLD_PLUGINS),
        ("default", "volcano"),
        has_quotas=True,
        shares=_SHARES,
        is_paired=True,
    ),
    "mixed-default": Family(_EVERY_API, ("default",), has_quotas=True, shares=_SHARES),
    "mixed-volcano": Family(_EVERY_API, ("volcano",), has_quotas=True, shares=_SHARES),
    "mixed-both": Family(_EVERY_API, ("default", "volcano"), has_quotas=True, shares=_SHARES),
}
BASIC = "basic"
FAMILIES = (BASIC, *_FAMILIES)


def scenario(name, seed):
    if name == BASIC:
        return scenarios.scenario(seed)
    family, rng = _FAMILIES[name], random.Random(f"{name}/{seed}")
    nodes, holds_room = scenarios.random_nodes(rng, rng.random() < 0.4)[:4], rng.random() < 0.4
    has_gpus = any(GPU in each["status"]["allocatable"] for each in nodes)
    cpus = sum(map(_cpus, nodes))
    nodes += [_odd_node(rng, f"odd{number}") for number in range(rng.choice([0, 1, 1, 2]))]
    takes_over = family.profiles == ("volcano",) and rng.random() < 0.5
    names = {"default": "moorage", "volcano": "moorage" if takes_over else "volcano"}
    largest = max(map(_cpus, nodes))
    workloads = [_workload(rng, f"w{n}", has_gpus, largest) for n in range(rng.randint(3, 8))]
    workloads += [_borrower(rng, cpus)] if rng.random() < 0.7 else []
    for workload in workloads:
        _choose_apis(rng, workload, family, names)
    settings = _settings(rng, family, names["volcano"], holds_room)
    limits = _quotas(rng, cpus, has_gpus) if family.has_quotas else []
    limits += _queues(rng, cpus, has_gpus, family.is_mistyped) if family.shares else []
    return Scenario(
        name,
        nodes,
        limits,
        workloads,
        scenarios.random_mishaps(rng, workloads, nodes),
        settings,
        version="1.37" if NATIVE in family.apis else rng.choice(["1.34", "1.37"]),
        gates={"GenericWorkload": True} if NATIVE in family.apis else None,
        strangers=[_stranger(rng, each) for each in nodes if rng.random() < 0.3],
        holds_room=holds_room,
    )


def _cpus(of):
    return int(of["status"]["allocatable"]["cpu"])


def _settings(rng, family, volcano_name, holds_room):
    timers, settings = {} if holds_room else {"starvationSeconds": 0}, {}
    if "volcano" in family.profiles:
        actions = rng.choice([volcano.EVICTING, volcano.EVICTING, volcano.PLACING])
        conf = volcano.helm("pdb", shares=rng.choice(family.shares), actions=actions)
        settings["volcano"] = {"conf": conf, "schedulerNames": [volcano_name], "gangs": timers}
    if "default" in family.profiles:
        sources = ("Coscheduling", "GangScheduling", "VolcanoJobs")
        settings["profiles"] = [{"plugins": {name: {"args": timers} for name in sources}}]
    return settings


def _odd_node(rng, name):
    """Cordoned, not ready, or for those who tolerate it."""
    make = partial(node, name, str(rng.choice([4, 8])), zone=f"z{rng.randrange(3)}")
    not_ready = make(taints=[taint("node.kubernetes.io/not-ready")])
    not_ready["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    own = make(taints=[taint("pool", value="own")], labels=_POOL)
    return rng.choice([make(unschedulable=True), not_ready, own])


def _stranger(rng, on):
    """Another scheduler's pod, which stays."""
    name, namespace = on["metadata"]["name"], rng.choice(["system", "system", *TEAMS])
    spec = {"nodeName": name, "schedulerName": "other", "priority": 1000}
    made = pod(f"stranger-{name}", str(rng.randint(1, 3)), namespace=namespace, **spec)
    return owned(made, "DaemonSet") | {"status": {"phase": "Running"}}


def _choose_apis(rng, workload, family, scheduler_names):
    profile = rng.choice(family.profiles)
    workload.scheduler_name = scheduler_names[profile]
    api = VOLCANO if family.is_paired and profile == "volcano" else rng.choice(family.apis)
    # These two have groups that are no gangs.
    workload.api = api if workload.min_member or api in (VOLCANO, NATIVE) else ""
    if workload.api == VOLCANO or profile == "volcano":
        # Where a queue spans namespaces, it and the quotas disagree about who borrows.
        workload.queue = rng.choice(TEAMS) if rng.random() < 0.3 else workload.team
    workload.states_minimum = rng.random() < 0.5
    workload.goes_whole = api == NATIVE and workload.min_member > 0 and rng.random() < 0.5


def _borrower(rng, cpus):
    """It comes first and asks for the whole cluster, so that others must evict."""
    workload, size = scenarios.random_workload(rng, "borrower", False), min(cpus // 2, 10)
    pods = {"cpus": [2] * size, "durations": [None] * size, "spec": {}}
    return replace(workload, arrival=0, priority=0, min_member=rng.choice([0, 0, 2]), **pods)


def _workload(rng, name, has_gpus, largest_node):
    workload = scenarios.random_workload(rng, name, has_gpus and rng.random() < 0.6)
    if (roll := rng.random()) < 0.1:
        workload.cpus = [largest_node + 1] * len(workload.cpus)
    elif roll < 0.15:
        workload.spec = {"nodeSelector": {"pool": "none"}}
    elif roll < 0.3:
        tolerant = {"tolerations": [{"key": "pool", "operator": "Exists"}]}
        workload.spec = tolerant | rng.choice([{}, {"nodeSelector": _POOL}])
    return workload


def _quotas(rng, cpus, has_gpus):
    floors = {team: scenarios.random_share(rng, cpus, has_gpus) for team in TEAMS}
    teams = TEAMS[: rng.choice([1, 2, 3, 3])]
    return [quota(t, floors[t], scenarios.random_ceiling(rng, floors[t], cpus)) for t in teams]


def _queues(rng, cpus, has_gpus, is_mistyped):
    queues = []
    for name in TEAMS:
        share = scenarios.random_share(rng, cpus, has_gpus)
        queues.append(
            volcano.queue(
                name,
                rng.choice([1, 1, 2, 100]),
                deserved=share,
                capability=scenarios.random_ceiling(rng, share, cpus),
                guarantee={"cpu": rng.randint(1, 2)} if rng.random() < 0.15 else None,
                state="Closed" if rng.random() < 0.05 else "Open",
            )
        )
    if is_mistyped:
        resource = GPU if has_gpus and rng.random() < 0.5 else "cpu"
        queues.append(volcano.queue("idle"))
        rng.choice(queues)["spec"]["guarantee"] = {"resource": {resource: 4000}}
    return [volcano.priority_class(f"p{level}", level) for level in PRIORITIES] + queues
