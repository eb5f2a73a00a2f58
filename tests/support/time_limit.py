"""A decision's time limit on a clock that ticks once for each check."""

from contextlib import contextmanager
from itertools import count


@contextmanager
def checks_allowed(cluster, checks):
    """Inside, the check after so many raises `OutOfTime`."""
    limit, real = cluster.time_limit, cluster.time_limit.clock
    limit.clock = count().__next__
    limit.start(checks)
    try:
        yield
    finally:
        limit.stop()
        limit.clock = real
