"""Calls one plugin's hooks with its arguments, within its deadline, and keeps what it fetched."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import msgspec

from moorage.custom.failures import explain
from moorage.custom.source import Hook, Source
from moorage.custom.worker import IO_SECONDS, Failed, Overrun, run_aside, run_within
from moorage.engine.cache.cluster import Cluster, Shared
from moorage.engine.framework.status import PodError
from moorage.policy.hooks import Args

T = TypeVar("T")

_SET_ASIDE_SECONDS = 60.0


class Runners(Shared):
    """Profiles that give a plugin the same arguments share its runner."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.deadline = 1.0
        # Called with each call's plugin, stage, outcome and duration.
        self.on_call: Callable[[str, str, str, float], None] = lambda *_: None
        self.on_set_aside: Callable[[Runner], None] = lambda _: None
        self._runners: WeakValueDictionary[tuple[str, bytes], Runner] = WeakValueDictionary()

    def all(self) -> list["Runner"]:
        return list(self._runners.values())

    def of(self, source: Source, args: Args) -> "Runner":
        key = (source.name, msgspec.json.encode(args))
        return self._runners.setdefault(key, Runner(self, source, args))


class Runner:
    def __init__(self, runners: Runners, source: Source, args: Args) -> None:
        self.source = source
        self.data_version = 0  # 0 until the first fetch has succeeded
        self.fetch_failure = ""
        self.why_set_aside = ""
        self._runners = runners
        self._args = args
        self._data: Any = None
        self._back_at = -math.inf
        self._step, self._spent = -1, 0.0

    @property
    def is_set_aside(self) -> bool:
        return self.now() < self._back_at

    def now(self) -> float:
        return self._runners.cluster.now()

    def moment(self, hook: Hook) -> tuple[float, int]:
        """All that an answer depends on besides the pod and the node."""
        every = hook.mark.every
        now = self.now() // every * every if "now" in hook.extras else 0.0
        return now, self.data_version if "data" in hook.extras else 0

    def call(self, stage: str, use: Callable[[Callable[..., Any]], T]) -> T:
        """Give the hook's function to `use`, which also checks its answers. Raises `PodError`.

        The deadline is for all calls within one step of the engine, since that blocks the process.
        """
        runners = self._runners
        if self.is_set_aside:
            raise PodError(self.why_set_aside)
        if self._step != runners.cluster.step:
            self._step, self._spent = runners.cluster.step, 0.0
        if self._spent >= runners.deadline:  # in many short calls, none of which timed out
            self._set_aside(stage)
            raise PodError(self.why_set_aside)
        hook, started, status = self._bound(stage), time.perf_counter(), "Error"
        spent = 0.0

        def task() -> T:
            """Timed on the worker, so that switching threads is not charged to the plugin."""
            nonlocal spent
            begun = time.perf_counter()
            try:
                return use(hook)
            finally:
                spent = time.perf_counter() - begun

        try:
            result = run_within(max(runners.deadline - self._spent, runners.deadline / 10), task)
            status = "Success"
        except Failed as failed:
            raise PodError(self._explain(stage, failed.error)) from None
        except Overrun:
            self._set_aside(stage)
            raise PodError(self.why_set_aside) from None
        finally:
            self._spent += spent
            runners.on_call(self.source.name, stage, status, time.perf_counter() - started)
        return result

    async def call_aside(self, stage: str, *given: Any) -> Any:
        """For a hook that may do I/O. Raises `PodError`."""
        started, status = time.perf_counter(), "Error"
        try:
            result = await run_aside(IO_SECONDS, partial(self._bound(stage), *given))
            status = "Success"
        except Failed as failed:
            raise PodError(self._explain(stage, failed.error)) from None
        except Overrun:
            raise PodError(f"its {stage} hook did not finish in {IO_SECONDS:g}s") from None
        finally:
            self._runners.on_call(self.source.name, stage, status, time.perf_counter() - started)
        return result

    async def fetch(self) -> bool:
        """Returns whether the data changed. After a failure the last data stays in use."""
        try:
            data = await self.call_aside("fetch")
        except PodError as error:
            self.fetch_failure = str(error)
            return False
        self.fetch_failure = ""
        if self.data_version and data is not self._data and _is_same(data, self._data):
            return False
        self.supply(data)
        return True

    def supply(self, data: Any) -> None:
        self._data, self.data_version = data, self.data_version + 1

    def _bound(self, stage: str) -> Callable[..., Any]:
        hook = self.source.hooks[stage]
        if "data" in hook.extras and not self.data_version and stage != "fetch":
            raise PodError(f"it has no data yet: {self.fetch_failure or 'its fetch is under way'}")
        is_cached = stage in ("filter", "score")
        now = self.moment(hook)[0] if is_cached else self.now()
        return hook.bound(args=self._args, now=now, data=self._data)

    def _explain(self, stage: str, error: BaseException) -> str:
        return explain(self.source.file, stage, error)

    def _set_aside(self, stage: str) -> None:
        self._back_at = self.now() + _SET_ASIDE_SECONDS
        self.why_set_aside = (
            f"its {stage} hook overran the deadline of {self._runners.deadline:g}s, "
            f"so it is set aside for {_SET_ASIDE_SECONDS:g}s"
        )
        self._runners.on_set_aside(self)


def _is_same(one: Any, other: Any) -> bool:
    try:
        return bool(one == other)
    except Exception:  # arrays, for one, have no single answer
        return False
