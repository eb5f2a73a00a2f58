"""Takes up a changed conf file, on standbys too."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

import structlog

from moorage.errors import UserError
from moorage.runtime.engine_lock import EngineLock

log = structlog.get_logger()


class ConfWatch:
    """It polls by path, so it needs no help to follow a ConfigMap's swap of symlinks."""

    pause = 0.5

    def __init__(
        self,
        path: Path,
        lock: EngineLock,
        reload: Callable[[Path], Sequence[str] | None],
        wake: Callable[[], None],
    ) -> None:
        """`reload` gives warnings, or None if the file means what it did, or a `UserError`."""
        self._path, self._lock, self._reload, self._wake = path, lock, reload, wake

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
        try:
            warnings = self._reload(self._path)
        except UserError as error:
            log.error("Keeping the previous conf", err=str(error))
        except Exception:  # a plugin from a folder may raise anything
            log.exception("Keeping the previous conf", file=str(self._path))
        else:
            if warnings is not None:
                log.info("Reloaded the conf", file=str(self._path))
                self._wake()
            for warning in warnings or ():
                log.warning(warning)
