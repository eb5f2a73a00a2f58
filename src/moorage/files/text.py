"""Bytes to text, however an editor or a shell saved them."""

import gzip
import io
import json
import zlib
from typing import BinaryIO

from moorage.errors import UserError
from moorage.files import limits

_CHUNK_BYTES = 2**20


def read_text(stream: BinaryIO, source: str) -> str:
    data = _read_all(stream, source)
    if data.startswith(b"\x1f\x8b"):
        try:
            data = _read_all(gzip.GzipFile(fileobj=io.BytesIO(data)), source)
        except (OSError, EOFError, zlib.error):
            raise UserError(
                f"{source}: is compressed, but cut short or damaged; copy it again"
            ) from None
    try:
        # YAML and JSON tell UTF-8, UTF-16 and UTF-32 apart by the same rule.
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        raise UserError(
            f"{source}:{line}: is not {error.encoding.upper()} text; "
            "save it as UTF-8, or unpack it if it is an archive"
        ) from None
    # `cat` leaves byte order marks inside the files that it joins, and `copy` ends with a Ctrl-Z.
    return text.replace("\n\ufeff", "\n").lstrip("\ufeff").removesuffix("\x1a")


def _read_all(stream: BinaryIO | gzip.GzipFile, source: str) -> bytes:
    data = io.BytesIO()
    while chunk := stream.read(_CHUNK_BYTES):
        data.write(chunk)
        check_size(data.tell(), source)
    return data.getvalue()


def check_size(size: int, source: str) -> None:
    if size > limits.MAX_BYTES:
        raise UserError(
            f"{source}: is larger than {limits.MAX_BYTES // 2**20} MiB; split it into several files"
        )


def printable(text: str) -> str:
    """Escape control characters, so that text from a file cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
