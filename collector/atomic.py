"""Private files that appear whole or not at all."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from collector.errors import TrainwreckError


def refuse_overwrite(path: Path, force: bool) -> None:
    """Fail before any work if the file could not be written afterwards."""
    if path.is_dir():
        raise TrainwreckError(f"{path} is a folder; name a file")
    if os.path.lexists(path) and not force:
        raise TrainwreckError(f"{path} exists; choose another name or add --force")
    if path.exists() and not path.is_file():
        raise TrainwreckError(f"{path} is not a regular file; name a file, or - for standard output")
    if not path.parent.is_dir():
        raise TrainwreckError(f"cannot write {path}: the folder {path.parent} does not exist")
    if not os.access(path.parent, os.W_OK):
        raise TrainwreckError(f"cannot write {path}: no permission to write in {path.parent}")


@contextlib.contextmanager
def atomic_file(path: Path, force: bool = False) -> Iterator[BinaryIO]:
    """A file with mode 0600 that takes its name only if the block ends without an error."""
    refuse_overwrite(path, force)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".trainwreck-", suffix=".part")
    try:
        with open(descriptor, "wb") as file:
            yield file
        _publish(draft, path, force)
    except OSError as error:
        raise TrainwreckError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)


def _publish(draft: str, path: Path, force: bool) -> None:
    if not force:
        try:
            os.link(draft, path)  # unlike a rename, this fails if another writer got there first
            return
        except OSError:
            refuse_overwrite(path, force)  # otherwise the file system has no hard links
    os.replace(draft, path)
