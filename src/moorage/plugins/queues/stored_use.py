"""Recent use as it is kept in a cluster and in snapshots. Every version must stay readable."""

from typing import Annotated, Literal

import msgspec

from moorage.api.config_map import ConfigMap

KEY = "usage.json"
VERSION: Literal[1] = 1

_Number = Annotated[float, msgspec.Meta(ge=0, le=1e40)]


class StoredUse(msgspec.Struct):
    """Unknown keys are ignored, so a key can be added without a new version."""

    version: Literal[1]
    at: _Number  # Unix time
    queues: dict[str, dict[str, _Number]]  # by name, then by resource: its unit times seconds


class _Versioned(msgspec.Struct):
    version: int


def config_map_name(lease_name: str) -> str:
    """It is in the Lease's namespace."""
    return f"{lease_name}-queue-usage"


def stored_in(config_map: ConfigMap) -> StoredUse | None:
    """Raises a `ValueError` with the fix."""
    if (text := config_map.data.get(KEY)) is None:
        return None
    try:
        if (version := msgspec.json.decode(text, type=_Versioned).version) <= VERSION:
            return msgspec.json.decode(text, type=StoredUse)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(
            f"{KEY} is damaged ({error}); repair it, or delete the ConfigMap"
        ) from None
    raise ValueError(
        f"{KEY} has version {version}, and this moorage reads up to {VERSION}; "
        "upgrade moorage, or delete the ConfigMap"
    )
