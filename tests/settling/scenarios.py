"""Random clusters, teams, workloads and mishaps, as plain data."""

import random
from dataclasses import dataclass, field

from tests.settling.manifests import PLUGINS, VOLCANO
from tests.support import volcano
from tests.support.builders import GPU, HOST, ZONE, apart, node, quota, spread, term

TEAMS = ("a", "b", "c")
PRIORITIES = (0, 10, 100)
MODES = ("plain", "quotas", "quotas", "quotas", "proportion", "capacity")


@dataclass(eq=False)
class Workload:
    """One controller's pods. It replaces each that is deleted."""

    name: str
    team: str
    arrival: float
    cpus: list[int]  # of each pod
    gpus: int
    min_member: int  # 0 if it is no gang
    priority: int
    grace: int
    waits_for_the_end: bool  # of a deleted pod, before it makes another
    durations: list[float | None]
    budget: int | None
    spec: dict = field(default_factory=dict)
    scheduler_name: str = "moorage"
    api: str = ""  # the API group of its PodGroup, if it has one
    queue: str = ""
    states_minimum: bool = False  # in `minResources`
    goes_whole: bool = False  # its `disruptionMode` is `all`


@dataclass
class Scenario:
    mode: str
    nodes: list[dict]
    limits: list[dict]
    workloads: list[Workload]
    mishaps: list[tuple[float, str, str]]  # when, what, and to which node
    settings: dict  # of the scheduler
    version: str
    gates: dict[str, bool] | None = None
    strangers: list[dict] = field(default_factory=list)  # bound pods of other schedulers
    holds_room: bool = True  # whether a starving gang may


def scenario(seed):
    """One kind of gang and of quota, under the profile that was made for them."""
    rng = random.Random(seed)
    mode, has_gpus = rng.choice(MODES), rng.random() < 0.4
    nodes = random_nodes(rng, has_gpus)
    cpus = sum(int(each["status"]["allocatable"]["cpu"]) for each in nodes)
    workloads = [random_workload(rng, f"w{n}", has_gpus) for n in range(rng.randint(4, 14))]
    mishaps, limits = random_mishaps(rng, workloads, nodes), _limits(rng, mode, cpus, has_gpus)
    has_queues = mode in ("proportion", "capacity")
    for each in workloads:
        if has_queues:
            each.scheduler_name, each.api, each.queue = "volcano", VOLCANO, each.team
        elif each.min_member:
            each.api = PLUGINS
    settings = {"volcano": {"conf": volcano.helm("pdb", shares=mode)}} if has_queues else {}
    return Scenario(mode, nodes, limits, workloads, mishaps, settings, ("1.34", "1.37")[seed % 2])


def random_nodes(rng, has_gpus):
    return [_node(rng, number, has_gpus) for number in range(rng.choice([2, 2, 3, 3, 4, 6]))]


def random_mishaps(rng, workloads, nodes):
    kinds = ("dies", "dies", "cordon", "relabel", "failover", "failover")
    return [
        (rng.choice(workloads).arrival + rng.choice([0.05, 2, 20]), rng.choice(kinds), name)
        for name in (rng.choice(nodes)["metadata"]["name"] for _ in range(rng.randint(0, 3)))
    ]


def random_share(rng, cpus, has_gpus):
    gpus = {GPU: rng.randint(0, 4)} if has_gpus else {}
    return {"cpu": rng.randint(2, max(cpus // 2, 3)), **gpus}


def random_ceiling(rng, floor, cpus):
    return {"cpu": floor["cpu"] + rng.randint(0, cpus)} if rng.random() < 0.3 else {}


def _node(rng, number, has_gpus):
    more = {GPU: "4"} if has_gpus and rng.random() < 0.6 else None
    return node(f"n{number}", str(rng.choice([4, 8])), zone=f"z{rng.randrange(3)}", more=more)


def _limits(rng, mode, cpus, has_gpus):
    floors = {team: random_share(rng, cpus, has_gpus) for team in TEAMS}
    if mode == "quotas":
        teams = TEAMS[: rng.choice([2, 3, 3])]
        return [
            quota(team, floors[team], random_ceiling(rng, floors[team], cpus)) for team in teams
        ]
    if mode == "plain":
        return []
    classes = [volcano.priority_class(f"p{level}", level) for level in PRIORITIES]
    return classes + [
        volcano.queue(
            team, rng.randint(1, 3), deserved=floor, capability=random_ceiling(rng, floor, cpus)
        )
        for team, floor in floors.items()
    ]


def random_workload(rng, name, has_gpus):
    size, is_gang = rng.choice([1, 2, 2, 3, 3, 5]), rng.random() < 0.55
    cpus = [rng.choice([1, 1, 2, 3])] * size
    if rng.random() < 0.5:
        cpus[rng.randrange(size)] = rng.randint(1, 4)
    duration = rng.choice([None, None, None, 40, 200])
    rules = [
        {"nodeSelector": {ZONE: f"z{rng.randrange(3)}"}},
        {"affinity": apart(term(HOST, {"app": name}))},
        {"topologySpreadConstraints": [spread(ZONE, {"app": name})]},
    ]
    return Workload(
        name,
        team=rng.choice(TEAMS),
        arrival=rng.choice([0, rng.uniform(0, 20), rng.uniform(0, 400)]),
        cpus=cpus,
        gpus=rng.choice([0, 1, 2]) if has_gpus else 0,
        min_member=rng.choice([size, rng.randint(1, size)]) if is_gang else 0,
        priority=rng.choice(PRIORITIES),
        grace=rng.choice([0, 5, 30, 90]),
        waits_for_the_end=rng.random() < 0.5,
        durations=[duration and duration * rng.choice([1, 1, 3]) for _ in cpus],
        budget=rng.choice([None, None, 0, 1]),
        spec=rng.choice(rules) if rng.random() < 0.4 else {},
    )
