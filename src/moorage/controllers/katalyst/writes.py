"""The check `writes` of `/readyz`, which fails while all the writes of some controller do."""

import time
from collections.abc import Awaitable, Callable

from moorage.controllers.context import Context
from moorage.kube import errors
from moorage.kube.observer import WRITE_LISTENER
from moorage.kube.paths import describe
from moorage.runtime.controller import Key, Requeue
from moorage.runtime.manager import Manager

_FAILURES = 3  # in a row
_MEMORY_SECONDS = 1200.0  # more than the longest wait for a retry: the work has since gone
# These say that the object has changed, or that the write is for later.
_ORDINARY = (404, 409, 429)


class Outcomes:
    """Of one controller's writes."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._succeeded: set[str] = set()  # actions, such as "patch nodes"
        self._failures = 0  # since the last success
        self._last_path, self._last_time, self._why = "", 0.0, ""

    @property
    def trouble(self) -> str:
        is_current = self._clock() - self._last_time < _MEMORY_SECONDS
        return self._why if self._failures >= _FAILURES and is_current else ""

    def record(self, method: str, path: str, error: errors.KubeError | None) -> None:
        action = describe(method, path).partition(" in namespace ")[0]
        if error is None:
            self._succeeded.add(action)
            self._failures, self._last_path = 0, ""
            return
        code = error.code if isinstance(error, errors.ApiError) else 0
        if code in _ORDINARY or isinstance(error, errors.WriteRefused):
            return
        # One object that refuses what others took is at fault itself, however often it is tried.
        is_of_role = isinstance(error, errors.Forbidden) and error.is_of_role
        if path != self._last_path or action not in self._succeeded or is_of_role:
            self._failures += 1
        self._last_path, self._last_time = path, self._clock()
        self._why = f"{action} ({f'status {code}' if code else 'no answer'})"


class _Check:
    def __init__(self, manager: Manager) -> None:
        self.outcomes: dict[str, Outcomes] = {}
        manager.health.add("writes", self._obstacle, "readyz", public=True)

    def _obstacle(self) -> str | None:
        troubles = ((name, outcomes.trouble) for name, outcomes in self.outcomes.items())
        return "; ".join(f"{name} cannot {why}" for name, why in troubles if why) or None


def checked(
    context: Context, reconcile: Callable[[Key], Awaitable[Requeue | None]], name: str = ""
) -> Callable[[Key], Awaitable[Requeue | None]]:
    """The same function, whose writes count for the check even if it swallows their errors."""
    outcomes = context.shared(_Check).outcomes[name or context.choice.name] = Outcomes()

    async def listened_to(key: Key) -> Requeue | None:
        WRITE_LISTENER.set(outcomes.record)  # each worker is a task of its own
        return await reconcile(key)

    return listened_to
