"""Running a manager as the whole process: the event loop and the signals."""

import asyncio
import os
import signal
from collections.abc import Callable
from types import FrameType

from moorage.runtime import logs
from moorage.runtime.manager import Manager

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_AT_ONCE = "Stopping at once on a second signal"


def run(build: Callable[[], Manager]) -> None:
    """Build a manager inside the loop and run it. Return after a requested stop.

    Any other end is a `UserError`. A second signal exits at once with status 1.
    """
    with asyncio.Runner(loop_factory=_fastest_loop) as runner:
        runner.run(_run_until_signalled(build))


def _fastest_loop() -> asyncio.AbstractEventLoop:
    try:
        import uvloop
    except ImportError:
        return asyncio.new_event_loop()
    return uvloop.new_event_loop()


async def _run_until_signalled(build: Callable[[], Manager]) -> None:
    loop = asyncio.get_running_loop()
    signalled = False

    # Not the loop's own signal handlers: the second signal must work when the loop is stuck.
    def on_signal(_number: int, _frame: FrameType | None) -> None:
        nonlocal signalled
        if signalled:
            os.write(2, f"{logs.as_json(_AT_ONCE) or _AT_ONCE}\n".encode())
            os._exit(1)
        signalled = True
        loop.call_soon_threadsafe(lambda: manager.stop())  # noqa: PLW0108 - may not be built yet

    previous = {number: signal.signal(number, on_signal) for number in _STOP_SIGNALS}
    try:
        manager = build()
        await manager.run()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
