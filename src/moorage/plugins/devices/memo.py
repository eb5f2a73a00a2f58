"""A cache of answers for each node or device. An answer is dropped when a log shows a change."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from moorage.engine.cache.arrays import grown
from moorage.engine.cache.row_caches import CACHE_BYTES, RowLog

UNKNOWN = 0
_KEY_BYTES = 4096  # a generous guess

Codes = NDArray[np.signedinteger[Any]]


class Memo:
    def __init__(self, log: RowLog, dtype: type[np.signedinteger[Any]]) -> None:
        self._dtype = dtype
        self._log = log
        self._columns: dict[Hashable, tuple[int, Codes]] = {}  # the least recently used first

    def column(self, key: Hashable, size: int) -> Codes:
        """The caller fills in the UNKNOWN entries that it needs."""
        position, column = self._columns.pop(key, (0, None))
        changed = None if column is None else self._log.since(position)
        if column is None or changed is None:
            column = np.zeros(size, self._dtype)
        elif len(column) < size:
            column = grown(column, size)
        if changed:
            column[changed] = UNKNOWN
        while self._columns and len(self._columns) * (column.nbytes + _KEY_BYTES) > CACHE_BYTES:
            del self._columns[next(iter(self._columns))]
        self._columns[key] = (self._log.position, column)
        return column
