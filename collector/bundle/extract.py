"""Unpacking a bundle into a folder."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from collector.atomic import atomic_file
from collector.bundle.manifest import MANIFEST, README
from collector.bundle.reader import Bundle
from collector.errors import TrainwreckError


def extract(bundle: Bundle, folder: Path) -> int:
    """Write every artifact under `folder` and return how many. A refusal comes before anything is written."""
    files: dict[str, Callable[[], Iterable[bytes]]] = {
        f"artifacts/{name}": source.chunks for name, source in bundle.entries().items() if source.chunks
    }
    files[README] = lambda: [bundle.readme.encode()]
    files[MANIFEST] = lambda: [json.dumps(bundle.manifest, indent=1).encode()]
    if os.path.lexists(folder) and not folder.is_dir():
        raise TrainwreckError(f"{folder} is not a folder")
    for name in files:
        if os.path.lexists(folder / name):
            raise TrainwreckError(f"{folder / name} exists; extract into a new folder")
        for parent in Path(name).parents[:-1]:
            if parent.as_posix() in files:
                raise TrainwreckError(f"{bundle.name} uses {parent} as both a file and a folder")
            if (folder / parent).is_symlink():
                raise TrainwreckError(f"{folder / parent} is a symbolic link; extract into a new folder")
    bundle.check()
    for name, chunks in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with atomic_file(folder / name) as file:
            file.writelines(chunks())
    return len(files) - 2
