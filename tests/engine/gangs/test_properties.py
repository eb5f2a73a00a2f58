"""Random gangs, quotas and arrival orders, with victims that leave slowly and are recreated."""

import copy
import os
import random
from collections import Counter

import pytest

from moorage.engine.decisions import Bind
from tests.engine.gangs.arrivals import TEAMS, arrivals, cpu, key_of
from tests.support.builders import GROUP, node, quota
from tests.support.world import World


class Cluster:
    """Checks each decision against the manifests alone."""

    def __init__(self, rng, seed):
        self.room = {f"n{i}": rng.choice([4, 8]) for i in range(rng.randint(2, 5))}
        self.floor = {team: rng.randint(0, 12) for team in TEAMS[:3] if seed % 4}
        self.ceiling = {team: floor + rng.randint(0, 12) for team, floor in self.floor.items()}
        quotas = [quota(t, {"cpu": self.floor[t]}, {"cpu": self.ceiling[t]}) for t in self.floor]
        self.world = World(*(node(n, str(c)) for n, c in self.room.items()), *quotas, seed=seed)
        self.leaving, self.preemptors, self.evictions = [], [], 0

    def pods(self, *, bound=True, staying=False):
        return [
            manifest
            for (kind, key), manifest in self.world.manifests.items()
            if kind == "Pod" and ("nodeName" in manifest["spec"]) == bound
            if not (staying and key in self.leaving)
        ]

    def decide(self):
        world = self.world
        for _ in range(2000):
            if decision := world.engine.decide():
                self.act(decision)
            elif (due := world.engine.next_due()) is not None:
                world.now = max(world.now, due)
            else:
                return
        pytest.fail("the engine never came to rest")

    def act(self, decision):
        parts = self.world.act(decision, evict=False)
        if not isinstance(decision, Bind) and decision.has_writes:
            self.preemptors.append([part.pod.key for part in parts if part.nominated])
            for key in {victim.key for part in parts for victim in part.victims} - {*self.leaving}:
                victim = copy.deepcopy(self.world.manifests["Pod", key])
                victim["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
                self.world.apply(victim)
                self.leaving.append(key)
                self.evictions += 1
            self.world.engine.decision_done(decision)
        self.check()

    def let_one_leave(self, rng):
        key = self.leaving.pop(rng.randrange(len(self.leaving)))
        again = copy.deepcopy(self.world.manifests["Pod", key])
        self.world.delete("Pod", key)
        del again["spec"]["nodeName"], again["metadata"]["deletionTimestamp"]
        again["metadata"]["name"] += "r"
        self.world.apply(again)

    def check(self):
        by_node, by_team, by_gang = Counter(), Counter(), Counter()
        for manifest in self.pods():
            by_node[manifest["spec"]["nodeName"]] += cpu(manifest)
            by_team[manifest["metadata"]["namespace"]] += cpu(manifest)
        assert all(by_node[name] <= room for name, room in self.room.items())
        assert all(by_team[team] <= ceiling for team, ceiling in self.ceiling.items())
        assert sum(by_team[team] for team in self.floor) <= sum(self.floor.values())
        for meta in (manifest["metadata"] for manifest in self.pods(staying=True)):
            if GROUP in meta["labels"]:
                by_gang[f"{meta['namespace']}/{meta['labels'][GROUP]}"] += 1
        for key, count in by_gang.items():
            assert count >= self.world.manifests["PodGroup", key]["spec"]["minMember"], key

    def settle(self, rng):
        for _ in range(200):
            self.decide()
            if self.leaving:
                self.let_one_leave(rng)
                continue
            self.world.now += 11  # past every backoff
            self.decide()
            if not self.leaving:
                return
        pytest.fail("evictions never ended")


@pytest.mark.parametrize("seed", range(int(os.environ.get("MOORAGE_PROPERTY_SEEDS", "100"))))
def test_gangs_stay_whole_quotas_hold_and_the_cluster_settles(seed):
    rng = random.Random(seed)
    cluster = Cluster(rng, seed)
    for manifest in arrivals(rng):
        cluster.world.apply(manifest)
        if rng.random() < 0.5:
            cluster.decide()
        if cluster.leaving and rng.random() < 0.5:
            cluster.let_one_leave(rng)
    cluster.settle(rng)
    assert len(cluster.world.engine.state.nominations) == 0 or cluster.world.now >= 300
    fresh = World(*cluster.world.manifests.values(), seed=seed)
    fresh.settle()
    assert not fresh.evicted
    assert fresh.bound() == cluster.world.bound()


@pytest.mark.parametrize("seed", range(60))
def test_nothing_is_evicted_in_vain(seed):
    """With no rival arriving meanwhile, whoever evicts is then placed."""
    rng = random.Random(seed)
    cluster = Cluster(rng, seed)
    world = cluster.world
    for manifest in arrivals(rng):
        world.apply(manifest)
        while True:
            while not cluster.leaving and (decision := world.engine.decide()):
                cluster.act(decision)
            if not cluster.leaving:
                break
            [nominees], cluster.preemptors = cluster.preemptors, []
            while cluster.leaving:
                world.delete("Pod", cluster.leaving.pop())
            rivals = [each for each in cluster.pods(bound=False) if key_of(each) not in nominees]
            for rival in rivals:
                world.delete("Pod", key_of(rival))
            cluster.decide()
            assert all("nodeName" in world.manifests["Pod", key]["spec"] for key in nominees)
            assert not cluster.leaving
            world.apply(*rivals)
