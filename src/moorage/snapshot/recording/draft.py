"""The file while it grows: for its owner's eyes, and readable after each write."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Self

from moorage.errors import UserError
from moorage.snapshot.save import cannot_write, check_target, packed


class Draft:
    """A file that is at `path` stays as it is until `finish`."""

    def __init__(self, path: Path) -> None:
        check_target(path)
        self._name, self._target = path, path.resolve()
        self.path = self._target.with_name(f"{self._target.name}.partial")
        self._size = 0
        try:
            self._descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except FileExistsError:
            fix = "replay it if you like, then move or delete it, or name another file"
            raise UserError(f"{self.path}: holds an unfinished recording; {fix}") from None
        except OSError as error:
            raise cannot_write(path, error) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)
        if not self._size:
            self.path.unlink(missing_ok=True)

    def append(self, lines: bytes) -> None:
        """Compressed pieces in a row are one gzip file."""
        data = packed(lines, self._name)
        try:
            with open(self._descriptor, "wb", closefd=False) as file:
                file.write(data)
            os.fsync(self._descriptor)
        except OSError as error:
            with suppress(OSError):
                os.ftruncate(self._descriptor, self._size)
            raise self._failure(error) from None
        self._size += len(data)

    def finish(self) -> None:
        try:
            os.replace(self.path, self._target)
        except OSError as error:
            raise self._failure(error) from None

    def _failure(self, error: OSError) -> UserError:
        kept = f". What came before is in {self.path}" if self._size else ""
        return UserError(f"{cannot_write(self._name, error)}{kept}")
