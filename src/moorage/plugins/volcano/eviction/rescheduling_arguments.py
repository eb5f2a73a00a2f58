"""The arguments of rescheduling. A limit that cannot be read is an error, or more would go."""

from typing import Any, NamedTuple

from moorage.api import selectors
from moorage.api.requests import CPU, MEMORY
from moorage.errors import suggest
from moorage.plugins.volcano.framework.arguments import Arguments
from moorage.plugins.volcano.nodes.node_usage import is_percentage

_STRATEGY = "lowNodeUtilization"
_PARAMS = ("thresholds", "targetThresholds")


class Bounds(NamedTuple):
    """Percentages by resource."""

    low: dict[str, float]
    target: dict[str, float]


def bounds_of(args: Arguments) -> Bounds | None:
    """None if the one strategy that exists is not listed."""
    strategies, bounds = args.get("strategies", []), None
    if not isinstance(strategies, list) or not all(isinstance(each, dict) for each in strategies):
        raise ValueError(f"strategies must be a list, like [{{name: {_STRATEGY}, params: ...}}]")
    for strategy in strategies:
        name, params = strategy.get("name"), strategy.get("params") or {}
        if name != _STRATEGY:
            args.warn(f'the strategy "{name}" is unknown and ignored; only {_STRATEGY} exists')
            continue
        if not isinstance(params, dict):
            raise ValueError(f"params must be a map, with {' and '.join(_PARAMS)}")
        for key in params:
            if key not in _PARAMS:
                args.warn(f"params.{key} is unknown and ignored; {suggest(str(key), _PARAMS)}")
        bounds = Bounds(*(_percentages(args, key, params.get(key)) for key in _PARAMS))
    if bounds is None:
        args.warn(f"it evicts nothing until strategies lists {_STRATEGY}")
    return bounds


def queues_of(args: Arguments) -> frozenset[str]:
    names = args.get("queueSelector", [])
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError("queueSelector must be a list of queue names, like [default]")
    return frozenset(names)


def selector_of(args: Arguments) -> selectors.Selector:
    labels = args.get("labelSelector", {})
    if not isinstance(labels, dict) or not all(
        isinstance(text, str) for pair in labels.items() for text in pair
    ):
        raise ValueError('labelSelector must map labels to text, like {offline: "true"}')
    return selectors.from_labels(labels)


def _percentages(args: Arguments, key: str, given: Any) -> dict[str, float]:
    percentages = {CPU: 100.0, MEMORY: 100.0}
    if not isinstance(given, dict | None):
        raise ValueError(f"{key} must be a map, like {{cpu: 20, memory: 20}}")
    for resource, value in (given or {}).items():
        if resource not in percentages:
            args.warn(f"{key}.{resource} is ignored; only cpu and memory are measured")
        elif is_percentage(value):
            percentages[resource] = value
        else:
            raise ValueError(f"{key}.{resource} must be a number from 0 to 100 with no quotes")
    return percentages
