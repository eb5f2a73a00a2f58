"""Times the engine of whichever checkout is on the path: `python driver.py [PROFILE] < CASES`.

It knows the engine only through that checkout's own `World`, so it runs on other revisions too.
"""

import cProfile
import gc
import json
import sys
import time
from collections import defaultdict
from typing import Any

from tests.support.world import World


class _TimedEngine:
    """Adds up the CPU time of each method, which leaves out `World`'s work on manifests."""

    def __init__(self, engine: object, profiler: cProfile.Profile | None) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self._engine, self._profiler = engine, profiler

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._engine, name)

        def timed(*args: object) -> object:
            started = time.process_time()
            result = self._profiler.runcall(method, *args) if self._profiler else method(*args)
            self.seconds[name] += time.process_time() - started
            return result

        return timed


def _drive(case: dict[str, Any], profiler: cProfile.Profile | None) -> dict[str, object]:
    world = World(*case["cluster"], **case["scheduler"])
    world.decisions()  # a running scheduler has been through its cluster before the jobs come
    engine = world.engine = _TimedEngine(world.engine, profiler)
    gc.collect()
    gc.freeze()  # as the live process does, or the collector would walk the manifests
    world.apply(*case["arrivals"])
    world.decisions()
    seconds = sum(engine.seconds.values())
    return {
        "deciding": seconds - engine.seconds["observe"],
        "seconds": seconds,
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
