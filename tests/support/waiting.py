"""Waiting on conditions instead of sleeping."""

import asyncio
import inspect
import time

from moorage.kube.errors import NotFound


async def eventually(condition, timeout=30.0, *, interval=0.02, message=""):
    """Call `condition` (plain or async) until it returns something true, and return that.

    A failed `assert` inside it means "not yet", and so does reading an object that is not there.
    The last such error is raised on timeout.
    """
    deadline = time.monotonic() + timeout
    while True:
        try:
            value = await _call(condition)
        except (AssertionError, NotFound) as error:
            if time.monotonic() >= deadline:
                error.add_note(f"still failing after {timeout:g} s {message}".strip())
                raise
        else:
            if value:
                return value
            if time.monotonic() >= deadline:
                what = message or getattr(condition, "__qualname__", "the condition")
                raise AssertionError(f"{what}: still {value!r} after {timeout:g} s")
        await asyncio.sleep(interval)
        interval = max(interval, min(interval * 1.5 or 0.01, 0.25))


async def _call(condition):
    value = condition()
    return await value if inspect.isawaitable(value) else value
