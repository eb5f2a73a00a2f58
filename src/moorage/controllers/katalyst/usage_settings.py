"""Settings that the controllers which read usage from Prometheus have in common."""

from typing import Annotated

from msgspec import Meta

from moorage.api.duration import seconds
from moorage.api.meta import Settings

DAY_SECONDS = 24 * 3600
DEFAULT_BUFFER_PERCENT = 30

Percent = Annotated[int, Meta(ge=0, le=100)]

_LONGEST = "2160h"


def check_span(duration: str, key: str, least: str) -> None:
    """Raise a `ValueError` that starts with the setting's `key`."""
    if not seconds(least) <= seconds(duration, key) <= seconds(_LONGEST):
        raise ValueError(f"{key}: {duration} is out of range; use from {least} to {_LONGEST}")


class PercentileSettings(Settings, frozen=True):
    """How much usage a percentile covers, and how often it is worked out."""

    history: Annotated[str, Meta(description="How far back usage is read.")] = "168h"
    period: Annotated[str, Meta(description="The time between two rounds of advice.")] = "24h"

    def __post_init__(self) -> None:
        check_span(self.history, "history", "25h")
        check_span(self.period, "period", "1s")
