"""The memory limit and OOM counter of a process's control group, in version 1 or 2."""

from __future__ import annotations

import os
import re

from collector.capture.probes.files import read_small

_ROOT = "/sys/fs/cgroup"
_UNLIMITED = 1 << 60


def _folders(pid: int | None) -> list[str]:
    """The process's group, then its ancestors. In a container only the top one may exist."""
    text = read_small(f"/proc/{pid or 'self'}/cgroup")
    old, new = re.search(r"(?m)^\d+:[\w,]*memory[\w,]*:(.*)", text), re.search(r"(?m)^0::(.*)", text)
    base, path = (f"{_ROOT}/memory", old[1]) if old else (_ROOT, new[1] if new else "/")
    parts = path.strip("/").split("/")
    chain = [os.path.join(base, *parts[:length]) for length in range(len(parts), -1, -1)]
    return [folder for folder in chain if os.path.isdir(folder)]


def _first(folder: str, *names: str) -> str:
    return next(filter(None, (read_small(f"{folder}/{name}") for name in names)), "")


def memory_state(pid: int | None = None) -> dict[str, int | None]:
    state: dict[str, int | None] = {"memory_limit": None, "memory_used": None, "oom_kills": None}
    for folder in _folders(pid):
        limit = _first(folder, "memory.max", "memory.limit_in_bytes")
        kills = re.search(r"(?m)^oom_kill (\d+)", _first(folder, "memory.events", "memory.oom_control"))
        if kills and state["oom_kills"] is None:
            state["oom_kills"] = int(kills[1])
        if limit.isdigit() and int(limit) < (state["memory_limit"] or _UNLIMITED):
            # The page cache counts against the limit too, but gives way.
            used = re.search(r"(?m)^(?:anon|total_rss) (\d+)", read_small(f"{folder}/memory.stat"))
            state |= {"memory_limit": int(limit), "memory_used": int(used[1]) if used else None}
    return state
