"""Running a drop-in beside the program that it would replace."""

from msgspec.structs import replace

from moorage.compat.flags import Flags
from moorage.config.load import with_shadow
from moorage.config.model import Configuration


def apply_shadow_flags(configuration: Configuration, flags: Flags) -> Configuration:
    """A drop-in shadows only the pods that it would schedule."""
    shadowing = with_shadow(configuration, flags["shadow"], flags["shadow-report"])
    if not (flags["shadow"] and configuration.scheduler.enabled):
        return shadowing
    names = tuple(configuration.scheduler.scheduler_names)
    return replace(shadowing, shadow=replace(shadowing.shadow, scheduler_names=names))
