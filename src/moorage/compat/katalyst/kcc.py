"""The flags of the kcc controller."""

from msgspec import to_builtins

from moorage.api.katalyst.configs import NPD
from moorage.api.katalyst.targets import parse_resource
from moorage.compat.flags import LIST, Flag, Flags, Warn
from moorage.compat.origins import build, from_flags
from moorage.controllers.katalyst.kcc.settings import KccArgs
from moorage.controllers.settings import ControllerSettings
from moorage.errors import UserError
from moorage.files.text import printable

_GROUPS, _DEFAULT_TYPES = "kcc-valid-api-group-set", "kcc-default-gvrs"

FLAGS = [
    Flag(_GROUPS, LIST, KccArgs().allowed_groups, "The API groups that a targetType may be in."),
    Flag(_DEFAULT_TYPES, LIST, (), f"Types without a KCC: only {NPD.plural}.v1alpha1.{NPD.group}."),
]


def settings(flags: Flags, warn: Warn) -> ControllerSettings:
    profiles = [name for name in flags[_DEFAULT_TYPES] if _is_npd(name)]
    for name in flags[_DEFAULT_TYPES]:
        if name not in profiles:
            warn(f"--{_DEFAULT_TYPES}: {name} is ignored; register it with a KatalystCustomConfig")
    args = build(
        KccArgs, from_flags(flags, {"allowedGroups": _GROUPS}), nodeProfiles=bool(profiles)
    )
    return ControllerSettings(args=to_builtins(args))


def _is_npd(name: str) -> bool:
    try:
        return parse_resource(name) == (NPD.api_version, NPD.plural)
    except ValueError as error:
        raise UserError(f"--{_DEFAULT_TYPES}: {printable(str(error))}") from None
