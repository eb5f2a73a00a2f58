"""A clock that moves only when it is told to."""

from moorage.api.duration import seconds
from moorage.api.meta import format_micro_time

LONGEST_SECONDS = 100 * 365 * 86400

PREFIX = "moorage.simulate/"
ARRIVES_AFTER, RUNS_FOR = f"{PREFIX}arrives-after", f"{PREFIX}runs-for"


class VirtualClock:
    now = 0.0
    start = 0.0  # in Unix time

    def __call__(self) -> float:
        return self.now

    def unix_time(self) -> float:
        return self.start + self.now

    def timestamp(self) -> str:
        return format_micro_time(self.unix_time())


def span(text: str, key: str) -> float:
    """A duration that the clock can hold, or a `ValueError` that starts with `key`."""
    if (length := seconds(text.strip(), key)) > LONGEST_SECONDS:
        raise ValueError(f'{key}: "{text}" is more than 100 years; shorten it')
    return length
