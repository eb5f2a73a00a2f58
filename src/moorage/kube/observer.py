"""What a client reports about its requests."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Protocol

from moorage.kube.errors import KubeError

# Hears the method, path and error of each write that the current task sends.
WRITE_LISTENER: ContextVar[Callable[[str, str, KubeError | None], None] | None] = ContextVar(
    "WRITE_LISTENER", default=None
)


class RequestObserver(Protocol):
    """Called on the request path, so each method must be quick and must not raise."""

    def request_finished(
        self, method: str, code: int, seconds: float, sent_bytes: int, received_bytes: int
    ) -> None:
        """One attempt ended; `code` is 0 if no answer came. A watch reports as it opens."""

    def request_retried(self, method: str, code: int) -> None:
        """An attempt that ended with `code` is going to be repeated."""

    def request_throttled(self, method: str, seconds: float) -> None:
        """The client's own rate limiter held an attempt for this long."""

    def exec_plugin_ran(self, exit_code: int, call_status: str) -> None:
        """`call_status` is `no_error`, `plugin_execution_error` or `plugin_not_found_error`."""
