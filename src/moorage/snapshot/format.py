"""The file's format. Every version that was ever written must stay readable."""

from typing import Any

import msgspec

from moorage.errors import UserError
from moorage.files.documents import Document
from moorage.files.strict import find_faults

API_VERSION, KIND, VERSION = "moorage/v1", "Snapshot", 1


class ObjectList(msgspec.Struct, rename="camel"):
    api_version: str
    kind: str
    items: list[dict[str, Any]]


class Gap(msgspec.Struct):
    """A kind that could not be listed."""

    resource: str
    reason: str  # Forbidden or NotServed


class Snapshot(msgspec.Struct, rename="camel", kw_only=True):
    """Unknown keys are ignored, so a key can be added without a new version."""

    api_version: str = API_VERSION
    kind: str = KIND
    version: int = VERSION
    taken_at: str
    taken_by: str = ""
    kubernetes: str = ""
    emulated_version: str = ""  # if the server behaves as an older one
    missing: list[Gap] = []
    lists: list[ObjectList]

    @property
    def forbidden(self) -> list[str]:
        return [gap.resource for gap in self.missing if gap.reason == "Forbidden"]


def is_snapshot(value: Any) -> bool:
    """Other projects have a kind of this name too."""
    if not isinstance(value, dict) or value.get("kind") != KIND:
        return False
    return str(value.get("apiVersion")).startswith("moorage/")


def decode_snapshot(document: Document) -> Snapshot:
    """Raises `UserError`."""
    version, again = document.value.get("version"), "take the snapshot again"
    if type(version) is not int or version < 1:
        raise UserError(f"{document.source}: version: expected a number such as {VERSION}; {again}")
    if version > VERSION:
        raise UserError(
            f"{document.source}: version: this snapshot has version {version}, and this moorage "
            f"reads up to {VERSION}; upgrade moorage"
        )
    try:
        return msgspec.convert(document.value, Snapshot)
    except msgspec.ValidationError as error:
        field, message = next(iter(find_faults(document.value, Snapshot)), ("", str(error)))
        parts = (document.source, field, f"{message}; or {again}")
        raise UserError(": ".join(filter(None, parts))) from None
