"""Collects nodes' usage for the plugins that read it."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

import structlog

from moorage.engine import Cluster
from moorage.kube.client import Client
from moorage.plugins.volcano.framework.tiers import ActiveTiers
from moorage.plugins.volcano.nodes.node_usage import NodeUsage, Reading, UsageReader
from moorage.runtime.engine_lock import EngineLock
from moorage.scheduler.volcano.usage_settings import UsageSettings, usage_settings
from moorage.scheduler.volcano.usage_sources import Source, UsageError, source_for

log = structlog.get_logger()


class UsageCollector:
    def __init__(
        self,
        cluster: Cluster,
        client: Client,
        metrics: Callable[[], Mapping[str, str]],
        wake: Callable[[], None],
    ) -> None:
        """`metrics` gives that part of the conf in force. `wake` wakes the scheduler's loop."""
        self._cluster = cluster
        self._client = client
        self._metrics = metrics
        self._wake = wake
        self._active = cluster.shared(ActiveTiers)
        self._usage = cluster.index(NodeUsage)

    async def lead(self, stopping: asyncio.Event) -> None:
        """Start afresh whenever a new conf changes what is wanted."""
        async with asyncio.TaskGroup() as tasks:
            while not stopping.is_set():
                wanted = self._wanted()
                collecting = tasks.create_task(self._follow(usage_settings(wanted[0]), wanted[1]))
                while self._wanted() == wanted and not stopping.is_set():
                    with suppress(TimeoutError):
                        period = self._active.tiers.policy.period
                        await asyncio.wait_for(stopping.wait(), min(period, 1.0))
                collecting.cancel()

    def _readers(self) -> list[UsageReader]:
        return [plugin for plugin in self._active.tiers.plugins if isinstance(plugin, UsageReader)]

    def _wanted(self) -> tuple[Mapping[str, str], set[float]]:
        return self._metrics(), {reader.window for reader in self._readers()}

    async def _follow(self, settings: UsageSettings, windows: set[float]) -> None:
        for warning in settings.warnings:
            log.warning("A problem in the conf's metrics", err=warning)
        if not settings.type or not windows:
            if windows:
                log.warning("usage and rescheduling do nothing until the conf has metrics.type")
            await self._record({})
            return
        source = source_for(settings, self._client)
        while True:
            started = time.monotonic()
            await self._collect(source, windows)
            # After a slow answer, wait at least as long as it took.
            await asyncio.sleep(max(settings.interval, time.monotonic() - started))

    async def _collect(self, source: Source, windows: set[float]) -> None:
        try:
            found = {window: await source.read(window) for window in windows}
        except UsageError as error:
            log.warning("Cannot read nodes' usage; the last readings stay a while", err=str(error))
            return
        nodes = self._cluster.rows.keys()
        if nodes and all(nodes.isdisjoint(readings) for readings in found.values()):
            log.warning("The metrics source knows no node by its name; check its labels")
        await self._record(found)

    async def _record(self, found: Mapping[float, Mapping[str, Reading]]) -> None:
        await self._cluster.shared(EngineLock).free()
        self._usage.record(found)
        for reader in self._readers():
            reader.review()
        self._wake()
