"""What a Lease's holder serves, so that a standby can tell a replica from another install."""

from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec

from moorage.runtime.settings import LeaderElectionSettings

ANNOTATION = "moorage/leader"


class _Record(msgspec.Struct):
    version: Literal[1]
    holder: str  # a later holder that knows nothing of this leaves it on the Lease
    work: tuple[str, ...]


def record(holder: str, work: Sequence[str]) -> dict[str, str]:
    return {ANNOTATION: msgspec.json.encode(_Record(1, holder, tuple(work))).decode()}


def left_undone(annotations: Mapping[str, str], holder: str, work: Sequence[str]) -> list[str]:
    """The part of `work` that the holder is known not to do."""
    try:
        found = msgspec.json.decode(annotations.get(ANNOTATION, ""), type=_Record)
    except (ValueError, RecursionError):
        return []
    return [each for each in work if each not in found.work] if found.holder == holder else []


def is_another_install(
    undone: Sequence[str], work: Sequence[str], settings: LeaderElectionSettings
) -> bool:
    """Nothing in common, on a Lease that nobody chose. Less may be an update under way."""
    return len(undone) == len(work) and settings.lease == LeaderElectionSettings().lease


def complaint(undone: Sequence[str]) -> tuple[str, str]:
    """Why a standby's work is not done, and the fix."""
    return (
        f"its holder does not serve {', '.join(undone)}",
        "unless this is to replace the holder, set leaderElection.leaseName to a name of its own",
    )
