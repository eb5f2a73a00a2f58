"""How a controller says that it lacks a CRD, a right or a data source."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import structlog

from moorage.api.access import Access, missing_right
from moorage.api.meta import Kind, Object
from moorage.controllers.context import Context
from moorage.kube.informer import Informer

T = TypeVar("T", bound=Object)

log = structlog.get_logger()

_POLL_SECONDS = 0.25


class Needs:
    """One for a controller. What it lacks is logged once, and listed in `/readyz?verbose`.

    `arrived` is called when something that it lacked is there, so that it can queue its keys again.
    """

    def __init__(self, context: Context, arrived: Callable[[], None] = lambda: None) -> None:
        self._manager, self._name = context.manager, context.choice.name
        self._arrived = [arrived]
        self._informers: list[Informer[Any]] = []
        self._lacking: set[str] = set()
        self._manager.health.add_note(self._name, self._note, "readyz")
        self._manager.add(f"the needs of {self._name}", self)

    def on_arrival(self, arrived: Callable[[], None]) -> None:
        self._arrived.append(arrived)

    def informer(self, kind: Kind[T], *, essential: bool = True) -> Informer[T]:
        """The shared informer of a kind that is `optional` and `may_be_forbidden`.

        Its store is empty while it is not `served`, which is reported without further calls.
        While the role forbids an `essential` one, the process is not ready.
        """
        informer = self._manager.informers.of(kind)
        self._informers.append(informer)
        if essential:
            self.any_of(lambda: [informer])
        return informer

    def any_of(self, informers: Callable[[], Iterable[Informer[Any]]]) -> None:
        """The process is not ready while the role forbids all of these that the cluster serves."""
        self._manager.rights.require_any_of(informers)

    def lack(self, what: str, detail: str = "") -> None:
        """Anyone may read `what`, such as "Prometheus". Only the log has `detail`: the fix."""
        if what not in self._lacking:
            self._lacking.add(what)
            log.warning(
                "A controller lacks something", controller=self._name, lacks=what, fix=detail
            )

    def have(self, what: str) -> None:
        if what in self._lacking:
            self._lacking.remove(what)
            log.info("A controller has what it lacked", controller=self._name, has=what)
            for arrived in self._arrived:
                arrived()

    async def keep_warm(self) -> None:
        while True:
            self._check_kinds()
            await asyncio.sleep(_POLL_SECONDS)

    async def lead(self, stopping: asyncio.Event) -> None:
        self._check_kinds()
        await stopping.wait()

    def _check_kinds(self) -> None:
        for informer in self._informers:
            crd, right = f"the CRD {informer.kind!r}", missing_right([informer.kind])
            if informer.served:
                self.have(crd)
                self.have(right)
            elif informer.access is Access.FORBIDDEN:
                self._lacking.discard(crd)
                self.lack(right, "grant what `moorage doctor` prints")
            else:
                self._lacking.discard(right)
                fix = "install it, as `moorage crds katalyst` can, and allow list and watch on it"
                self.lack(crd, fix)

    def _note(self) -> str | None:
        self._check_kinds()
        return f"lacks {' and '.join(sorted(self._lacking))}" if self._lacking else None
