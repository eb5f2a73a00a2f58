"""Deletes the Numatopology of a node that has gone, since its exporter went with it."""

import time
from contextlib import suppress

from moorage.api.meta import parse_time
from moorage.api.node import NODE, Node
from moorage.api.numatopology import NUMATOPOLOGY, Numatopology
from moorage.kube import errors
from moorage.runtime.controller import Controller, Requeue, own_key
from moorage.runtime.manager import Manager

_GRACE_SECONDS = 300.0  # for one whose node was never seen, and so may yet come


class NumatopologySweeper:
    def __init__(self, manager: Manager) -> None:
        self._client = manager.client
        self._orphaned: set[str] = set()  # their nodes were seen to go
        controller: Controller[str] = Controller(manager, "numatopology", self._sweep)
        reports = controller.watch(NUMATOPOLOGY, own_key, changed=lambda old, new: False)
        nodes = controller.watch(NODE, own_key, changed=lambda old, new: False)
        self._reports, self._nodes = reports.store, nodes.store
        reports.subscribe(self._report_changed)
        nodes.subscribe(self._node_changed)

    def _report_changed(self, old: Numatopology | None, new: Numatopology | None) -> None:
        if old is not None and new is None:
            self._orphaned.discard(old.key)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old is not None and new is None and old.key in self._reports:
            self._orphaned.add(old.key)

    async def _sweep(self, name: str) -> Requeue | None:
        report = self._reports.get(name)
        if report is None or name in self._nodes:
            return None
        wait = parse_time(report.metadata.creation_timestamp) + _GRACE_SECONDS - time.time()
        if wait > 0 and name not in self._orphaned:
            return Requeue(wait)
        try:
            await self._client.get(NODE, name)  # it may be back, with the watch behind
        except errors.NotFound:
            with suppress(errors.NotFound):
                await self._client.delete(NUMATOPOLOGY, name, uid=report.metadata.uid)
        return None
