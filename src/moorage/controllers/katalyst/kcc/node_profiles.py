"""NodeProfileDescriptors, the one type that needs no KCC: each is for the node of its name."""

from moorage.api.katalyst.configs import NPD, Target
from moorage.api.katalyst.nodes import ConfigType, TargetConfig
from moorage.controllers.katalyst.kcc.claims import config_hash

NPD_TYPE = ConfigType(NPD.group, NPD.api_version.rpartition("/")[2], NPD.plural)


def entry_of(profile: Target) -> TargetConfig:
    return TargetConfig(NPD_TYPE, "", profile.key, config_hash(profile.status or None))
