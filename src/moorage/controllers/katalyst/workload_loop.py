"""A reconcile loop for work that depends on workloads."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace

from moorage.controllers.context import Context
from moorage.controllers.katalyst.workloads import Workloads
from moorage.controllers.katalyst.writes import checked
from moorage.controllers.loop import Loop
from moorage.runtime.controller import Key, Requeue

_POLL_SECONDS = 0.02


class WorkloadLoop(Loop[Key]):
    """Start-up does not wait for workloads, so this does. Else it would take them for deleted.

    A controller may have several, so that one that waits for Prometheus holds up no other.
    Each starts over when something that the controller lacked is there. The process stays ready
    while all the writes of one that is not `essential` fail.
    """

    delay = 0.5  # pods change in bursts, and a burst should cost one pass

    def __init__(
        self,
        context: Context,
        name: str,
        workloads: Workloads,
        reconcile: Callable[[Key], Awaitable[Requeue | None]],
        every_key: Callable[[], Iterable[Key]],
        *,
        essential: bool = True,
    ) -> None:
        named = replace(context, choice=replace(context.choice, name=name))
        super().__init__(
            named, checked(named, reconcile) if essential else reconcile, every_key, self.delay
        )
        self._workloads = workloads
        workloads.needs.on_arrival(self.wake_all)

    async def lead(self, stopping: asyncio.Event) -> None:
        while not (self._workloads.answered or stopping.is_set()):
            await asyncio.sleep(_POLL_SECONDS)
        await super().lead(stopping)
