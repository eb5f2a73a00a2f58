"""Notices OOM kills, and keeps them in a ConfigMap, since they outlast their pods."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from moorage.api.config_map import CONFIG_MAP, ConfigMap
from moorage.api.katalyst.targets import WorkloadKey
from moorage.api.pod import POD, UNFINISHED, Pod
from moorage.controllers.context import Context
from moorage.controllers.katalyst import oom
from moorage.controllers.katalyst.pod_names import pod_pattern
from moorage.controllers.katalyst.workload_loop import WorkloadLoop
from moorage.controllers.katalyst.workloads import Workloads
from moorage.kube.errors import Forbidden, NotFound
from moorage.runtime.controller import Requeue
from moorage.runtime.manager import Manager

NAMESPACE, NAME, KEY = "kube-system", "oom-record", "oom-data"

_RECORD = f"the ConfigMap {NAMESPACE}/{NAME}"
_TRIM_SECONDS = 12 * 3600
_RETRY_SECONDS = 60


class _Record:
    """One for the process, so that its controllers do not undo each other's writes."""

    def __init__(self, manager: Manager) -> None:
        self.kills = oom.Kills(oom.DEFAULT_MAX_RECORDS)
        self.listeners: list[Callable[[Pod], None]] = []
        self._client = manager.client
        self._saving = asyncio.Lock()
        self._tried = False
        self._untrimmed = 0
        manager.informers.of(POD, UNFINISHED).subscribe(self._pod_changed)

    async def load(self) -> None:
        if not self._tried:
            with suppress(Forbidden, ValueError):  # reported when `save` raises them
                await self._read()
            self._tried = True

    async def save(self) -> None:
        async with self._saving:
            record, stored = await self._read()
            if set(wanted := self._trim()) != set(stored):
                await self._write(record, {KEY: oom.encode_kills(wanted)})

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is None:
            return
        with suppress(ValueError):  # a time that is beyond reason
            for kill in oom.kills_of(new):
                if self.kills.add(kill, time.time()):
                    self._untrimmed += 1
                    for listener in self.listeners:
                        listener(new)
        if self._untrimmed > self.kills.limit:  # a standby never saves
            self._trim()

    def _trim(self) -> list[oom.Kill]:
        self._untrimmed = 0
        return self.kills.trim(time.time())

    async def _read(self) -> tuple[ConfigMap | None, list[oom.Kill]]:
        try:
            record = await self._client.get(CONFIG_MAP, NAME, NAMESPACE)
        except NotFound:
            return None, []
        stored = oom.decode_kills(record.data.get(KEY, ""))
        for kill in stored:
            self.kills.add(kill, time.time(), stored=True)
        return record, stored

    async def _write(self, record: ConfigMap | None, data: dict[str, str]) -> None:
        if record is None:
            body = {"metadata": {"name": NAME}, "data": data}
            await self._client.create(CONFIG_MAP, body, NAMESPACE)
        else:
            body = {"metadata": {"resourceVersion": record.metadata.resource_version}, "data": data}
            await self._client.patch(CONFIG_MAP, NAME, body, NAMESPACE)


class OomRecorder:
    """One controller's view. Without the ConfigMap, memory serves.

    `killed` is told of each workload with a new kill.
    """

    def __init__(
        self,
        context: Context,
        workloads: Workloads,
        killed: Callable[[WorkloadKey], None],
        limit: int | None = None,
    ) -> None:
        self._workloads, self._killed = workloads, killed
        self._record = context.shared(_Record)
        self._record.listeners.append(self._pod_killed)
        if limit:
            self._record.kills.limit = limit
        name = f"{context.choice.name}-oom"
        self._loop = WorkloadLoop(
            context, name, workloads, self._save, lambda: [NAME], essential=False
        )

    async def load(self) -> None:
        """Return once the stored kills are known, or known to be out of reach."""
        await self._record.load()

    def kills(self, key: WorkloadKey) -> oom.KilledAt:
        pattern = pod_pattern(key, (pod.metadata.name for pod in self._workloads.pods(key)))
        return self._record.kills.largest(key.namespace, pattern, time.time())

    def _pod_killed(self, pod: Pod) -> None:
        self._loop.wake(NAME)
        for key in self._workloads.of_pod(pod):
            self._killed(key)

    async def _save(self, _: str) -> Requeue:
        needs = self._workloads.needs
        try:
            await self._record.save()
        except Forbidden as error:
            needs.lack(_RECORD, f"allow get, create and patch on it: {error}")
        except ValueError as error:
            needs.lack(_RECORD, f"{KEY} is unreadable; mend or remove it: {error}")
        else:
            needs.have(_RECORD)
            return Requeue(_TRIM_SECONDS)
        return Requeue(_RETRY_SECONDS)
