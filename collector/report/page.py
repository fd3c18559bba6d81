"""The HTML report: one file that loads nothing and runs no script."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from collector.model import Diagnosis, Evidence, Machine, Moment
from collector.report import wording
from collector.report.post import excerpt_lines
from collector.report.replay import clock_text
from collector.units import format_size
from collector.version import __version__

_MOST_LANES = 24
_MOST_FINDINGS = 25
_MOST_POINTS = 300
_MOST_DEVICES = 64
_SERIES: Mapping[str, tuple[str, Callable[[float], str]]] = {
    "memory": ("Memory of the job", format_size),
    "cpu": ("CPU", "{:.0f}%".format),
    "accelerator": ("Accelerator use", "{:.0f}%".format),
    "accelerator_memory": ("Accelerator memory", format_size),
    "shm_used": ("/dev/shm in use", format_size),
    "disk_free": ("Free disk", format_size),
}


class Plot(NamedTuple):
    title: str
    points: str
    peak: str
    seconds: str


def render_html(diagnosis: Diagnosis) -> str:
    root = diagnosis.root_cause
    shown = [
        *([root] if root else []),
        *(f for part in (diagnosis.effects, diagnosis.set_aside, diagnosis.notices) for f in part[:_MOST_FINDINGS]),
    ]
    cited: dict[str, list[Evidence]] = defaultdict(list)
    for finding in shown:
        for item in finding.evidence if finding is root else finding.evidence[:1]:
            cited[item.artifact].append(item)
    numbers = {name: index for index, name in enumerate(cited)}
    groups = wording.alike_hosts(diagnosis)
    times = [moment.time for moment in diagnosis.timeline if moment.time is not None]
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    template = environment.from_string((Path(__file__).parent / "page.html").read_text(encoding="utf-8"))
    return template.render(
        diagnosis=diagnosis,
        root=root,
        wording=wording,
        version=__version__,
        most=_MOST_FINDINGS,
        anchor=lambda item: f"L{numbers[item.artifact]}-{item.line}",
        excerpts=[(numbers[name], name, excerpt_lines(items, 600)) for name, items in cited.items()],
        groups=groups,
        grid=lambda host: _grid(diagnosis, host),
        lanes=_lanes(diagnosis.timeline, times),
        span=(clock_text(min(times)), clock_text(max(times))) if times else None,
        plots=list(_plots(next((hosts[0].samples for hosts in groups if hosts[0].samples), ()))),
    )


def _grid(diagnosis: Diagnosis, host: Machine) -> list[tuple[str, str, bool]]:
    """Name, address and whether it is at fault, for each device. One that has vanished still gets its cell."""
    root = diagnosis.root_cause
    culprit = root.device if root and (len(diagnosis.hosts) == 1 or root.host == host.name) else None
    cells = [
        (device.name or "unnamed", device.pci or "", bool(culprit) and culprit in (device.pci, f"hl{device.number}"))
        for device in host.devices[:_MOST_DEVICES]
    ]
    if culprit and not any(is_bad for _, _, is_bad in cells):
        return sorted([*cells, ("not listed", culprit, True)], key=lambda cell: cell[1])
    return cells


def _lanes(moments: Sequence[Moment], times: Sequence[float]) -> list[tuple[str, list[tuple[float | None, Moment]]]]:
    """Each lane's moments, with their position in percent. The cause's lanes come first; the rest share one."""
    start = min(times, default=0)
    length = max(times, default=0) - start
    lanes: dict[str, list[tuple[float | None, Moment]]] = defaultdict(list)
    for moment in sorted(moments, key=lambda moment: moment.part != "cause"):
        name = moment.lane if moment.lane in lanes or len(lanes) < _MOST_LANES else "other hosts and ranks"
        position = None if moment.time is None else round(3 + 94 * (moment.time - start) / length, 1) if length else 50
        if len(lanes[name]) < 12:
            lanes[name].append((position, moment))
    return list(lanes.items())


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e18 and math.isfinite(value)


def _plots(samples: Sequence[Mapping[str, Any]]) -> Iterator[Plot]:
    for key, (title, label) in _SERIES.items():
        series = [(s["time"], s[key]) for s in samples if _is_number(s.get("time")) and _is_number(s.get(key))]
        if len(series) > 1 and (peak := max(value for _, value in series)) > 0:
            start, length = series[0][0], (series[-1][0] - series[0][0]) or 1
            thinned = [*series[: -1 : len(series) // _MOST_POINTS + 1], series[-1]]
            points = " ".join(
                f"{300 * (time - start) / length:.1f},{78 - 74 * value / peak:.1f}" for time, value in thinned
            )
            yield Plot(title, points, label(peak), f"{length:,.0f} s")
