"""Runs a user's controller on the common work queue, each call on a thread of its own."""

import asyncio
import time
from functools import partial

import structlog

from moorage.api.meta import Object
from moorage.controllers.context import Context
from moorage.controllers.custom.client import BlockingClient
from moorage.custom import answers
from moorage.custom.failures import explain
from moorage.custom.objects import Manifest, Objects, as_manifest
from moorage.custom.worker import IO_SECONDS, Failed, Overrun, run_aside
from moorage.kube.errors import Conflict, KubeError
from moorage.kube.informer import Informer
from moorage.runtime.controller import Controller, Requeue, Unfinished, own_key

log = structlog.get_logger()


class _Whole(Object, frozen=True):
    """A model of its own gives it an informer that no built-in controller has started."""


def _every_object(_: Object) -> bool:
    return True


class CustomController(Controller[str]):
    call_seconds = IO_SECONDS
    grace_seconds = 3.0  # for the calls under way at a stop
    discovery_seconds = 5.0

    def __init__(self, context: Context) -> None:
        manager, choice = context.manager, context.choice
        assert choice.source is not None
        self._context, self._source = context, choice.source
        self._hook = choice.source.hooks["controller"]
        self._objects = Objects(manager.client)
        self._informer: Informer[_Whole] | None = None
        every = self._hook.mark.every
        super().__init__(
            manager, choice.name, self._reconcile_key, workers=choice.workers, resync_seconds=every
        )

    async def lead(self, stopping: asyncio.Event) -> None:
        async with asyncio.TaskGroup() as tasks:
            work = tasks.create_task(super().lead(stopping))
            finding = tasks.create_task(self._watch_once_served())
            await stopping.wait()
            finding.cancel()
            await asyncio.wait([work], timeout=self.grace_seconds)
            work.cancel()

    async def _watch_once_served(self) -> None:
        (api_version, kind), said = self._hook.mark.watches, ""
        while True:
            why = "the cluster does not serve it"
            try:
                self._informer = await self.watch_discovered(api_version, kind, _Whole, own_key)
            except KubeError as error:
                why = str(error)
            if self._informer is not None:
                self._informer.widen(keep_raw=_every_object)
                return
            if why != said:
                about = {"controller": self._source.name, "kind": f"{api_version} {kind}"}
                log.warning("Waiting for a controller's kind", **about, err=why)
            said = why
            await asyncio.sleep(self.discovery_seconds)

    async def _reconcile_key(self, key: str) -> Requeue | None:
        informer = self._informer
        assert informer is not None
        data = informer.raw(key)
        if data is None or not self._context.selects(informer.store[key].metadata.labels):
            return None
        events = self._context.manager.events
        with BlockingClient(self._objects, events, self._source.name) as client:
            after = await self._call(as_manifest(informer.kind, data), client)
        return None if after is None else Requeue(after)

    async def _call(self, obj: Manifest, client: BlockingClient) -> float | None:
        function = self._hook.bound(args=self._context.choice.args, now=time.time())
        try:
            answer = await run_aside(self.call_seconds, partial(function, obj, client))
            return answers.delay(answer)
        except Overrun:
            raise Unfinished(f"it did not finish in {self.call_seconds:g}s") from None
        except Exception as error:
            cause = error.error if isinstance(error, Failed) else error
            if isinstance(cause, Conflict):
                raise cause from None
            raise Unfinished(explain(self._source.file, "controller", cause)) from None
