"""The arguments of the kcc controller."""

from typing import Annotated

from msgspec import Meta

from moorage.api.meta import Settings
from moorage.api.selectors import is_label_key


class KccArgs(Settings, frozen=True):
    """Which configuration each node's agent should read."""

    allowed_groups: Annotated[
        tuple[str, ...], Meta(description="The API groups that a targetType may be in.")
    ] = ("config.katalyst.kubewharf.io",)
    node_profiles: Annotated[
        bool, Meta(description="Also name each node's NodeProfileDescriptor in its CNC.")
    ] = False

    def __post_init__(self) -> None:
        for group in self.allowed_groups:
            if not is_label_key(f"{group}/name"):  # a key's prefix has the form of a group
                raise ValueError(
                    f'allowedGroups: "{group}" is not an API group; '
                    "write it like config.example.com"
                )
