"""The arguments of the shoot controller."""

from typing import Annotated, Literal

from msgspec import Meta

from moorage.api.duration import seconds
from moorage.api.gardener import releases
from moorage.api.gardener.shoot import DEFAULT_SCHEDULER
from moorage.api.meta import Settings
from moorage.api.versions import Version

Rules = Literal["auto", "current", "v1.24"]
Strategy = Literal["SameRegion", "MinimalDistance"]

# The first wait after a failure and the longest, in seconds.
_BACKOFF, _OLD_BACKOFF = (0.005, 1000.0), (15.0, 12 * 3600.0)


class ShootArgs(Settings, frozen=True):
    """How Gardener's Shoots get their Seeds."""

    strategy: Annotated[
        Strategy, Meta(description="Which of the Seeds that pass the filters are candidates.")
    ] = "SameRegion"
    rules: Annotated[
        Rules,
        Meta(
            description="Which Gardener to follow where its releases disagree. "
            "With auto, the release that each Seed reports."
        ),
    ] = "auto"
    scheduler_name: Annotated[
        str, Meta(min_length=1, description="Place the Shoots that have this schedulerName.")
    ] = DEFAULT_SCHEDULER
    initial_backoff: Annotated[
        str,
        Meta(
            description="The wait after a Shoot's first failure, which then doubles. "
            "If empty or 0: 5ms, or 15s under the v1.24 rules."
        ),
    ] = ""

    def __post_init__(self) -> None:
        seconds(self.initial_backoff or "0", "initialBackoff")
        if self.old_rules and self.scheduler_name != DEFAULT_SCHEDULER:
            raise ValueError("the v1.24 rules know no schedulerName; remove one of the two")

    @property
    def old_rules(self) -> bool:
        return self.rules == "v1.24"

    @property
    def release(self) -> Version | None:
        """The one to follow whatever the Seeds report."""
        return {"current": releases.NEWEST, "v1.24": releases.OLDEST}.get(self.rules)

    @property
    def backoff(self) -> tuple[float, float]:
        usual, longest = _OLD_BACKOFF if self.old_rules else _BACKOFF
        first = seconds(self.initial_backoff or "0") or usual
        return first, max(first, longest)
