"""Runs a scenario through both schedulers and compares every decision."""

import json
import random
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import combinations

from moorage.api.node import NODE
from moorage.api.pod import POD
from tests.differential.case import Case
from tests.differential.cluster_api import ClusterApi, key_of
from tests.differential.directed import isolated
from tests.differential.mirror import Mirror
from tests.differential.oracle import USER, Oracle, is_marker
from tests.differential.scenario import SEED
from tests.support.cluster import connect
from tests.support.devices import gate_flags
from tests.support.proxy import FaultProxy

# Without these, a pod states its own priority and overhead.
_API_SERVER_FLAGS = ["--disable-admission-plugins=Priority,RuntimeClass"]
_SHOWN = 5


@dataclass
class Report:
    compared: Counter = field(default_factory=Counter)
    excused: Counter = field(default_factory=Counter)  # by the name of the difference
    decisive_rules: set = field(default_factory=set)  # and differences
    disagreements: list = field(default_factory=list)


async def compare(fresh_sandbox, scenario):
    """Fail unless the schedulers agree and every rule decided something. Returns the `Report`."""
    flags = _API_SERVER_FLAGS + (gate_flags(scenario.gates) if scenario.gates else [])
    sandbox = fresh_sandbox(api_server_flags=flags)
    async with connect(sandbox.kubeconfig) as client:
        with FaultProxy(sandbox, USER) if scenario.held_writes else nullcontext() as proxy:
            run = _Run(sandbox, ClusterApi(client), scenario, proxy)
            await run.all_rounds()
    report = run.report
    print(f"seed {SEED}: compared {dict(report.compared)}, excused {dict(report.excused)}")
    count, shown = len(report.disagreements), "\n\n".join(report.disagreements[:_SHOWN])
    assert not count, f"{count} disagreements with seed {SEED}, starting with:\n\n{shown}"
    idle = sorted(run.needed - report.decisive_rules)
    assert not idle, f"with seed {SEED}, these never decided anything: {idle}"
    return report


class _Run:
    def __init__(self, sandbox, api, scenario, proxy):
        self.report = Report()
        self._api = api
        self._scenario = scenario
        self.needed = set(scenario.rules)
        self._aims = None  # with directed cases: by pod, the rules that must decide for it
        self._oracle = Oracle(sandbox, api, scenario, proxy)
        self._mirror = Mirror(self._oracle.config_file, scenario.gates)

    async def all_rounds(self):
        await self._oracle.install()
        generator = random.Random(SEED)
        scenario = self._scenario
        if scenario.cases:
            await self._directed_round()
        for number in range(scenario.rounds):
            await scenario.prepare(self._api, generator, number)
            await self._round()

    async def _directed_round(self):
        api, scenario = self._api, self._scenario
        differences = {each.name: each.case for each in scenario.differences}
        self.needed |= differences.keys()
        name = scenario.profiles[0]["schedulerName"]
        manifests, self._aims = isolated({**scenario.cases, **differences}, name)
        await api.create(*manifests)
        await self._round()
        await api.delete(*(each for each in await api.list(POD) if not is_marker(each)))
        await api.delete(*await api.list(NODE))

    async def _round(self):
        mirror, scenario = self._mirror, self._scenario
        snapshot = await self._api.snapshot(mirror.engine.kinds)
        mirror.sync(snapshot)
        pending = {
            key_of(pod): pod
            for pod in snapshot[POD]
            if not pod["spec"].get("nodeName") and not is_marker(pod)
        }
        expected = {key: pod for key, pod in pending.items() if mirror.is_attempted(pod)}
        self.report.compared["rounds"] += 1
        self.report.compared["never attempted"] += len(pending) - len(expected)
        placements = []
        for attempt in await self._oracle.attempts(expected.values(), scenario.binds):
            assert attempt.pod in expected, f"only kube-scheduler attempted {attempt.pod}"
            pod = pending.pop(attempt.pod) if attempt.bound else pending[attempt.pod]
            self._compare(Case(mirror, pod, attempt))
            if attempt.placed:
                placements.append(mirror.place(pod, attempt.node))
            elif attempt.outcome.error or "preemption: 0/" in attempt.outcome.message:
                mirror.drop_nomination(pod)
        if scenario.check:
            await scenario.check(self._api, placements)
        await self._api.delete(*pending.values())

    def _compare(self, case):
        self._count(case.attempt.outcome)
        report, rules = self.report, self._scenario.rules
        aims = set(rules if self._aims is None else self._aims.get(case.attempt.pod, ()))
        if not case.disagreements():
            for name in (aims & rules.keys()) - report.decisive_rules:
                if rules[name](case):
                    report.decisive_rules.add(name)
        elif excuses := self._excuses(case):
            report.excused.update(difference.name for difference in excuses)
            report.decisive_rules |= aims & {difference.name for difference in excuses}
        else:
            lines = case.disagreements(self._applicable(case))
            pod = {"labels": case.pod["metadata"].get("labels"), **case.pod["spec"]}
            report.disagreements.append("\n".join([case.attempt.pod, *lines, json.dumps(pod)]))

    def _excuses(self, case):
        """The fewest differences that account for a disagreement."""
        differences = self._applicable(case)
        for size in range(1, len(differences) + 1):
            for chosen in combinations(differences, size):
                if not case.disagreements(chosen):
                    return chosen
        return [each for each in differences if each.waives and each.waives(case)]

    def _applicable(self, case):
        return [each for each in self._scenario.differences if each.applies(case)]

    def _count(self, theirs):
        compared = self.report.compared
        compared["pods"] += 1
        compared["scores"] += sum(map(len, theirs.scores.values()))
        compared["messages"] += bool(theirs.message)
        compared["preemptions"] += bool(theirs.victims)
        compared["sets of victims"] += len(theirs.victims)
