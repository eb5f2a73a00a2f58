"""How full, or how empty, pods would leave nodes or network domains."""

from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any

import numpy as np

from moorage.api.quantity import INT64_MAX
from moorage.api.requests import CPU, MEMORY, Amounts
from moorage.engine.cache.arrays import Floats, RowList
from moorage.engine.cache.cluster import Cluster
from moorage.engine.framework.plugin import MAX_SCORE
from moorage.plugins.volcano.framework.arguments import Each, Weight, names

# For a resource: how much of it each place has, and how much of that is free.
Measure = Callable[[str], tuple[Any, Any]]


def _other_resources(listed: str) -> list[str]:
    return [name for name in names(listed) if name not in (CPU, MEMORY)]


# One for each name in the argument `resources`. CPU and memory have arguments of their own.
ResourceWeights = Annotated[dict[str, Weight], Each(1, "resources", _other_resources)]


def of_nodes(cluster: Cluster, rows: RowList | slice) -> Measure:
    columns = cluster.resources
    return lambda name: (columns[name].allocatable[rows], columns[name].really_free(rows))


def fullness(
    requests: Amounts, measure: Measure, weights: Mapping[str, int], emptiest: Collection[str] = ()
) -> Floats | None:
    """A weighted mean, in percent, over what is requested. For `emptiest`, what is left counts."""
    weights = {name: weight for name, weight in weights.items() if weight and name in requests}
    if not weights:
        return None
    total: Any = 0.0
    fits: Any = True
    for name, weight in weights.items():
        size, free = measure(name)
        left, offered = free - float(min(requests[name], INT64_MAX)), size > 0
        fits &= (left >= 0) | ~offered
        total += (
            (left if name in emptiest else size - left) * offered * weight / np.maximum(size, 1)
        )
    scores: Floats = total * fits * MAX_SCORE / sum(weights.values())
    return scores
