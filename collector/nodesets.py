"""Slurm-style host lists such as `gpu[01-04,07]`. ClusterShell is an extra, and redaction needs these without it."""

from __future__ import annotations

import re
from collections.abc import Iterable

MAX_HOSTS = 20_000


def expand(nodeset: str) -> list[str]:
    """The host names in a list. Raises ValueError for a malformed or absurdly long one."""
    names: list[str] = []
    for item in re.findall(r"(?:[^,\s\[]|\[[^\]]*\]?)+", nodeset):
        stems = [""]
        for piece in re.split(r"(\[[^\]]*\])", item):
            if not piece.startswith("[") and ("[" in piece or "]" in piece):
                raise ValueError(f"unbalanced brackets in {item!r}")
            endings = _numbers(piece[1:-1]) if piece.startswith("[") else [piece]
            if len(names) + len(stems) * len(endings) > MAX_HOSTS:
                raise ValueError(f"more than {MAX_HOSTS} hosts")
            stems = [stem + ending for stem in stems for ending in endings]
        names += stems
    return list(dict.fromkeys(names))


def _numbers(ranges: str) -> list[str]:
    numbers: list[str] = []
    for part in ranges.split(","):
        first, _, last = part.partition("-")
        last = last or first
        if not (first.isdigit() and last.isdigit() and 0 <= int(last) - int(first) < MAX_HOSTS - len(numbers)):
            raise ValueError(f"{part!r} is not a range of host numbers")
        numbers += [str(number).zfill(len(first)) for number in range(int(first), int(last) + 1)]
    return numbers


def fold_numbers(numbers: Iterable[int], most: int = 8) -> str:
    """`0-3, 7` for 0, 1, 2, 3 and 7."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    parts = [str(first) if first == last else f"{first}-{last}" for first, last in runs]
    return ", ".join(parts[:most]) + (", ..." if len(parts) > most else "")
