"""Gangs and quotas while bindings, evictions and answers lag or fail, and objects come and go."""

import copy
import os
import random
from collections import Counter

import pytest

from moorage.engine.decisions import (
    Ask,
    Bind,
    Evict,
    NodeAnswer,
    Placement,
    Unschedulable,
    VictimQuestion,
)
from tests.engine.gangs.arrivals import TEAMS, arrivals, cpu, key_of
from tests.support.builders import GROUP, node, quota
from tests.support.world import World


class AsksAboutSome:
    def judge_nodes(self, pod):
        return pod.shape.namespace == "b"

    def judge_victims(self, pod):
        return False


class Chaos:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.seed, self.serial, self.calm = seed, 0, False
        self.room = {f"n{i}": rng.choice([4, 8]) for i in range(rng.randint(2, 5))}
        floors = {team: rng.randint(2, 12) for team in TEAMS[:3] if seed % 3}
        self.ceiling = {team: floor + rng.randint(0, 12) for team, floor in floors.items()}
        quotas = [
            quota(team, {"cpu": floors[team]}, {"cpu": self.ceiling[team]}) for team in floors
        ]
        self.args = {"starvationSeconds": 20, "releaseHalfBoundGangs": seed % 5 == 0}
        self.start([*(node(name, str(size)) for name, size in self.room.items()), *quotas])

    def start(self, manifests):
        plugins = {"Coscheduling": {"args": self.args}}
        self.world = World(*manifests, plugins=plugins, seed=self.seed)
        self.engine, self.under_way = self.world.engine, []
        self.engine.state.extenders = AsksAboutSome() if self.seed % 2 else None

    def all(self, kind):
        return [each for (name, _), each in self.world.manifests.items() if name == kind]

    def current(self, pod):
        manifest = self.world.manifests.get(("Pod", pod.key))
        return manifest and copy.deepcopy(manifest)

    def fails(self):
        return not self.calm and self.rng.random() < 0.25

    def decide(self):
        for _ in range(1000):
            if decision := self.engine.decide():
                self.begin(decision)
            elif (due := self.engine.next_due()) is not None:
                self.world.now = max(self.world.now, due)
            else:
                return self.check_queues()
        pytest.fail("the engine never came to rest")

    def begin(self, decision):
        match decision:
            case Bind(placements):
                self.check_placed(placements[0])
                self.under_way += placements
            case Evict():
                assert self.members(decision.gang[1], bound=True) < decision.group.spec.min_member
                self.under_way += [decision] if decision.victims else []
            case Ask():
                self.under_way.append(decision)
            case Unschedulable(has_writes=True):
                self.under_way.append(decision)

    def finish_one(self):
        decision = self.under_way.pop(self.rng.randrange(len(self.under_way)))
        engine = self.engine
        match decision:
            case Placement() if not engine.is_assumed(decision):
                pass
            case Placement():
                leaving = "deletionTimestamp" in self.current(decision.pod)["metadata"]
                if leaving or self.fails():
                    engine.binding_failed(decision, "denied")
                else:
                    self.world.bind(decision.pod.key, decision.node)
            case Ask() if self.fails():
                self.begin(engine.question_failed(decision, "no answer"))
            case Ask(victims=VictimQuestion(result=result)):
                self.begin(engine.answer_victims(decision, result.candidates))
            case Ask():
                self.begin(engine.answer_nodes(decision, list(map(self.answer, decision.nodes))))
            case _:
                self.evict(decision)

    def answer(self, question):
        return NodeAnswer(set(self.engine.nodes_for(question)))

    def evict(self, decision):
        victims = decision.victims
        spared = victims if self.fails() else []
        for victim in [] if spared else victims:
            if manifest := self.current(victim):
                self.terminate(manifest)
        self.engine.decision_done(decision, spared)

    def terminate(self, manifest):
        manifest["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
        self.world.apply(manifest)

    def replace(self, manifest):
        self.world.delete("Pod", key_of(manifest))
        again, self.serial = copy.deepcopy(manifest), self.serial + 1
        again["spec"].pop("nodeName", None)
        again["metadata"].pop("deletionTimestamp", None)
        again["metadata"]["name"] = f"again{self.serial}"
        return again

    def terminating(self):
        return [each for each in self.all("Pod") if "deletionTimestamp" in each["metadata"]]

    def disturb(self):
        rng, world = self.rng, self.world
        if not self.all("Pod") or not self.all("PodGroup"):
            return
        one, group = (copy.deepcopy(rng.choice(self.all(kind))) for kind in ("Pod", "PodGroup"))
        name = rng.choice(list(self.room))
        match rng.randrange(12):
            case 0:
                world.delete("Pod", key_of(one))
            case 1:
                self.terminate(one)
            case 2:
                one["metadata"]["labels"] = rng.choice([{}, {GROUP: group["metadata"]["name"]}])
                world.apply(one)
            case 3:
                members = [p for p in self.all("Pod") if gang_of(p) == key_of(group)]
                world.delete("PodGroup", key_of(group))
                again = [self.replace(each) for each in members]
                world.apply(group, *again)
            case 4:
                group["spec"]["minMember"] = rng.randint(1, 5)
                world.apply(group)
            case 5 if ("Node", name) in world.manifests:
                world.delete("Node", name)
            case 5 | 6:
                world.apply(node(name, str(self.room[name])))
            case 7 if rng.random() < 0.3:
                self.start(list(world.manifests.values()))
            case 8 if "nodeName" not in one["spec"] and "deletionTimestamp" not in one["metadata"]:
                if one["metadata"]["namespace"] not in self.ceiling:
                    world.bind(key_of(one), "elsewhere")
            case 9 if self.terminating():
                world.apply(self.replace(rng.choice(self.terminating())))
            case _:
                world.now += rng.choice([1, 10, 70])

    def placed(self):
        assumed = {each.pod.key: each.node for each in self.engine.state.tracker.assumed.values()}
        for each in self.all("Pod"):
            if where := each["spec"].get("nodeName") or assumed.get(key_of(each)):
                yield each, where

    def members(self, gang, *, bound=False):
        return sum(
            gang_of(each) == gang and "deletionTimestamp" not in each["metadata"]
            for each, _ in self.placed()
            if not bound or "nodeName" in each["spec"]
            if not (bound and self.world.info(each).uid in self.engine.cluster.evicting)
        )

    def check_placed(self, placement):
        by_node, by_team = Counter(), Counter()
        for each, where in self.placed():
            by_node[where] += cpu(each)
            by_team[each["metadata"]["namespace"]] += cpu(each)
        assert all(by_node[name] <= room for name, room in self.room.items())
        assert all(by_team[team] <= ceiling for team, ceiling in self.ceiling.items())
        if gang := gang_of(self.current(placement.pod)):
            assert self.members(gang) >= self.world.manifests["PodGroup", gang]["spec"]["minMember"]

    def check_queues(self):
        """A pod is in one queue at most, and in none only while something is under way."""
        queue = self.engine.state.queue
        queued = sum(queue.sizes().values()) + len(self.engine.state.tracker.assumed)
        assert queued <= len(queue.entries) if self.under_way else queued == len(queue.entries)

    def settle(self):
        self.calm, quiet = True, 0
        for _ in range(1500):
            self.decide()
            if self.under_way:
                self.finish_one()
            elif self.terminating():
                self.world.apply(self.replace(self.terminating()[0]))
            elif quiet == 3:
                return
            else:
                self.world.now, quiet = self.world.now + 25, quiet + 1
                continue
            quiet = 0
        pytest.fail("the cluster never settled")


def gang_of(manifest):
    meta = manifest["metadata"]
    return GROUP in meta["labels"] and f"{meta['namespace']}/{meta['labels'][GROUP]}"


SEEDS = range(int(os.environ.get("MOORAGE_PROPERTY_SEEDS", "25")))
RARE = (111, 128, 189)  # a victim gone in a question; a smaller quorum; a member out on its own


@pytest.mark.parametrize("seed", sorted({*SEEDS, *RARE}))
def test_no_partial_gang_is_decided_no_pod_is_lost_and_nothing_leaks(seed):
    chaos = Chaos(seed)
    rng = chaos.rng
    for manifest in [*arrivals(rng), *[None] * 30]:
        if manifest:
            chaos.world.apply(manifest)
        if rng.random() < 0.6:
            chaos.decide()
        while chaos.under_way and rng.random() < 0.5:
            chaos.finish_one()
        if rng.random() < 0.6:
            chaos.disturb()
    chaos.settle()

    world, engine = chaos.world, chaos.engine
    assert not engine.cluster.evicting
    assert not any(engine.state.nominated_node(e.pod) for e in engine.state.queue.entries.values())
    before = world.bound()
    for uid in list(engine.state.queue.entries):  # a missed wake-up would show now
        engine.state.queue.activate(uid)
    chaos.settle()
    assert world.bound() == before

    for each in chaos.all("Pod"):
        world.delete("Pod", key_of(each))
    chaos.decide()
    assert (len(engine.state.nominations), engine.state.queue.entries, engine.next_alarm()) == (
        0,
        {},
        None,
    )
