"""One line a message on standard error, as text or JSON.

Log with `structlog.get_logger()`: a constant message, then keys and values. `debug` shows from
verbosity 4. For the levels between, and on any hot path, use `verbose`.
"""

import contextlib
import logging
import os
import re
import sys
import time
from typing import Any, TextIO

import msgspec
import structlog
from structlog.typing import EventDict

from moorage.api.meta import format_micro_time
from moorage.runtime.settings import LogSettings

DEBUG_VERBOSITY = 4

_BARE = re.compile(r"[\w./:@+-]+", re.ASCII)
_encoder = msgspec.json.Encoder(enc_hook=str)
_log = structlog.get_logger()
_verbosity = 0
_is_json = False


def enabled(level: int) -> bool:
    """Whether a level is on, for callers whose values cost something to make."""
    return level <= _verbosity


def verbose(level: int, message: str, /, **values: object) -> None:
    """Log at a `-v` level. When that is off, this costs one comparison."""
    if level <= _verbosity:
        _log.info(message, v=level, **values)


def as_json(error: str) -> str | None:
    """A process's last words as a line of the log, or None if the log is not JSON."""
    return _render_json(None, "error", {"event": error}) if _is_json else None


def configure(settings: LogSettings, stream: TextIO | None = None) -> None:
    """Set up logging for the whole process, the standard library's loggers included."""
    global _verbosity, _is_json
    _verbosity, _is_json = settings.verbosity, settings.format == "json"
    debug = settings.verbosity >= DEBUG_VERBOSITY
    output = _Output(stream or sys.stderr)
    structlog.configure(
        processors=[
            structlog.processors.format_exc_info,
            _render_json if _is_json else _render_text,
        ],
        wrapper_class=structlog.make_filtering_bound_logger("debug" if debug else "info"),
        logger_factory=lambda *_: output,
    )
    root = logging.getLogger()
    root.handlers = [each for each in root.handlers if not isinstance(each, _Forwarder)]
    root.addHandler(_Forwarder())
    root.setLevel(logging.INFO if debug else logging.WARNING)
    logging.captureWarnings(True)


def keep_only_warnings() -> None:
    """For a command that says in its own words what it does."""
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))


class _Output:
    """A line that can't be written is dropped, so that it never interrupts the work.

    Ctrl-C on `moorage run 2>&1 | tee` ends the reader first, and the Lease must still be released.
    """

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream  # None if the process was started with standard error closed

    def write_line(self, line: str) -> None:
        if self._stream is None:
            return
        with contextlib.suppress(OSError):
            try:
                self._stream.write(f"{line}\n")
                self._stream.flush()
            except BrokenPipeError:
                # Or Python's own last flush would fail too, and change the exit status.
                with open(os.devnull, "wb") as nowhere:
                    os.dup2(nowhere.fileno(), self._stream.fileno())

    debug = info = warning = error = exception = critical = write_line


class _Forwarder(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = min(max(record.levelno // 10 * 10, logging.DEBUG), logging.ERROR)
        _log.log(level, record.getMessage(), logger=record.name, exc_info=record.exc_info)


def _json(value: object) -> str:
    try:
        return _encoder.encode(value).decode()
    except (TypeError, ValueError, OverflowError):  # a lone surrogate, say: never lose the line
        return _encoder.encode(ascii(value)).decode()


def _level(method: str) -> str:
    return "error" if method == "exception" else method


def _render_json(_logger: Any, method: str, values: EventDict) -> str:
    # ts, msg and v are the keys of Kubernetes' own JSON logs, so the same pipelines read them.
    line = {"ts": round(time.time() * 1000, 3), "level": _level(method), "msg": values.pop("event")}
    line.update(values)
    return "{" + ",".join(f'"{key}":{_json(value)}' for key, value in line.items()) + "}"


def _render_text(_logger: Any, method: str, values: EventDict) -> str:
    message = str(values.pop("event"))
    traceback = values.pop("exception", None)
    values.pop("v", None)
    # Quoting keeps a line break in a user's text from starting a line of its own.
    parts = [
        f"{format_micro_time(time.time())[:-4]}Z {_level(method).upper():<7}",
        message if message.isprintable() else _json(message),
    ]
    for key, value in values.items():
        bare = isinstance(value, str) and _BARE.fullmatch(value)
        parts.append(f"{key}={value if bare else _json(value)}")
    line = " ".join(parts)
    return f"{line}\n{traceback}".replace("\n", "\n    ") if traceback else line
