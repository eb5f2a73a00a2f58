"""The arguments of Coscheduling. They are apart so that `--help` needs no engine."""

from typing import Annotated

from msgspec import Meta

from moorage.api.meta import Settings

DEFAULT_TIMEOUT = 60
_Seconds = Annotated[int, Meta(ge=0, le=2**31 - 1)]


class CoschedulingArgs(Settings, frozen=True):
    permit_waiting_time_seconds: Annotated[
        _Seconds, Meta(description="How long a gang may stay half-bound, unless its group says.")
    ] = DEFAULT_TIMEOUT
    release_half_bound_gangs: Annotated[
        bool | None,
        Meta(
            description="After that time, evict the members that are bound. If unset: only of a "
            "gang that never had its minimum, and only those that a controller will make again."
        ),
    ] = None
    starvation_seconds: Annotated[
        _Seconds, Meta(description="How long a job waits before it may reserve room. 0 is never.")
    ] = 21600
    max_hold_seconds: Annotated[
        _Seconds, Meta(description="How long its reservation may then last. 0 is no limit.")
    ] = 0
    pod_group_backoff_seconds: Annotated[
        _Seconds, Meta(description="How long a gang that did not fit rests before a retry.")
    ] = 0
