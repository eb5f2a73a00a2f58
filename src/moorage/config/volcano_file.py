"""Volcano's conf file. As there, an unknown key is skipped, though here with a warning."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from moorage.api.meta import Model
from moorage.config.volcano import Conf, VolcanoSettings
from moorage.errors import UserError, suggest
from moorage.files.documents import read_document
from moorage.files.strict import decode_settings, unknown_keys
from moorage.plugins.volcano.framework.switches import SWITCHES

KIND = "Volcano conf"
NATIVE_PATH = "scheduler.volcano.conf"
_LOGIN = ("elasticsearch.username", "elasticsearch.password")  # YAML reads 0123 as 83

Warn = Callable[[str], None]


class _Plugin(Model, frozen=True):
    """Its switches stand beside these keys."""

    name: str
    arguments: dict[str, Any] = {}


class _Tier(Model, frozen=True):
    plugins: tuple[dict[str, Any], ...] = ()


class _File(Model, frozen=True):
    actions: str
    tiers: tuple[_Tier, ...] = ()
    configurations: tuple[_Plugin, ...] = ()
    metrics: dict[str, str | bool | int | float] = {}


def is_conf(document: Any) -> bool:
    """The file has no `kind` to go by."""
    keys = document.keys() if isinstance(document, dict) else set()
    return "kind" not in keys and bool(keys & {"actions", "tiers"})


def read_conf(path: Path, warn: Warn) -> Conf:
    return decode_conf(read_document(path, strict=True), str(path), warn)


def starting_conf(settings: VolcanoSettings, warn: Warn) -> tuple[Conf, str]:
    """The conf to start with, and what messages should call it."""
    if settings.conf_file:
        return read_conf(Path(settings.conf_file), warn), settings.conf_file
    return settings.conf, NATIVE_PATH


def decode_conf(document: Any, source: str, warn: Warn) -> Conf:
    """Plugins check their own names and arguments later, when the conf is built."""
    if isinstance(document, dict) and "kind" in document and "actions" not in document:
        raise UserError(
            f"{source}: not a Volcano conf, which has actions and tiers but no kind; "
            "from a ConfigMap, extract the file that it holds"
        )
    file = decode_settings(document, _File, source)
    for path, key, known in unknown_keys(document, _File):
        warn(f"{source}: {path} is unknown and ignored; {suggest(key, known)}")
    actions = [action.strip() for action in file.actions.split(",")]
    if "" in actions:
        raise UserError(f'{source}: actions: a name is empty; write it like "enqueue, allocate"')
    tiers = [
        {
            "plugins": [
                _plugin(entry, source, f"tiers[{number}].plugins[{index}]", warn)
                for index, entry in enumerate(tier.plugins)
            ]
        }
        for number, tier in enumerate(file.tiers)
    ]
    for key in _LOGIN:
        if not isinstance(file.metrics.get(key, ""), str):
            warn(f"{source}: metrics.{key} is not read as text, which may change it; quote it")
    metrics = {key: _as_text(value) for key, value in file.metrics.items()}
    configurations = [msgspec.structs.asdict(entry) for entry in file.configurations]
    native = {"actions": actions, "tiers": tiers, "configurations": configurations}
    return decode_settings(native | {"metrics": metrics}, Conf, source)


def _plugin(entry: dict[str, Any], source: str, path: str, warn: Warn) -> dict[str, Any]:
    plugin = decode_settings(entry, _Plugin, source, path=path)
    known = [*SWITCHES, *_Plugin.__struct_fields__]
    for key in entry:
        if key not in known:
            warn(f"{source}: {path}.{key} is unknown and ignored; {suggest(key, known)}")
    given = {key: value for key, value in entry.items() if key in SWITCHES}
    switches = decode_settings(given, dict[str, bool], source, path=path)
    return {"name": plugin.name, "arguments": plugin.arguments, "switches": switches}


def _as_text(value: str | float) -> str:
    """Go reads any scalar into a string, so `true` needs no quotes."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
