"""The arguments of rescheduling. A limit that cannot be read is an error, or more would go."""

from typing import Annotated, Any

from moorage.api.meta import Settings
from moorage.api.requests import CPU, MEMORY
from moorage.errors import suggest
from moorage.plugins.volcano.framework.arguments import (
    Argument,
    Duration,
    TierArgs,
    Warn,
    argument,
    required,
)
from moorage.plugins.volcano.nodes.node_usage import is_percentage

STRATEGY = "lowNodeUtilization"


class Bounds(Settings, frozen=True):
    """Percentages by resource."""

    low: dict[str, float] = argument("thresholds", {})
    target: dict[str, float] = argument("targetThresholds", {})


class ReschedulingStrategy(Settings, frozen=True):
    name: str
    params: Bounds


def _strategies(entries: Any, field: Argument) -> tuple[ReschedulingStrategy, ...]:
    if not isinstance(entries, list) or not all(isinstance(each, dict) for each in entries):
        raise ValueError(f"strategies must be a list, like [{{name: {STRATEGY}, params: ...}}]")
    strategies = []
    for entry in entries:
        if (name := entry.get("name")) == STRATEGY:
            bounds = _bounds(entry.get("params") or {}, field.warn)
            strategies.append(ReschedulingStrategy(name, bounds))
        else:
            field.warn(f'the strategy "{name}" is unknown and ignored; only {STRATEGY} exists')
    return tuple(strategies)


def _bounds(params: Any, warn: Warn) -> Bounds:
    keys = Bounds.__struct_encode_fields__
    if not isinstance(params, dict):
        raise ValueError(f"params must be a map, with {' and '.join(keys)}")
    for key in params:
        if key not in keys:
            warn(f"params.{key} is unknown and ignored; {suggest(str(key), keys)}")
    return Bounds(*(_percentages(key, params.get(key), warn) for key in keys))


def _percentages(key: str, given: Any, warn: Warn) -> dict[str, float]:
    percentages = {CPU: 100.0, MEMORY: 100.0}
    if not isinstance(given, dict | None):
        raise ValueError(f"{key} must be a map, like {{cpu: 20, memory: 20}}")
    for resource, value in (given or {}).items():
        if resource not in percentages:
            warn(f"{key}.{resource} is ignored; only cpu and memory are measured")
        elif is_percentage(value):
            percentages[resource] = value
        else:
            raise ValueError(f"{key}.{resource} must be a number from 0 to 100 with no quotes")
    return percentages


class ReschedulingArgs(TierArgs, frozen=True):
    metrics_period: Duration = "5m"
    interval: Duration = "5m"
    strategies: Annotated[tuple[ReschedulingStrategy, ...], _strategies] = ()
    queue_selector: Annotated[
        tuple[str, ...], required("be a list of queue names, like [default]")
    ] = ()
    label_selector: Annotated[
        dict[str, str] | None, required('map labels to text, like {offline: "true"}')
    ] = None
