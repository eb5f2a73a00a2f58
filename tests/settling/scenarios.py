"""Random clusters, teams, workloads and mishaps, as plain data."""

import random
from dataclasses import dataclass, field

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


@dataclass
class Scenario:
    mode: str
    nodes: list[dict]
    limits: list[dict]
    workloads: list[Workload]
    mishaps: list[tuple[float, str, str]]  # when, what, and to which node

    @property
    def has_queues(self):
        return self.mode in ("proportion", "capacity")


def scenario(seed):
    rng = random.Random(seed)
    mode, has_gpus = rng.choice(MODES), rng.random() < 0.4
    nodes = [_node(rng, number, has_gpus) for number in range(rng.choice([2, 2, 3, 3, 4, 6]))]
    cpus = sum(int(each["status"]["allocatable"]["cpu"]) for each in nodes)
    workloads = [_workload(rng, f"w{n}", has_gpus) for n in range(rng.randint(4, 14))]
    kinds = ("dies", "dies", "cordon", "relabel", "failover", "failover")
    mishaps = [
        (rng.choice(workloads).arrival + rng.choice([0.05, 2, 20]), rng.choice(kinds), name)
        for name in (rng.choice(nodes)["metadata"]["name"] for _ in range(rng.randint(0, 3)))
    ]
    return Scenario(mode, nodes, _limits(rng, mode, cpus, has_gpus), workloads, mishaps)


def _node(rng, number, has_gpus):
    more = {GPU: "4"} if has_gpus and rng.random() < 0.6 else None
    return node(f"n{number}", str(rng.choice([4, 8])), zone=f"z{rng.randrange(3)}", more=more)


def _limits(rng, mode, cpus, has_gpus):
    def share():
        gpus = {GPU: rng.randint(0, 4)} if has_gpus else {}
        return {"cpu": rng.randint(2, max(cpus // 2, 3)), **gpus}

    def ceiling(floor):
        return {"cpu": floor["cpu"] + rng.randint(0, cpus)} if rng.random() < 0.3 else {}

    floors = {team: share() for team in TEAMS}
    if mode == "quotas":
        teams = TEAMS[: rng.choice([2, 3, 3])]
        return [quota(team, floors[team], ceiling(floors[team])) for team in teams]
    if mode == "plain":
        return []
    classes = [volcano.priority_class(f"p{level}", level) for level in PRIORITIES]
    return classes + [
        volcano.queue(team, rng.randint(1, 3), deserved=floor, capability=ceiling(floor))
        for team, floor in floors.items()
    ]


def _workload(rng, name, has_gpus):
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
