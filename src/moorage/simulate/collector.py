"""Keeps the garbage collector from going over a large simulation again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Nearly all that a simulation makes lasts until its end, and the rest is seldom in a cycle.
_ALLOCATIONS_PER_COLLECTION = 1_000_000


@contextmanager
def rare_collections() -> Iterator[None]:
    before = gc.get_threshold()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*before)
