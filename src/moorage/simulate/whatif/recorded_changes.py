"""What happens in a recording's replay at a fixed time, whatever the scheduler does."""

from collections import deque

from msgspec.structs import replace

from moorage.api.node import NODE
from moorage.simulate.history import Absence, Stay
from moorage.simulate.recordings.playback import Change
from moorage.simulate.simulation import Simulation


class Changes:
    """With no recording there are none."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        playback = simulation.scenario.playback
        changes, deletions = (playback.changes, playback.deletions) if playback else ([], {})
        kinds = simulation.engine.kinds
        read = (change for change in changes if change.kind in kinds)
        self._changes = deque(sorted(read, key=lambda change: change.at))
        self._deletions = deque(sorted((at, key) for key, at in deletions.items()))
        self._absent: dict[str, float] = {}  # since when each of these nodes is
        self._left_on: dict[str, list[Stay]] = {}  # each, as it went

    def next_times(self) -> list[float]:
        return [queue[0][0] for queue in (self._changes, self._deletions) if queue]

    def change_objects(self) -> None:
        while self._changes and self._changes[0].at <= self._simulation.clock.now:
            self._apply(self._changes.popleft())

    def delete_pods(self) -> None:
        simulation = self._simulation
        while self._deletions and self._deletions[0][0] <= simulation.clock.now:
            stay = simulation.stays.get(self._deletions.popleft()[1])
            if stay and stay.node:
                simulation.finish(stay)
            elif stay:
                stay.is_withdrawn = True
                simulation.discard(stay)

    def close(self) -> None:
        """Reports speak of every node, so those that are not there come back, cordoned."""
        for node in self._simulation.outcome.nodes:
            if node.key in self._absent:
                self._note_return(node.key)
                closed = replace(node, spec=replace(node.spec, unschedulable=True))
                self._simulation.engine.observe(NODE, None, closed)

    def _apply(self, change: Change) -> None:
        """A node that goes evicts nothing: the replay may have put pods where there were none."""
        simulation, cluster = self._simulation, self._simulation.engine.cluster
        kind, key, new = change.kind, change.key, change.manifest and change.manifest.decoded
        if kind is not NODE:
            old = cluster.objects(kind).get(key)
        elif key in simulation.drained or key in simulation.removed:
            return
        else:
            old = None if (row := cluster.node_row(key)) is None else cluster.nodes[row]
            if new is None:
                self._absent.setdefault(key, simulation.clock.now)
                pods = cluster.pods[row].values() if row is not None else ()
                self._left_on[key] = [simulation.stays[pod.key] for pod in pods]
            elif key in self._absent:
                self._note_return(key)
        if old or new:
            simulation.engine.observe(kind, old, new)

    def _note_return(self, node: str) -> None:
        """Its room counts as there for as long as a pod stayed on it."""
        absences, since = self._simulation.outcome.absences, self._absent.pop(node)
        now = self._simulation.clock.now
        ends = (now if stay.ended is None else stay.ended for stay in self._left_on.pop(node, ()))
        absences.append(Absence(node, max([since, *ends]), now))
