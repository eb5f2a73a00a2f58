"""Telling a Shoot's owner what happened, in events and in `status.lastOperation`."""

import time
from typing import Any

import structlog

from moorage.api.gardener import releases
from moorage.api.gardener.shoot import SHOOT, ShootSummary
from moorage.api.meta import format_time
from moorage.controllers.shoot.garden import Garden
from moorage.controllers.status_writer import StatusWriter
from moorage.kube.errors import Conflict, Forbidden, KubeError
from moorage.runtime import logs
from moorage.runtime.correlation import EventType, Reference
from moorage.runtime.event_api import truncate
from moorage.runtime.manager import Manager

_FAILED = releases.FAILURE_PREFIXES[releases.FAILURE_IN_STATUS]
_DESCRIPTION_BYTES = 128 * 1024  # enough for a thousand Seeds' reasons, and far below etcd's limit

log = structlog.get_logger()


class Reporter:
    def __init__(self, manager: Manager, garden: Garden) -> None:
        self._manager, self._garden = manager, garden
        self._status = StatusWriter(manager.client, SHOOT)
        self._told_of_role = False

    def changed(self, key: str) -> None:
        self._status.changed(key)

    def placed(self, shoot: ShootSummary, seed: str) -> None:
        logs.verbose(2, "Scheduled a Shoot", shoot=shoot.key, seed=seed)
        note = releases.as_of(self._garden.release, releases.SUCCESS_NOTES).format(seed)
        self._event(shoot, "Normal", "SchedulingSuccessful", note)

    def warn(self, shoot: ShootSummary, cause: str) -> str:
        """Record an event, and return its whole text."""
        prefix = releases.as_of(self._garden.release, releases.FAILURE_PREFIXES)
        text = truncate(prefix.format(shoot.metadata.name) + cause, _DESCRIPTION_BYTES)
        self._event(shoot, "Warning", "SchedulingFailed", text)
        return text

    async def failed(self, shoot: ShootSummary, cause: str) -> bool:
        """Return False if the status must wait for the cache to catch up."""
        text = self.warn(shoot, cause)
        if self._garden.release < releases.FAILURE_IN_STATUS or shoot.pending_because == text:
            return True
        operation = {"type": "Create", "state": "Pending", "progress": 0, "description": text}
        try:
            return await self._write(
                shoot, operation | {"lastUpdateTime": format_time(time.time())}
            )
        except KubeError as error:
            log.warning("Could not write a Shoot's status", shoot=shoot.key, err=str(error))
            return True

    def is_outdated(self, shoot: ShootSummary) -> bool:
        """A binding clears the report of a failure, but a plain update leaves it."""
        placed = bool(shoot.spec.seed_name)
        writes_status = not self._garden.args.old_rules
        return placed and writes_status and shoot.pending_because.startswith(_FAILED)

    async def clear(self, shoot: ShootSummary) -> None:
        await self._write(shoot, None)

    async def _write(self, shoot: ShootSummary, operation: dict[str, Any] | None) -> bool:
        try:
            written = await self._status.write(shoot, {"lastOperation": operation})
        except Conflict:
            return False
        except Forbidden as error:
            if not error.is_of_role:
                raise
            if not self._told_of_role:
                log.warning("Failures are told in events alone", err=str(error))
            self._told_of_role = True
            return True
        return written or self._manager.client.dry_run

    def _event(self, shoot: ShootSummary, type: EventType, reason: str, note: str) -> None:
        self._manager.events.record(
            Reference.to(SHOOT, shoot),
            type,
            reason,
            "Reconcile",
            note,
            controller=releases.as_of(self._garden.release, releases.EVENT_SOURCES),
            once=type == "Normal",
        )
