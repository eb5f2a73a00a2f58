"""The live half of users' plugins: fetching, `after_bind`, and their metrics."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from functools import cache
from weakref import WeakKeyDictionary

import structlog
from prometheus_client import Histogram
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from moorage.custom.runner import Runner, Runners
from moorage.custom.stages import Custom
from moorage.custom.viewing import pod_view
from moorage.engine import PodError
from moorage.engine.decisions import Placement
from moorage.engine.engine import Engine
from moorage.runtime.engine_lock import EngineLock
from moorage.runtime.manager import Manager

_POLL_SECONDS = 0.25
_RETRY_SECONDS = 5.0
_HOOKS_AT_ONCE = 16
_MOST_WAITING = 20_000

log = structlog.get_logger()


class CustomPlugins(Collector):
    """Standbys fetch too, so that they have data when they take over."""

    def __init__(self, manager: Manager, engine: Engine, wake: Callable[[], None]) -> None:
        self._engine = engine
        self._wake = wake
        self._dry_run = manager.client.dry_run
        registry = manager.registry
        self._runners = runners = engine.cluster.shared(Runners)
        self._due: WeakKeyDictionary[Runner, float] = WeakKeyDictionary()
        self._bound: asyncio.Queue[tuple[Runner, Placement]] = asyncio.Queue(_MOST_WAITING)
        durations = Histogram(
            "scheduler_plugin_execution_duration_seconds",
            "One call to a user's plugin, for all the nodes that it is asked about.",
            ["plugin", "extension_point", "status"],
            buckets=[0.00001 * 3**step for step in range(14)],
            registry=registry,
        )
        series = cache(durations.labels)
        runners.on_call = lambda name, stage, status, took: series(name, stage, status).observe(
            took
        )
        runners.on_set_aside = lambda runner: log.error(
            "A plugin is too slow", plugin=runner.source.name, err=runner.why_set_aside
        )
        registry.register(self)

    def collect(self) -> Iterator[Metric]:
        aside: dict[str, bool] = {}
        for runner in self._runners.all():
            name = runner.source.name
            aside[name] = aside.get(name, False) or runner.is_set_aside
        family = GaugeMetricFamily(
            "moorage_plugin_set_aside", "1 after it overran its deadline.", labels=["plugin"]
        )
        for name, value in aside.items():
            family.add_metric([name], value)
        yield family

    def bound(self, placement: Placement) -> None:
        for plugin in () if self._dry_run else placement.profile.enabled:
            if isinstance(plugin, Custom) and "after_bind" in plugin.source.hooks:
                if self._bound.full():
                    log.warning("Skipping after_bind", plugin=plugin.name, pod=placement.pod.key)
                else:
                    self._bound.put_nowait((plugin.runner, placement))

    async def keep_warm(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(_HOOKS_AT_ONCE):
                tasks.create_task(self._tell_of_bindings())
            while True:
                self._start_fetches(tasks)
                await asyncio.sleep(_POLL_SECONDS)

    async def lead(self, stopping: asyncio.Event) -> None:
        await stopping.wait()

    def _start_fetches(self, tasks: asyncio.TaskGroup) -> None:
        """A new conf may bring new runners, and drop old ones."""
        for runner in self._runners.all():
            if "fetch" in runner.source.hooks and time.monotonic() >= self._due.get(runner, 0.0):
                self._due[runner] = math.inf
                tasks.create_task(self._fetch(runner))

    async def _fetch(self, runner: Runner) -> None:
        every, before = runner.source.hooks["fetch"].mark.every, runner.fetch_failure
        if await runner.fetch() or runner.fetch_failure != before:
            await self._engine.cluster.shared(EngineLock).free()
            self._engine.observe_external()
            self._wake()
        if runner.fetch_failure:
            log.warning(
                "A plugin cannot fetch", plugin=runner.source.name, err=runner.fetch_failure
            )
            every = min(every, _RETRY_SECONDS)
        self._due[runner] = time.monotonic() + every

    async def _tell_of_bindings(self) -> None:
        while True:
            runner, placement = await self._bound.get()
            try:
                await runner.call_aside("after_bind", pod_view(placement.pod), placement.node)
            except PodError as error:
                name, pod = runner.source.name, placement.pod.key
                log.warning("A plugin failed after a binding", plugin=name, pod=pod, err=str(error))
