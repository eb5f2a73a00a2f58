"""A simulated cluster in motion: pods arrive, get nodes, leave and come back."""

from collections import Counter
from collections.abc import Callable, Collection

from msgspec.structs import replace

from moorage.api.meta import format_time
from moorage.api.node import NODE
from moorage.api.pod import POD, Pod
from moorage.engine.engine import Engine
from moorage.engine.shape import PodInfo
from moorage.simulate import lifecycle
from moorage.simulate.clock import VirtualClock
from moorage.simulate.devices import release_claims_of
from moorage.simulate.driver import Driver
from moorage.simulate.findings import Findings
from moorage.simulate.groups import Groups
from moorage.simulate.history import Stay
from moorage.simulate.load import Scenario
from moorage.simulate.outcome import Outcome
from moorage.simulate.plugins import start_plugins
from moorage.simulate.progress import Progress
from moorage.simulate.volumes import VirtualStorage

MOST_RETURNS = 100  # or two pods that evict each other would never let a run end


class Simulation(Driver):
    def __init__(
        self,
        engine: Engine,
        scenario: Scenario,
        clock: VirtualClock,
        findings: Findings,
        progress: Progress,
    ) -> None:
        outcome = Outcome(scenario.objects[NODE], {})
        super().__init__(engine, VirtualStorage(engine, findings), outcome)
        self.scenario = scenario
        self.clock = clock
        self.findings = findings
        self.progress = progress
        self.groups = Groups(engine, scenario)
        self.stays: dict[str, Stay] = {}  # of the pods that are there now
        self.is_timed = False  # pods are dated, and run once they are bound
        self.remakes_pods = False
        self.on_start: Callable[[Stay], None] = lambda _: None
        self.describe: Callable[[], str] = self._describe
        self._returning: list[Pod] = []
        self._returns: Counter[str] = Counter()

    def start(self, later: Collection[str] = ()) -> None:
        """Show the engine the input, but for the pods with these keys."""
        start_plugins(self.engine, self.findings)
        pods = [pod for pod in self.scenario.pods if pod.key not in later]
        self.groups.withhold((pod for pod in self.scenario.pods if pod.key in later), pods)
        for kind in self.engine.kinds:
            for item in self.scenario.objects.get(kind, ()):
                if (kind, item.key) not in self.groups.withheld:
                    self.engine.observe(kind, None, item)
        for pod in pods:
            self.arrive(pod)
        self.storage.prepare(self.scenario.pods, self.scenario.settled)

    def arrive(self, pod: Pod) -> None:
        now = self.clock.unix_time() if self.is_timed else None
        self.groups.make_for(pod, now)
        if now is not None and not pod.spec.node_name:
            pod = replace(pod, metadata=replace(pod.metadata, creation_timestamp=format_time(now)))
        elif now is not None and not pod.status.phase:
            pod = lifecycle.running(pod, now)
        self.engine.observe(POD, None, pod)
        entry = self.engine.queue.entries.get(pod.metadata.uid)
        info = entry.pod if entry else self.engine.cluster.placed(pod.metadata.uid)
        self.outcome.pods[(info or pod).key] = pod  # `info` has the text already, so share it
        if info:
            stay = self.stays[info.key] = Stay(pod, info.shape.requests, self.clock.now)
            self.outcome.history.append(stay)
            if pod.spec.node_name:
                self._start(stay, pod.spec.node_name)

    def decide(self) -> None:
        """Do all that can be done at this moment."""
        self.decide_ready_pods()
        while self._returning:
            pods, self._returning = self._returning, []
            for pod in pods:
                self.arrive(pod)
            self.storage.prepare_for(pods)
            self.decide_ready_pods()

    def settle(self) -> None:
        """Decide until nothing more can happen without a change from outside."""
        self.decide()
        while (due := self.engine.next_due()) is not None:
            self.clock.now = max(self.clock.now, due)
            self.decide()

    def finish(self, stay: Stay) -> None:
        info = self.engine.cluster.placed(stay.pod.metadata.uid)
        assert info is not None
        done = lifecycle.succeeded(info.pod)
        self.engine.observe(POD, info.pod, done)
        release_claims_of(self.engine, info)
        self.storage.delete_ephemeral_claims(done)
        self.groups.leave(done)
        stay.finished, stay.ended = True, self.clock.now
        del self.stays[info.key]
        self.outcome.gone.add(info.key)

    def delete(self, pod: PodInfo) -> None:
        super().delete(pod)
        self.stays.pop(pod.key).ended = self.clock.now
        comes_back = self.remakes_pods and lifecycle.is_made_again(pod.pod)
        if comes_back and self._returns[pod.key] == MOST_RETURNS:
            self.findings.note(f"pods were given up after {MOST_RETURNS} evictions", pod.key)
            comes_back = False
        if comes_back:
            self._returns[pod.key] += 1
            self.storage.delete_ephemeral_claims(pod.pod)
            self._returning.append(lifecycle.unplaced(pod.pod))
            self.outcome.returned.add(pod.key)
        else:
            self.outcome.gone.add(pod.key)
            if self.remakes_pods:
                self.groups.leave(pod.pod)

    def bind(self, pod: PodInfo, bound: Pod) -> None:
        if self.is_timed:
            bound = lifecycle.running(bound, self.clock.unix_time())
        stay = self.stays[pod.key]
        stay.obstacle = self.outcome.unschedulable.get(pod.key, "")
        super().bind(pod, bound)
        self._start(stay, bound.spec.node_name)

    def after_decision(self) -> None:
        self.progress.tick(self.describe)

    def _start(self, stay: Stay, node: str) -> None:
        stay.started, stay.node = self.clock.now, node
        self.on_start(stay)

    def _describe(self) -> str:
        placed, waiting = len(self.outcome.placements), len(self.engine.queue.entries)
        return f"{placed:,} pods placed, {waiting:,} waiting"
