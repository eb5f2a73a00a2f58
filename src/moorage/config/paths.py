"""The paths in a native configuration, which are relative to its file."""

from pathlib import Path
from typing import Any

from msgspec import inspect

from moorage.api.meta import IS_PATH
from moorage.config.model import Configuration
from moorage.controllers.registry import CONTROLLERS


def with_absolute_paths(document: Any, file: Path, plugins_dir: Path | None) -> Any:
    """`plugins_dir` is the flag. What has the wrong shape stays, for decoding to report."""
    folder = file.parent.absolute() if file.is_file() else Path.cwd()  # a pipe has no folder
    document = _resolved(document, inspect.type_info(Configuration), folder)
    match document:
        case {"controllers": {"settings": dict(settings)}}:
            for name, own in settings.items():
                if name in CONTROLLERS and isinstance(own, dict) and "args" in own:
                    model = inspect.type_info(CONTROLLERS[name].args_type)
                    settings[name] = own | {"args": _resolved(own["args"], model, folder)}
    scheduler = document.get("scheduler") or {} if isinstance(document, dict) else None
    if plugins_dir is not None and isinstance(scheduler, dict):
        document["scheduler"] = scheduler | {"pluginsDir": str(plugins_dir.absolute())}
    return document


def is_path(model: inspect.Type) -> bool:
    return isinstance(model, inspect.Metadata) and model.extra == IS_PATH.extra


def _resolved(value: Any, model: inspect.Type, folder: Path) -> Any:
    match value, model:
        case str(), _ if is_path(model) and value and not value.startswith("~"):
            return str(folder / value)
        case _, inspect.Metadata(type=inner):
            return _resolved(value, inner, folder)
        case _, inspect.UnionType(types=choices):
            for choice in choices:
                value = _resolved(value, choice, folder)
        case list(), inspect.CollectionType(item_type=inner):
            return [_resolved(item, inner, folder) for item in value]
        case dict(), inspect.DictType(value_type=inner):
            return {key: _resolved(item, inner, folder) for key, item in value.items()}
        case dict(), inspect.StructType(fields=fields):
            return value | {
                field.encode_name: _resolved(value[field.encode_name], field.type, folder)
                for field in fields
                if field.encode_name in value
            }
    return value
