"""After any history, a long-running engine has left nothing undone that a fresh one would do."""

import copy
import random

import pytest

from moorage.engine.decisions import Placement
from tests.support.builders import pod
from tests.support.random_jobs import (
    CONFS,
    SEEDS,
    check_room,
    is_finished,
    of_kind,
    random_job,
    random_nodes,
    random_queues,
    requests,
    squatters,
    team,
)
from tests.support.volcano import PLACING, JobWorld, conf, helm, priority_class

RULES = [*CONFS, conf(), helm(shares="capacity", actions=PLACING)]
NO_HOLDS = {"starvationSeconds": 0}  # a fresh engine would know nothing of them
LONGEST_BACKOFF = 11


class History(JobWorld):
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.rules, self.queues = rng.choice(RULES), random_queues(rng)
        self.made, self.late, self.failing = 0, [], False
        classes = [priority_class(f"p{n}", n) for n in range(3)]
        nodes = random_nodes(rng)[:3]
        manifests = [*nodes, *self.queues, team(rng), *classes]
        manifests += squatters(rng, nodes, self.queues) if seed % 2 else []
        super().__init__(*manifests, conf=self.rules, seed=seed, gangs=NO_HOLDS)

    def act(self, decision, **_):
        parts = super().act(decision, bind=False)
        for part in (part for part in parts if isinstance(part, Placement)):
            if self.failing and self.rng.random() < 0.3:
                self.engine.binding_failed(part, "refused")
            else:
                self.bind(part.pod.key, part.node)
                check_room(self, self.manifests["Pod", part.pod.key])
        return parts

    def rest(self):
        """Follow the engine's own alarms, none of which may ring for nothing twice."""
        self.failing, until = False, self.now + LONGEST_BACKOFF
        while self.now < until:
            for _ in range(4):
                if any(isinstance(part, Placement) for part in self.decisions()):
                    until = self.now + 2
                if self.engine.next_alarm() > self.now:
                    break
            assert self.engine.next_alarm() > self.now, "a busy loop"
            self.now = self.engine.next_alarm()
        self.decisions()

    def restarted(self):
        manifests = [m for (kind, _), m in self.manifests.items() if kind != "PodGroup"]
        for name, group in of_kind(self, "PodGroup").items():
            manifests.append(group | {"status": {"phase": self.job(name).phase}})
        return JobWorld(*manifests, conf=self.rules, gangs=NO_HOLDS)

    def any_of(self, kind, wanted=lambda _: True):
        """A copy of one, with its key."""
        found = [(key, m) for (k, key), m in self.manifests.items() if k == kind and wanted(m)]
        return copy.deepcopy(self.rng.choice(found)) if found else (None, None)

    def new_job(self):
        rng, self.made = self.rng, self.made + 1
        group, *pods = random_job(rng, f"j{self.made}", self.queues)
        if rng.random() < 0.5:
            least = group["spec"]["minMember"]
            group["spec"]["minResources"] = {
                r: str(n * least) for r, n in requests(pods[0]).items()
            }
        for each in pods if rng.random() < 0.2 else ():
            each["spec"]["schedulingGates"] = [{"name": "example.com/gate"}]
        manifests = rng.choice([[group, *pods], [*pods, group]])
        now = len(manifests) if rng.random() < 0.6 else rng.randint(1, len(manifests))
        self.apply(*manifests[:now])
        self.late += [manifests[now:]]

    def latecomers(self):
        self.apply(*(self.late.pop() if self.late else ()))

    def gates_open(self):
        for each in of_kind(self, "Pod").values():
            if "schedulingGates" in each["spec"]:
                self.apply(each | {"spec": each["spec"] | {"schedulingGates": []}})

    def pod_moves_on(self):
        key, _ = self.any_of("Pod", lambda m: "nodeName" in m["spec"] and not is_finished(m))
        if key:
            phase = self.rng.choice(["Running", "Succeeded", "Failed", None])
            self.change(key, phase, terminating=phase is None)

    def something_goes(self):
        kind = self.rng.choice(["Pod", "Pod", "Pod", "PodGroup", "Queue", "Node"])
        key, manifest = self.any_of(kind)
        if key:
            self.delete(kind, key)
            if kind != "Pod":
                manifest["metadata"]["uid"] = f"again-{self.rng.random()}"
                self.late.append([manifest])

    def group_changes(self):
        key, group = self.any_of("PodGroup")
        if key:
            other = random_job(self.rng, "", self.queues)[0]["spec"]
            field = self.rng.choice(list(other))
            group["spec"][field] = other[field]
            self.apply(group)

    def queue_changes(self):
        state = self.rng.choice(["Open", "Open", "Closed"])
        self.apply(self.rng.choice(random_queues(self.rng)) | {"status": {"state": state}})

    def node_changes(self):
        node = self.rng.choice(random_nodes(self.rng))
        ready = self.rng.choice(["True", "True", "False"])
        node["status"]["conditions"] = [{"type": "Ready", "status": ready}]
        self.apply(node)

    def class_changes(self):
        self.apply(priority_class(f"p{self.rng.randint(0, 2)}", self.rng.randint(0, 3)))

    def stranger_comes(self):
        self.made += 1
        self.apply(pod(f"other{self.made}", "2", nodeName="n0", schedulerName="other"))

    def conf_changes(self):
        self.rules = self.rng.choice(RULES)
        self.reload(self.rules)


EVENTS = {
    History.new_job: 7,
    History.latecomers: 4,
    History.gates_open: 1,
    History.pod_moves_on: 4,
    History.something_goes: 4,
    History.group_changes: 2,
    History.queue_changes: 1,
    History.node_changes: 1,
    History.class_changes: 1,
    History.stranger_comes: 0.5,
    History.conf_changes: 0.5,
}


def books(world):
    jobs = {job.name: (job.phase, job.sums()) for job in world.jobs.jobs.values() if job.group}
    return jobs, {name: queue.sums() for name, queue in world.jobs.queues.items()}


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 4])
def test_a_restart_finds_nothing_to_do(seed):
    world = History(seed)
    for _ in range(12):
        world.failing = True
        for event in world.rng.choices(list(EVENTS), EVENTS.values(), k=world.rng.randint(1, 4)):
            event(world)
            for _ in range(world.rng.randint(0, 3)):
                if decision := world.engine.decide():
                    world.act(decision)
        world.rest()
        fresh = world.restarted()
        assert not [d.pod.key for d in fresh.decisions() if isinstance(d, Placement)]
        assert not fresh.evicted
        assert books(fresh) == books(world)
