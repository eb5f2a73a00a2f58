"""Random queues, jobs and confs, and a cluster that judges by its manifests alone."""

import copy
import os
from collections import Counter

from moorage.api.pod_group import GROUP_ANNOTATION
from moorage.api.volcano import PREEMPTABLE
from moorage.engine.decisions import Bind, Placement
from moorage.plugins.volcano.framework.cycles import cycles_of
from tests.support.builders import GPU, node
from tests.support.volcano import (
    EVICTING,
    JobWorld,
    conf,
    helm,
    job,
    plugin,
    queue,
)

SEEDS = range(int(os.environ.get("MOORAGE_SEEDS", "40")))
RESOURCES = {"cpu": 1000, GPU: 1}
CONFS = [
    helm(),
    helm(shares="capacity"),
    conf(actions=EVICTING),
    conf("priority gang conformance", "drf capacity", actions="reclaim, allocate, preempt"),
    conf(["priority", plugin("gang", enableJobStarving=False)], "drf proportion", actions=EVICTING),
    conf([plugin("gang", enablePreemptable=False), "conformance"], "capacity", actions=EVICTING),
    helm(shares=plugin("capacity", enableHierarchy=True)),
    conf("priority gang", [plugin("drf", enableHierarchy=True), "predicates"], actions=EVICTING),
    helm(shares="capacity", actions="enqueue, allocate, backfill, gangreclaim, gangpreempt"),
]


def some(rng, most, chance):
    return {name: str(rng.randint(1, most)) for name in RESOURCES if rng.random() < chance}


def random_queues(rng, least=1):
    """Some have a parent, which only the confs with a hierarchy see."""
    return [
        queue(
            f"q{n}",
            rng.randint(1, 5),
            capability=some(rng, 20, 0.3),
            deserved=some(rng, 10, 0.7),
            guarantee=some(rng, 4, 0.2),
            parent=rng.choice(["", "team"]),
        )
        for n in range(rng.randint(least, 4))
    ]


def team(rng):
    return queue("team", deserved=some(rng, 14, 0.8), capability=some(rng, 24, 0.3))


def squatters(rng, nodes, queues):
    """Small pods of low jobs that fill every node, so that whoever comes next must evict."""
    jobs = []
    for each in nodes:
        name, size = each["metadata"]["name"], int(each["status"]["allocatable"]["cpu"])
        least, owner = rng.choice([1, 1, 2, size]), rng.choice(queues[:2])["metadata"]["name"]
        group, *pods = job(f"on-{name}", size, least, queue=owner, priorityClassName="p0")
        for pod in pods:
            pod["spec"]["nodeName"] = name
        if rng.random() < 0.2:
            pods[-1]["metadata"]["annotations"][PREEMPTABLE] = "false"
        jobs += [group, *pods]
    return jobs


def random_job(rng, name, queues):
    size, level = rng.randint(1, 6), rng.randint(0, 2)
    pods = {"more": {GPU: str(rng.randint(1, 2))} if rng.random() < 0.4 else None}
    return job(
        name,
        size,
        rng.choice([1, size, rng.randint(1, size)]),
        cpu=str(rng.randint(1, 3)),
        queue=rng.choice(queues)["metadata"]["name"],
        priorityClassName=f"p{level}",
        pods=pods | {"priority": rng.choice([level, level, 2 - level])},
    )


def random_nodes(rng):
    sizes = [(rng.randint(3, 8), rng.choice([0, 2, 4])) for _ in range(rng.randint(2, 5))]
    return [node(f"n{n}", str(cpu), more={GPU: str(gpus)}) for n, (cpu, gpus) in enumerate(sizes)]


def requests(pod):
    asked = pod["spec"]["containers"][0]["resources"]["requests"]
    return Counter({name: int(amount) for name, amount in asked.items()})


def of_kind(world, kind):
    return {m["metadata"]["name"]: m for (each, _), m in world.manifests.items() if each == kind}


def job_name(pod):
    return pod["metadata"]["annotations"][GROUP_ANNOTATION]


def is_finished(pod):
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def check_room(world, placed):
    """A pod that was just bound is within its node's size and its queue's capability."""

    def queue_of(pod):
        name = pod["metadata"].get("annotations", {}).get(GROUP_ANNOTATION)
        group = world.manifests.get(("PodGroup", f"default/{name}"))
        return group and group["spec"]["queue"]

    own, node, on_node, in_queue = queue_of(placed), placed["spec"]["nodeName"], [], []
    for pod in of_kind(world, "Pod").values():
        if "nodeName" in pod["spec"] and not is_finished(pod):
            if pod["spec"]["nodeName"] == node:
                on_node.append(requests(pod))
            if queue_of(pod) == own and "deletionTimestamp" not in pod["metadata"]:
                in_queue.append(requests(pod))
    offer = world.manifests["Node", node]["status"]["allocatable"]
    enforced = any(
        p.name in ("proportion", "capacity") for p in cycles_of(world.engine).tiers.plugins
    )
    capability = world.manifests["Queue", own]["spec"]["capability"] if enforced else {}
    for name in requests(placed):
        assert sum(each[name] for each in on_node) <= int(offer[name])
        assert name not in capability or sum(e[name] for e in in_queue) <= int(capability[name])


class Cluster(JobWorld):
    """Every victim is made again, at once or once it has slowly gone."""

    def __init__(self, rng, *manifests, **options):
        super().__init__(*manifests, **options)
        self.rng, self.leaving, self.made = rng, [], 0
        self.evictors = set()  # jobs that have had no pod placed since they evicted

    def act(self, decision, **_):
        parts = super().act(decision, evict=False)
        victims = [victim for part in parts for victim in getattr(part, "victims", ())]
        for victim in (victim for victim in victims if victim.key not in self.leaving):
            self.check_victim(victim, parts[0].pod)
            self.evict(victim.key)
            self.evictors.add(parts[0].pod.shape.gang)
        if victims:
            self.engine.decision_done(decision)
        for part in parts:
            if isinstance(part, Placement):
                check_room(self, self.manifests["Pod", part.pod.key])
                self.evictors.discard(part.pod.shape.gang)
        if victims or (isinstance(decision, Bind) and decision.gang):
            self.check_gangs()
        return parts

    def evict(self, key):
        again = copy.deepcopy(self.manifests["Pod", key])
        self.made += 1
        assert self.made < 300, "evictions do not end"
        del again["spec"]["nodeName"]
        again["metadata"]["name"] = f"again-t-{self.made}"
        self.change(key, terminating=True)
        self.leaving.append(key)
        self.apply(again)

    def let_some_go(self):
        self.rng.shuffle(self.leaving)
        for _ in range(self.rng.randint(1, len(self.leaving)) if self.leaving else 0):
            self.delete("Pod", self.leaving.pop())

    def staying(self):
        pods = of_kind(self, "Pod").values()
        bound = [pod for pod in pods if "nodeName" in pod["spec"]]
        return [pod for pod in bound if "deletionTimestamp" not in pod["metadata"]]

    def check_victim(self, victim, preemptor):
        assert PREEMPTABLE not in victim.pod.metadata.annotations
        groups = of_kind(self, "PodGroup")
        theirs, ours = (groups[job_name(self.manifests["Pod", p.key])] for p in (victim, preemptor))
        if theirs["spec"]["queue"] == ours["spec"]["queue"]:
            assert theirs["spec"]["priorityClassName"] <= ours["spec"]["priorityClassName"]

    def check_gangs(self):
        groups = of_kind(self, "PodGroup")
        for name, size in Counter(map(job_name, self.staying())).items():
            assert size >= groups[name]["spec"]["minMember"], f"{name} is stranded"

    def come_to_rest(self):
        self.decisions()
        while self.leaving:
            self.let_some_go()
            self.wait(self.rng.choice([0, 2]))
