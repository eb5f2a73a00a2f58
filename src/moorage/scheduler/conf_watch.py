"""Takes up a changed configuration or Volcano conf, on standbys too."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

import structlog
from prometheus_client import CollectorRegistry, Gauge

from moorage.errors import UserError
from moorage.runtime.engine_lock import EngineLock

log = structlog.get_logger()


def reload_gauge(registry: CollectorRegistry) -> Gauge:
    text = "0 while the file's last edit is refused, and an earlier version is in force."
    return Gauge("moorage_config_last_reload_successful", text, ["file"], registry=registry)


class ConfWatch:
    """It polls by path, so it needs no help to follow a ConfigMap's swap of symlinks."""

    pause = 0.5

    def __init__(
        self,
        path: Path,
        lock: EngineLock,
        reload: Callable[[Path], Sequence[str] | None],
        wake: Callable[[], None],
        gauge: Gauge,
    ) -> None:
        """`reload` gives warnings, or None if the file means what it did, or a `UserError`."""
        self._path, self._lock, self._reload, self._wake = path, lock, reload, wake
        self._is_sound = gauge.labels(str(path))
        self._is_sound.set(1)

    async def lead(self, stopping: asyncio.Event) -> None:
        await stopping.wait()

    async def keep_warm(self) -> None:
        seen = taken = object()
        while True:
            last, seen = seen, self._stamp()
            if seen == last != taken:  # unchanged since the last poll: half a conf may be valid
                taken = seen
                await self._lock.free()
                self._take_up()
            await asyncio.sleep(self.pause)

    def _stamp(self) -> object:
        try:
            facts = self._path.stat()
        except OSError as error:
            return error.errno
        return facts.st_ino, facts.st_size, facts.st_ctime_ns

    def _take_up(self) -> None:
        self._is_sound.set(0)
        try:
            warnings = self._reload(self._path)
        except UserError as error:
            log.error("Keeping the previous conf", err=str(error))
        except Exception:  # a plugin from a folder may raise anything
            log.exception("Keeping the previous conf", file=str(self._path))
        else:
            self._is_sound.set(1)
            if warnings is not None:
                log.info("Reloaded the conf", file=str(self._path))
                self._wake()
            for warning in warnings or ():
                log.warning(warning)
