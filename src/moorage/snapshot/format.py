"""The file's format. Every version that was ever written must stay readable."""

from typing import Any, TypeVar

import msgspec

from moorage.errors import UserError
from moorage.files.documents import Document
from moorage.files.strict import find_faults
from moorage.plugins.queues.stored_use import StoredUse

API_VERSION, KIND, VERSION = "moorage/v1", "Snapshot", 1


class ObjectList(msgspec.Struct, rename="camel"):
    api_version: str
    kind: str
    items: list[dict[str, Any]]


class Gap(msgspec.Struct):
    """A kind that could not be listed."""

    resource: str
    reason: str  # Forbidden or NotServed; in a recording also NotWatched


class Heading(msgspec.Struct, rename="camel", kw_only=True):
    """Unknown keys are ignored, so a key can be added without a new version."""

    api_version: str = API_VERSION
    kind: str = KIND
    version: int = VERSION
    taken_at: str
    taken_by: str = ""
    kubernetes: str = ""
    emulated_version: str = ""  # if the server behaves as an older one
    missing: list[Gap] = []

    @property
    def forbidden(self) -> list[str]:
        return [gap.resource for gap in self.missing if gap.reason == "Forbidden"]


class Snapshot(Heading, kw_only=True):
    lists: list[ObjectList]
    queue_usage: StoredUse | msgspec.UnsetType = msgspec.UNSET


H = TypeVar("H", bound=Heading)


def is_snapshot(value: Any) -> bool:
    return has_kind(value, KIND)


def has_kind(value: Any, kind: str) -> bool:
    """Other projects have a kind of this name too."""
    if not isinstance(value, dict) or value.get("kind") != kind:
        return False
    return str(value.get("apiVersion")).startswith("moorage/")


def decode_snapshot(document: Document) -> Snapshot:
    """Raises `UserError`."""
    return decode_versioned(document, Snapshot, VERSION, "take the snapshot again")


def decode_versioned(document: Document, model: type[H], newest: int, again: str) -> H:
    """Raises `UserError`, with `again` as the fix."""
    version, noun = document.value.get("version"), model.__name__.lower()
    if type(version) is not int or version < 1:
        raise UserError(f"{document.source}: version: expected a number such as {newest}; {again}")
    if version > newest:
        raise UserError(
            f"{document.source}: version: this {noun} has version {version}, and this moorage "
            f"reads up to {newest}; upgrade moorage"
        )
    try:
        return msgspec.convert(document.value, model)
    except msgspec.ValidationError as error:
        field, message = next(iter(find_faults(document.value, model)), ("", str(error)))
        parts = (document.source, field, f"{message}; or {again}")
        raise UserError(": ".join(filter(None, parts))) from None
