"""The component that shows the comparer the cluster, in place of the scheduler."""

import asyncio
from functools import partial
from typing import Any

from moorage.api.meta import Kind
from moorage.kube.informer import wait_whole
from moorage.runtime.manager import Manager
from moorage.shadow.comparer import Comparer

_TICK_SECONDS = 0.25


class Shadow:
    def __init__(self, manager: Manager, comparer: Comparer) -> None:
        self._comparer = comparer
        self._leading = manager.leading
        engine = comparer.engine
        self._informers = [
            manager.informers.of(kind, engine.field_selector(kind)) for kind in engine.kinds
        ]
        for informer in self._informers:
            informer.subscribe(partial(self._changed, informer.kind))
            if informer.kind not in engine.essential_kinds:
                informer.do_without(partial(engine.observe_access, informer.kind))

    async def lead(self, stopping: asyncio.Event) -> None:
        async with asyncio.TaskGroup() as tasks:
            looking = tasks.create_task(self._look_again())
            await stopping.wait()
            looking.cancel()

    async def _look_again(self) -> None:
        while True:
            await wait_whole(*self._informers)
            await asyncio.sleep(0 if self._comparer.look_again() else _TICK_SECONDS)

    def _changed(self, kind: Kind[Any], old: Any, new: Any) -> None:
        in_order = self._leading.is_set() and all(each.whole for each in self._informers)
        self._comparer.observe(kind, old, new, in_order=in_order)
