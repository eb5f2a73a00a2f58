"""The score of binpack and resource-strategy-fit: how full, or how empty, a pod leaves a node."""

from collections.abc import Collection, Mapping

import numpy as np

from moorage.api.quantity import INT64_MAX
from moorage.api.requests import Amounts
from moorage.engine.arrays import Floats, RowList
from moorage.engine.cluster import Cluster
from moorage.engine.plugin import MAX_SCORE


def fullness(
    cluster: Cluster,
    requests: Amounts,
    rows: RowList,
    weights: Mapping[str, int],
    emptiest: Collection[str] = (),
) -> Floats | None:
    """A weighted mean, in percent, over what is requested. For `emptiest`, what is left counts."""
    weights = {name: weight for name, weight in weights.items() if weight and name in requests}
    if not weights:
        return None
    whole = sum(weights.values())
    scores, fits = np.zeros(len(rows)), np.ones(len(rows), np.bool_)
    for name, weight in weights.items():
        column = cluster.resources[name]
        size, offered = column.divisor.take(rows), column.offered.take(rows)
        left = column.really_free(rows) - float(min(requests[name], INT64_MAX))
        fits &= (left >= 0) | ~offered
        scores += (left if name in emptiest else size - left) * offered * weight / size
    scores *= fits * MAX_SCORE
    return scores / whole
