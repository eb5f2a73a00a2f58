"""Decoding what a user wrote, with errors that name the field and the fix."""

import enum
import re
import types
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec

from moorage.api.decode import without_nulls
from moorage.errors import UserError, suggest

T = TypeVar("T")

# A field's path and what is wrong with it.
Fault = tuple[str, str]

_TYPE_WORDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "object": "a mapping",
    "array": "a list",
    "null": "nothing",
}
_WRONG_TYPE = re.compile(r"Expected `([^`]+)`, got `(\w+)`")
_OUT_OF_BOUNDS = re.compile(r"Expected `\w+` ((?:[<>]|of length|matching|that's).*)")


def decode_settings(document: Any, model: type[T], source: str, *, path: str = "") -> T:
    """Convert a document, or the part of one at `path`. Null counts as absent."""
    faults = list(_keys_joined_to_values(document, path))
    document = {} if document is None else without_nulls(document)
    if not faults:
        try:
            return msgspec.convert(document, model)
        except msgspec.ValidationError:
            faults = find_faults(document, model, path)
    lines = [f"{source}: {field}: {why}" if field else f"{source}: {why}" for field, why in faults]
    raise UserError("\n".join(lines))


def _keys_joined_to_values(value: Any, path: str) -> Iterator[Fault]:
    """YAML reads `{a:1}` as the key "a:1" with a null, which would count as absent."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _keys_joined_to_values(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            name, colon, _ = str(key).partition(":")  # the rest could be a credential
            if colon and item is None:
                yield join_path(path, name), "has no value; put a space after the colon"
            yield from _keys_joined_to_values(item, join_path(path, key))


def find_faults(value: Any, model: Any, path: str = "") -> list[Fault]:
    """Say why `value` is not a `model`: every innermost cause, where msgspec gives the first."""
    try:
        msgspec.convert(value, model)
    except msgspec.ValidationError as error:
        inner = list(_inner_faults(value, model, path))
        return inner or [(path, _reword(str(error), value, model))]
    return []


def unknown_keys(value: Any, model: Any, path: str = "") -> Iterator[tuple[str, str, list[str]]]:
    """What a lenient model skips: each key's path, the key, and the keys known beside it."""
    for choice in _choices(model):
        if isinstance(value, list) and ... in get_args(choice):
            for index, item in enumerate(value):
                yield from unknown_keys(item, get_args(choice)[0], f"{path}[{index}]")
        elif isinstance(value, dict) and _is_subclass(choice, msgspec.Struct):
            known = _field_types(choice)
            for key, item in value.items():
                if key in known:
                    yield from unknown_keys(item, known[key], join_path(path, key))
                else:
                    yield join_path(path, key), key, list(known)


@cache
def _field_types(struct: Any) -> dict[str, Any]:
    return {field.encode_name: field.type for field in msgspec.structs.fields(struct)}


def join_path(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def _inner_faults(value: Any, model: Any, path: str) -> Iterator[Fault]:
    for choice in _choices(model):
        origin, arguments = get_origin(choice), get_args(choice)
        if isinstance(value, dict) and origin in (dict, Mapping):
            for key, item in value.items():
                yield from find_faults(key, arguments[0], join_path(path, key))
                yield from find_faults(item, arguments[1], join_path(path, key))
        elif isinstance(value, list) and (origin in (list, set, frozenset) or ... in arguments):
            for index, item in enumerate(value):
                yield from find_faults(item, arguments[0], f"{path}[{index}]")
        elif isinstance(value, dict) and _is_subclass(choice, msgspec.Struct):
            config = choice.__struct_config__
            if config.tag is None or value.get(config.tag_field) == config.tag:
                yield from _struct_faults(value, choice, path)


def _struct_faults(value: dict[str, Any], struct: Any, path: str) -> Iterator[Fault]:
    fields = {field.encode_name: field for field in msgspec.structs.fields(struct)}
    config = struct.__struct_config__
    for key, item in value.items():
        if key in fields:
            yield from find_faults(item, fields[key].type, join_path(path, key))
        elif config.forbid_unknown_fields and key != config.tag_field:
            yield join_path(path, key), f"unknown key; {suggest(key, fields)}"
    for key, field in fields.items():
        if field.required and key not in value:
            yield join_path(path, key), "is required; add it"


def _choices(model: Any) -> list[Any]:
    origin = get_origin(model)
    if origin is Annotated:
        return _choices(get_args(model)[0])
    if origin in (Union, types.UnionType):
        return [choice for member in get_args(model) for choice in _choices(member)]
    return [model]


def _is_subclass(model: Any, base: type) -> bool:
    return get_origin(model) is None and isinstance(model, type) and issubclass(model, base)


def _allowed_values(model: Any) -> list[str]:
    values: list[Any] = []
    for choice in _choices(model):
        if get_origin(choice) is Literal:
            values += get_args(choice)
        elif _is_subclass(choice, enum.Enum):
            values += [member.value for member in choice]
    return [str(value) for value in values if value not in (None, "")]


def _reword(message: str, value: Any, model: Any) -> str:
    allowed = _allowed_values(model)
    if allowed and message.startswith("Invalid enum value"):
        return f'"{value}" is not allowed; {suggest(str(value), allowed)}'
    if wrong := _WRONG_TYPE.fullmatch(message):
        return _wrong_type(wrong[1].split(" | "), wrong[2], allowed)
    if bound := _OUT_OF_BOUNDS.fullmatch(message):
        return f"must be {bound[1]}"
    return message


def _wrong_type(wanted: list[str], found: str, allowed: list[str]) -> str:
    # The value is left out, since it could be a credential.
    expected = " or ".join(_TYPE_WORDS.get(name, name) for name in wanted if name != "null")
    if allowed:
        expected = f"one of {', '.join(allowed)}"
    message = f"expected {expected}, found {_TYPE_WORDS.get(found, found)}"
    if "str" in wanted and found in ("int", "float", "bool"):
        return f"{message}; put it in quotes"
    if found == "str" and {"int", "float", "bool"} & set(wanted):
        return f"{message}; write it without quotes or a unit"
    if "array" in wanted:
        return f'{message}; start each entry with "- "'
    if "object" in wanted:
        return f'{message}; write "key: value" lines'
    return message
