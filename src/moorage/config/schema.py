"""The JSON Schema of the native configuration, for editors and linters."""

from typing import Any

import msgspec

from moorage.config.model import Configuration
from moorage.config.profiles import PluginSettings, ProfileSettings
from moorage.config.volcano import ActionArguments, TierPlugin
from moorage.config.volcano_actions import ACTION_ARGS
from moorage.controllers.registry import CONTROLLERS
from moorage.controllers.settings import ControllersSettings
from moorage.plugins.registry import PLUGINS
from moorage.plugins.volcano.framework.arguments import TierArgs
from moorage.plugins.volcano.registry import job_plugins


def json_schema() -> dict[str, Any]:
    """Rules that span several fields are beyond it; `moorage config check` has those too."""
    plugins = sorted(PLUGINS)
    types = {name: PLUGINS[name].Args for name in plugins}
    types |= {name: builtin.args_type for name, builtin in CONTROLLERS.items()}
    in_tiers = {name: plugin.Args for name, plugin in sorted(job_plugins().items())}
    models = [*types.values(), *in_tiers.values(), *ACTION_ARGS.values()]
    (root, *refs), definitions = msgspec.json.schema_components([Configuration, *models])
    ref_of = dict(zip(models, refs, strict=True))
    takes = {name: {"properties": {"args": ref_of[model]}} for name, model in types.items()}

    # The type, or else the name, decides which arguments an entry takes. Any other may be a user's.
    entry = definitions[PluginSettings.__name__]
    entry["properties"]["type"]["examples"] = plugins
    entry["allOf"] = [{"if": _typed({"const": name}), "then": takes[name]} for name in plugins]
    by_name = definitions[ProfileSettings.__name__]["properties"]["plugins"]
    any_entry, has_type = by_name["additionalProperties"], _typed({"minLength": 1})
    by_name["properties"] = {
        name: {**any_entry, "if": has_type, "else": takes[name]} for name in plugins
    }

    by_name = definitions[ControllersSettings.__name__]["properties"]["settings"]
    any_entry = by_name["additionalProperties"]
    by_name["properties"] = {name: {**any_entry, **takes[name]} for name in CONTROLLERS}

    for holder, by_entry in ((TierPlugin, in_tiers), (ActionArguments, ACTION_ARGS)):
        definitions[holder.__name__]["allOf"] = [
            _suggests(name, ref_of[model])
            for name, model in by_entry.items()
            if model is not TierArgs
        ]
    del definitions[TierArgs.__name__]
    for definition in definitions.values():
        _as_written(definition)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}


def schema_text() -> str:
    return msgspec.json.format(msgspec.json.encode(json_schema()), indent=2).decode() + "\n"


def _suggests(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Editors offer these arguments. Any others are valid too, since a wrong one only warns."""
    return {
        "if": {"properties": {"name": {"const": name}}},
        "then": {"properties": {"arguments": {"anyOf": [arguments, {"type": "object"}]}}},
    }


def _as_written(definition: dict[str, Any]) -> None:
    """Turn the fields of a `TierArgs` into the keys that a conf has."""
    properties = definition.get("properties", {})
    if properties.pop("given", None):
        for key in [key for key in properties if key.endswith("*")]:
            pattern = "^" + key[:-1].replace(".", r"\.")
            entry = properties.pop(key)["additionalProperties"]
            definition.setdefault("patternProperties", {})[pattern] = entry


def _typed(constraint: dict[str, Any]) -> dict[str, Any]:
    return {"required": ["type"], "properties": {"type": constraint}}
