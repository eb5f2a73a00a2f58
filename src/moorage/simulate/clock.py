"""A clock that moves only when it is told to."""

from moorage.api.meta import format_micro_time

LONGEST_SECONDS = 100 * 365 * 86400


class VirtualClock:
    now = 0.0
    start = 0.0  # in Unix time

    def __call__(self) -> float:
        return self.now

    def unix_time(self) -> float:
        return self.start + self.now

    def timestamp(self) -> str:
        return format_micro_time(self.unix_time())
