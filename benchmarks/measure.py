"""Timing whole processes, under a made-up HOME and environment."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

BIN = Path(sys.executable).parent
TRAINWRECK = str(BIN / "trainwreck")


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the largest process's peak


def once(argv: Sequence[str], folder: Path) -> Cost:
    """Standard output goes to a file named `out`: grep stops early if it goes to /dev/null."""
    environment = {"PATH": f"{BIN}:/usr/bin:/bin", "HOME": str(folder / "home"), "LANG": "C.UTF-8"}
    with open(folder / "out", "wb") as out:
        started = time.perf_counter()
        process = subprocess.Popen(argv, cwd=folder, env=environment, stdout=out)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode and argv[0] != "grep":
        sys.exit(f"{' '.join(argv)} exited with {process.returncode}")
    return Cost(time.perf_counter() - started, usage.ru_maxrss / 1000)


def side_by_side(commands: Sequence[Sequence[str]], folder: Path, repeats: int) -> list[Cost]:
    """The median time of each. They take turns, so that a busy moment hits all alike."""
    rounds = [[once(argv, folder) for argv in commands] for _ in range(repeats)]
    return [
        Cost(statistics.median(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))
        for costs in zip(*rounds, strict=True)
    ]


def report(what: str, figure: str, is_met: bool) -> None:
    print(f"{'met' if is_met else 'MISSED':<8}{what:<52}{figure}", flush=True)
