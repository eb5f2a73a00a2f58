"""What leader election means for a configuration."""

from msgspec import to_builtins
from msgspec.structs import replace

from moorage.config.controllers import chosen_controllers
from moorage.config.model import Configuration
from moorage.files.strict import decode_settings
from moorage.runtime.settings import LeaderElectionSettings


def with_leader_election(configuration: Configuration, enabled: bool, source: str) -> Configuration:
    """Apply `--leader-elect`. The file's timings and names go unchecked if it has election off."""
    section = to_builtins(configuration.leader_election) | {"enabled": enabled}
    election = decode_settings(section, LeaderElectionSettings, source, path="leaderElection")
    return replace(configuration, leader_election=election)


def leaders_work(configuration: Configuration) -> list[str]:
    """What sets one install apart from another. Nearly every scheduler has the same controllers."""
    if configuration.scheduler.enabled:
        return [f"the pods of {name}" for name in configuration.scheduler.scheduler_names]
    return [f"the controller {choice.name}" for choice in chosen_controllers(configuration)]
