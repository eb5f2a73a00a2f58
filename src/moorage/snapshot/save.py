"""Writes a snapshot whole or not at all, for its owner's eyes."""

import gzip
import os
import tempfile
from pathlib import Path

import msgspec

from moorage.errors import UserError
from moorage.snapshot.format import Snapshot


def encode(snapshot: Snapshot) -> bytes:
    return msgspec.json.encode(snapshot) + b"\n"


def check_target(path: Path) -> None:
    """Renaming over a device or a pipe would replace it."""
    if path.exists() and not path.is_file():
        raise UserError(f"{path}: is not a regular file; name one, or - for standard output")


def save(snapshot: Snapshot, path: Path) -> None:
    """A file that is there stays as it is until the new one is complete."""
    check_target(path)
    data, target = packed(encode(snapshot), path), path.resolve()
    try:
        descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=".snapshot-")  # mode 0600
        try:
            with open(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            os.replace(draft, target)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(path, error) from None


def packed(data: bytes, path: Path) -> bytes:
    return gzip.compress(data, compresslevel=6) if path.suffix.lower() == ".gz" else data


def cannot_write(path: Path, error: OSError) -> UserError:
    why = (error.strerror or "it failed").lower()
    return UserError(f"cannot write {path}: {why}; choose another place")
