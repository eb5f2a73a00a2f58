"""Every built-in controller, and which of them a configuration runs."""

import pkgutil
from dataclasses import dataclass
from typing import Any

from moorage.api import selectors
from moorage.api.meta import Settings
from moorage.controllers.settings import ControllerSettings, ControllersSettings, Scope
from moorage.custom.catalogue import Catalogue
from moorage.custom.source import Source
from moorage.errors import UserError
from moorage.files.strict import decode_settings
from moorage.runtime.features import Gate
from moorage.runtime.registry import Entry, Registry

# `podgroup` and `elasticquota` are also the labels that upstream's metrics have.
POD_GROUP_STATUS, POD_GROUP_WARNINGS = "podgroup", "podgroup-warnings"
QUOTA_STATUS, QUOTA_WARNINGS = "elasticquota", "elasticquota-warnings"
SHOOT = "shoot"
KATALYST = (
    "vpa",
    "kcc",
    "spd",
    "lifecycle",
    "monitor",
    "overcommit",
    "tide",
    "resourcerecommender",
)

POD_GROUP_RECOVERY = Gate("PodGroupRecovery", default=True, stage="beta")
GATES = (POD_GROUP_RECOVERY,)


@dataclass(frozen=True)
class Builtin:
    factory: str  # takes a `Context`; imported only if chosen, so checking a file stays quick
    scopes: tuple[Scope, ...] = ("own", "all")
    # False for whatever takes over another program's objects under any scope. What `*` does to
    # others' objects must never grow with an upgrade.
    on_by_default: bool = True
    args: str = "moorage.engine.framework.plugin:NoArgs"

    @property
    def args_type(self) -> type[Settings]:
        found: type[Settings] = pkgutil.resolve_name(self.args)
        return found


def _by_request(package: str, args: str) -> Builtin:
    """One that takes over another program's objects, so only naming it runs it."""
    home = f"moorage.controllers.{package}"
    return Builtin(f"{home}.controller:build", on_by_default=False, args=f"{home}.settings:{args}")


CONTROLLERS = {
    POD_GROUP_STATUS: Builtin("moorage.controllers.pod_group.controller:PodGroupStatuses"),
    POD_GROUP_WARNINGS: Builtin("moorage.controllers.pod_group.warnings:PodGroupWarnings"),
    # A quota's figure covers the pods of every scheduler, so no quota is a guest's own.
    QUOTA_STATUS: Builtin("moorage.controllers.elastic_quota.controller:QuotaStatuses", ("all",)),
    QUOTA_WARNINGS: Builtin("moorage.controllers.elastic_quota.warnings:QuotaWarnings"),
    "volcano-podgroup": Builtin(
        "moorage.controllers.volcano.groups:AutomaticGroups", on_by_default=False
    ),
    "volcano-queue": Builtin(
        "moorage.controllers.volcano.queues:QueueStatuses", on_by_default=False
    ),
    SHOOT: _by_request("shoot", "ShootArgs"),
    **{name: _by_request(f"katalyst.{name}", f"{name.capitalize()}Args") for name in KATALYST},
}

_CUSTOM = Builtin("moorage.controllers.custom.controller:CustomController", on_by_default=False)
_TAKEN = (*CONTROLLERS, "scheduler")


@dataclass(frozen=True)
class Choice:
    """A controller that is to run, with its settings filled in."""

    name: str
    factory: str
    scope: Scope
    workers: int
    selector: selectors.Selector
    args: Any
    source: Source | None = None  # if it is a user's own


def choose(
    settings: ControllersSettings,
    origin: str = "controllers.run",
    source: str = "configuration",
    plugins_dir: str = "",
) -> list[Choice]:
    """For error messages: `origin` is where the list of names came from, `source` the rest."""
    known = dict.fromkeys(CONTROLLERS) | users_controllers(settings, plugins_dir)
    registry = Registry(_entry(name, settings, source, custom) for name, custom in known.items())
    try:
        chosen = list(registry.select(settings.run).values())
    except UserError as error:
        raise UserError(f"{origin}: {error}") from None
    for choice in chosen:
        if choice.scope not in CONTROLLERS.get(choice.name, _CUSTOM).scopes:
            raise UserError(
                f'{origin}: "{choice.name}" can only serve everyone\'s objects; '
                "set controllers.scope to all, or pass --controller-scope=all"
            )
    return chosen


def users_controllers(settings: ControllersSettings, plugins_dir: str) -> dict[str, Source]:
    """Those that the settings name. Nothing else is loaded, nor are its arguments asked for."""
    names = dict.fromkeys(name.removeprefix("-") for name in (*settings.run, *settings.settings))
    catalogue = Catalogue(plugins_dir)
    for name, own in catalogue.in_folder.items():
        if own.is_controller and name in _TAKEN:
            raise UserError(f'{own.file}: moorage has a "{name}" of its own; rename the file')
    found = (catalogue.find(name) for name in names if name not in ("*", *_TAKEN))
    return {each.name: each for each in found if each and each.is_controller}


def choice_of(name: str, settings: ControllersSettings) -> Choice:
    """As it would run, whether or not it is to."""
    return _entry(name, settings, "configuration").factory


def _entry(
    name: str, shared: ControllersSettings, source: str, custom: Source | None = None
) -> Entry[Choice]:
    builtin, own = CONTROLLERS.get(name, _CUSTOM), shared.settings.get(name, ControllerSettings())
    path = f"controllers.settings.{name}.args"
    selector = shared.label_selector if own.label_selector is None else own.label_selector
    choice = Choice(
        name,
        builtin.factory,
        own.scope or shared.scope,
        own.workers or shared.workers,
        selectors.parse(selector),
        custom.read_args(own.args, source, path)
        if custom
        else decode_settings(own.args, builtin.args_type, source, path=path),
        custom,
    )
    return Entry(name, choice, builtin.on_by_default and choice.scope in builtin.scopes)
