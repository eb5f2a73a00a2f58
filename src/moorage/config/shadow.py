"""The settings of a run beside another scheduler."""

from typing import Annotated

from msgspec import Meta

from moorage.api.duration import seconds
from moorage.api.meta import IS_PATH, Settings


class ShadowSettings(Settings, frozen=True):
    """Compare another scheduler's decisions with moorage's, with no Lease and no writes."""

    enabled: Annotated[bool, Meta(description="Shadow instead of scheduling.")] = False
    scheduler_names: Annotated[
        tuple[Annotated[str, Meta(min_length=1)], ...],
        Meta(description="Whose pods to compare; if empty, everyone's."),
    ] = ()
    report: Annotated[
        str,
        IS_PATH,
        Meta(description="A file to which each difference is added, as a line of JSON."),
    ] = ""
    settle_time: Annotated[
        str, Meta(description="How long the other scheduler gets to finish what it has begun.")
    ] = "10s"

    def __post_init__(self) -> None:
        if not seconds(self.settle_time, "settleTime"):
            raise ValueError("settleTime must be more than 0")
