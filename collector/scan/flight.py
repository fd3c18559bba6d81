"""PyTorch flight-recorder dumps: pickles, which are turned into JSON without running anything in them."""

from __future__ import annotations

import io
import json
import pickle
import pickletools
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

from collector.scan.decode import BinaryFileError

MAX_DUMP_BYTES = 32_000_000
_MAX_VALUES = 3_000_000
_MAX_FRAMES = 12


class _PlainDataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it refers to {module[:60]}.{name[:60]}, and pickled code is never loaded")


def dump_as_json(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The dump as one JSON object, with an entry to a line so that evidence can cite it."""
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > MAX_DUMP_BYTES:
            raise BinaryFileError("binary file (a pickle, too large for a flight-recorder dump)")
    try:
        _refuse_sparse_memo(bytes(data))
        dump = _PlainDataUnpickler(io.BytesIO(data)).load()
        if not isinstance(dump, dict) or not ("pg_config" in dump or {"version", "entries"} <= dump.keys()):
            raise ValueError("it is no flight-recorder dump")
        entries = [{**entry, "frames": entry.get("frames", [])[:_MAX_FRAMES]} for entry in dump.pop("entries", [])]
        _refuse_expansion([dump, entries])
        header = json.dumps(dump, default=_as_text, skipkeys=True)[:-1]
        rows = ",\n".join(json.dumps(entry, default=_as_text, skipkeys=True) for entry in entries)
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise BinaryFileError(f"binary file (a pickle that was refused: {error})") from error
    yield f'{header}, "entries": [\n{rows}\n]}}\n'.encode()


def _as_text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _refuse_sparse_memo(data: bytes) -> None:
    """The unpickler sizes an array by the highest memo index, so a five-byte opcode could ask for gigabytes."""
    for opcode, argument, _ in pickletools.genops(data):
        if opcode.name.endswith("PUT") and isinstance(argument, int) and argument > len(data):
            raise ValueError("its memo index is out of range")


def _refuse_expansion(root: Any) -> None:
    """Shared references let a small pickle stand for an endless document."""
    pending, budget = [root], float(_MAX_VALUES)
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            value = [*value, *value.values()]
        if isinstance(value, list | tuple | set | frozenset):
            budget -= len(value)
            pending += value
        elif isinstance(value, str | bytes):
            budget -= len(value) / 32
        if budget < 0:
            raise ValueError("it expands too far")
