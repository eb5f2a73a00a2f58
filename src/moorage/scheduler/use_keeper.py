"""Keeps the queues' recent use in a ConfigMap beside the Lease, so that it outlasts a leader."""

import asyncio
import contextlib
from collections.abc import Callable

import msgspec
import structlog

from moorage.api.config_map import CONFIG_MAP
from moorage.engine import Cluster
from moorage.kube.client import Client
from moorage.kube.errors import KubeError, NotFound
from moorage.kube.paths import object_path
from moorage.plugins.queues.ledger import QueueLedger
from moorage.plugins.queues.stored_use import KEY, config_map_name, stored_in
from moorage.runtime.engine_lock import EngineLock
from moorage.runtime.settings import LeaderElectionSettings

log = structlog.get_logger()


class UseKeeper:
    """It writes only over what it has just understood, and no failure stops scheduling."""

    pause = 60.0
    timeout = 5.0  # twice this fits in the time that a leader has to stop

    def __init__(
        self,
        client: Client,
        cluster: Cluster,
        election: LeaderElectionSettings,
        wake: Callable[[], None],
    ) -> None:
        self._client, self._wake = client, wake
        self._ledger, self._lock = cluster.index(QueueLedger), cluster.shared(EngineLock)
        self._name, self._namespace = config_map_name(election.lease_name), election.lease_namespace
        self._is_restored = False
        self._problem = ""

    async def restore(self) -> None:
        """Call before the first decision. If it fails, `lead` tries again."""
        await self._exchange(writes=False)

    async def keep_warm(self) -> None:
        """A standby counts use too, and nothing else need read its ledger."""
        while True:
            await asyncio.sleep(self.pause)
            await self._lock.free()
            self._ledger.refresh()

    async def lead(self, stopping: asyncio.Event) -> None:
        writes = not self._client.dry_run
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self.pause):
                    await stopping.wait()
            is_last = stopping.is_set()
            if writes or not self._is_restored:
                await self._exchange(writes=writes)
            if is_last:
                return

    async def _exchange(self, *, writes: bool) -> None:
        problem, place = "", f"{self._namespace}/{self._name}"
        try:
            async with asyncio.timeout(self.timeout):
                version = await self._read()
                if writes:
                    await self._write(version)
        except (KubeError, ValueError, TimeoutError) as error:
            problem = str(error) or f"no answer in {self.timeout:g}s"
        if problem and problem != self._problem:
            log.warning("Queues' recent use is kept only in memory", configMap=place, err=problem)
        elif self._problem and not problem:
            log.info("Queues' recent use is kept in the cluster again", configMap=place)
        self._problem = problem

    async def _read(self) -> str:
        """Gives the ConfigMap's resource version, if there is one."""
        stored, version = None, ""
        with contextlib.suppress(NotFound):
            found = await self._client.get(CONFIG_MAP, self._name, self._namespace)
            stored, version = stored_in(found), found.metadata.resource_version
        if stored and not self._is_restored:
            await self._lock.free()
            self._ledger.restore(stored)
            self._wake()
        self._is_restored = True
        return version

    async def _write(self, version: str) -> None:
        """By server-side apply, the one way to create an object that RBAC can limit by name."""
        await self._lock.free()
        body = {
            "apiVersion": CONFIG_MAP.api_version,
            "kind": CONFIG_MAP.name,
            "metadata": {"name": self._name, "resourceVersion": version},
            "data": {KEY: msgspec.json.encode(self._ledger.to_store()).decode()},
        }
        await self._client.request(
            "PATCH",
            object_path(CONFIG_MAP, self._name, self._namespace),
            body,
            params={"fieldManager": "moorage", "force": "true"},
            content_type="application/apply-patch+yaml",
        )
