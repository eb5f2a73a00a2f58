"""YAML and JSON documents from files, folders and standard input."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moorage.errors import UserError
from moorage.files.json_reader import NotJson, parse_json
from moorage.files.limits import SyntaxFault
from moorage.files.text import check_size, read_text
from moorage.files.yaml_reader import RepeatedKey, parse_yaml

STDIN = Path("-")
SUFFIXES = (".yaml", ".yml", ".json")

_STARTS_LIKE_JSON = re.compile(r'\s*(?:\[\s*)*+\{\s*["}]')


@dataclass(frozen=True, slots=True)
class Document:
    value: Any
    source: str
    line: int

    @property
    def place(self) -> str:
        return f"{self.source}:{self.line}"


def read_document(path: Path, *, strict: bool = False, may_be_empty: bool = False) -> Any:
    """Read a file's one document, or None if it has none. `strict` refuses duplicate keys."""
    documents = _read_file(path, strict)
    if not documents:
        if may_be_empty:
            return None
        raise UserError(f"{path}: is empty; it should hold one YAML or JSON document")
    if len(documents) > 1:
        raise UserError(f"{documents[1].place}: a second document starts here; keep only one")
    return documents[0].value


def read_documents(
    paths: Iterable[Path], report: Callable[[str], None], *, strict: bool = False
) -> Iterator[Document]:
    """Read files, folders and `-`, each file once. One that can't be read goes to `report`."""
    seen: set[str] = set()
    for given in paths:
        for path in (
            _files_in(given, report) if given != STDIN and os.path.isdir(given) else [given]
        ):
            identity = os.path.realpath(path)
            if identity in seen:
                continue
            seen.add(identity)
            try:
                yield from _read_stdin(strict) if path == STDIN else _read_file(path, strict)
            except UserError as error:
                report(str(error))


def parse_documents(text: str, source: str, *, strict: bool = False) -> list[Document]:
    """Parse YAML or JSON text, leaving out empty documents."""
    try:
        parsed = _parse(text, strict)
    except SyntaxFault as fault:
        raise UserError(f"{source}:{fault.line}: {fault}") from None
    return [Document(value, source, line) for line, value in parsed if value is not None]


def _parse(text: str, strict: bool) -> list[tuple[int, Any]]:
    if not _STARTS_LIKE_JSON.match(text):
        return parse_yaml(text, strict=strict)
    documents: list[tuple[int, Any]] = []
    try:
        for document in parse_json(text, strict=strict):
            documents.append(document)
    except NotJson as json_fault:
        try:
            # YAML allows more: comments, trailing commas and `---` between JSON documents.
            documents += parse_yaml(json_fault.rest, strict=strict)
        except RepeatedKey:
            raise  # it names the key and its line, which the JSON parser cannot
        except SyntaxFault:
            raise json_fault from None
    return documents


def read_file_text(path: Path) -> str:
    if "\0" in str(path):
        raise UserError(f"{path}: no file's name holds a zero byte; check the path")
    try:
        with path.open("rb") as stream:
            check_size(os.fstat(stream.fileno()).st_size, str(path))
            return read_text(stream, str(path))
    except OSError as error:
        raise UserError(_cannot_read(path, error)) from None


def _read_file(path: Path, strict: bool) -> list[Document]:
    return parse_documents(read_file_text(path), str(path), strict=strict)


def _read_stdin(strict: bool) -> list[Document]:
    if sys.stdin is None:
        raise UserError("stdin: is closed; pipe the documents in, or name a file")
    return parse_documents(read_text(sys.stdin.buffer, "stdin"), "stdin", strict=strict)


def _files_in(folder: Path, report: Callable[[str], None]) -> list[Path]:
    files = []
    for parent, folders, names in os.walk(
        folder, onerror=lambda error: report(_cannot_read(error.filename, error))
    ):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        files += [
            Path(parent, name)
            for name in sorted(names)
            if name.lower().endswith(SUFFIXES) and not name.startswith(".")
        ]
    if not files:
        report(f"{folder}: holds no file that ends in {', '.join(SUFFIXES)}; check the path")
    return files


def _cannot_read(path: Path | str, error: OSError) -> str:
    if isinstance(error, IsADirectoryError):
        return f"{path}: is a folder; name a file in it"
    fix = "check its permissions" if isinstance(error, PermissionError) else "check the path"
    return f"{path}: {(error.strerror or 'cannot be read').lower()}; {fix}"
