"""Durations as Kubernetes programs write them: `15s`, `1m30s`, `250ms`."""

import re

from moorage.api.limits import DURATION_LENGTH, brief

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_PART = r"([0-9]++\.?[0-9]*+|\.[0-9]+)(ns|us|µs|ms|s|m|h)"


def seconds(duration: str, key: str = "") -> float:
    """Parse a duration, or raise a `ValueError` that starts with the setting's `key`."""
    if duration == "0":
        return 0.0
    if len(duration) > DURATION_LENGTH or not re.fullmatch(f"(?>{_PART})+", duration):
        fix = "in hours, like 168h" if duration.endswith(("d", "w")) else "like 15s, 1m30s or 250ms"
        problem = f'"{brief(duration)}" is not a duration; write it {fix}'
        raise ValueError(f"{key}: {problem}" if key else problem)
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, duration))
