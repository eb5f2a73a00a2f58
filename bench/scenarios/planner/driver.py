"""Times the engine of whichever checkout is on the path: `python driver.py [PROFILE] < CASES`.

It knows the engine only through that checkout's own `World`, so it runs on other revisions too.
"""

import cProfile
import gc
import json
import sys
import time
from collections import deque
from collections.abc import Callable
from itertools import islice
from typing import Any

from tests.support.world import World

_SLICE = 50  # decisions between one lot of changes and the next, as in a live drain


class _TimedEngine:
    """Adds up the engine's CPU time. It works in slices, apart from `World`'s work on manifests."""

    def __init__(self, engine: Any, profiler: cProfile.Profile | None) -> None:
        self.deciding = self.observing = 0.0
        self._engine, self._profiler = engine, profiler
        self._changes: list[tuple[Callable[..., object], tuple[object, ...]]] = []
        self._decisions: deque[object] = deque()

    def __getattr__(self, name: str) -> Callable[..., None]:
        """Any other call tells it of a change. Revisions differ in their names for those."""
        return lambda *args: self._changes.append((getattr(self._engine, name), args))

    def decide(self) -> object:
        if not self._decisions:
            changes, self._changes = self._changes, []
            self.observing += self._timed(lambda: [method(*args) for method, args in changes])
            made = islice(iter(self._engine.decide, None), _SLICE)
            self.deciding += self._timed(lambda: self._decisions.extend(made))
        return self._decisions.popleft() if self._decisions else None

    def next_due(self) -> object:
        return self._engine.next_due()

    def _timed(self, work: Callable[[], object]) -> float:
        started = time.process_time()
        self._profiler.runcall(work) if self._profiler else work()
        return time.process_time() - started


def _drive(case: dict[str, Any], profiler: cProfile.Profile | None) -> dict[str, object]:
    world = World(*case["cluster"], **case["scheduler"])
    world.decisions()  # a running scheduler has been through its cluster before the jobs come
    engine = world.engine = _TimedEngine(world.engine, profiler)
    gc.collect()
    gc.freeze()  # as the live process does, or the collector would walk the manifests
    gc.set_threshold(20_000)  # likewise
    world.apply(*case["arrivals"])
    world.decisions()
    return {
        "deciding": engine.deciding,
        "seconds": engine.deciding + engine.observing,
        "placements": world.bound(),
        "evicted": world.evicted,
    }


if __name__ == "__main__":
    warm_up, measured = json.load(sys.stdin)
    results, sys.stdout = sys.stdout, sys.stderr  # the engine may log
    _drive(warm_up, None)
    profiler = cProfile.Profile() if sys.argv[1:] else None
    json.dump(_drive(measured, profiler), results)
    if profiler:
        profiler.dump_stats(sys.argv[1])
