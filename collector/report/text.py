"""The diagnosis on one screen."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from collector.model import Diagnosis, Finding
from collector.report.safety import around
from collector.report.wording import NO_FAILURE, culprit, gap_lines, spread

_LABEL = 15
BOLD, RED, GREEN, RESET = "\x1b[1m", "\x1b[1;31m", "\x1b[1;32m", "\x1b[0m"


def render_text(diagnosis: Diagnosis, width: int = 120, colour: bool = False) -> str:
    room = max(45, width - _LABEL)
    root = diagnosis.root_cause
    rows: list[tuple[str, list[str]]] = []

    def wrapped(*texts: str, most: int = 3) -> list[str]:
        return [
            line
            for text in texts
            for line in textwrap.wrap(text, room, max_lines=most, placeholder=" ...", break_on_hyphens=False)
        ]

    def listed(lines: Sequence[str], most: int) -> list[str]:
        shown = [around(line, "", room) for line in (lines if len(lines) <= most else lines[: most - 1])]
        return shown + (
            [f"... and {len(lines) - len(shown)} more (--format json has all)"] if len(lines) > most else []
        )

    if root:
        rows += [
            ("Root cause", wrapped(f"{root.category}: {root.title}", most=2)),
            ("Where", wrapped(culprit(root))),
            ("Confidence", wrapped(root.confidence + (f". {root.reason}" if root.reason else ""))),
            ("Evidence", _evidence(root, room)),
            ("It led to", listed([_brief(finding, spread(finding)) for finding in diagnosis.effects], 4)),
            ("What to do", wrapped(*root.advice[:3])),
        ]
    else:
        rows.append(("Root cause", [f"{NO_FAILURE} in what was collected." if diagnosis.gaps else f"{NO_FAILURE}."]))
    notices = [finding for finding in diagnosis.notices if finding.category != "none" or not root]
    rows += [
        ("Set aside", listed([_brief(finding, finding.reason, room) for finding in diagnosis.set_aside], 3)),
        ("Also noticed", listed([_brief(finding, culprit(finding)) for finding in notices], 4)),
        ("Not collected", listed(gap_lines(diagnosis.gaps), 5)),
    ]
    lines = []
    for label, texts in rows:
        for index, text in enumerate(texts):
            heading = f"{label if index == 0 else '':<{_LABEL}}"
            if colour and label == "Root cause":
                text = f"{RED if root else GREEN}{text}{RESET}"
            lines.append(f"{BOLD}{heading}{RESET}{text}" if colour else heading + text)
    return "\n".join(lines) + "\n"


def _brief(finding: Finding, remark: str, room: int = 1000) -> str:
    remark = "" if remark == f"host {finding.host}" and str(finding.host) in finding.title else remark
    return around(finding.title, "", max(30, room - len(remark) - 3)) + (f" ({remark})" if remark else "")


def _evidence(finding: Finding, room: int) -> list[str]:
    lines = []
    for item in finding.evidence[:3]:
        place, text = f"{item.artifact}:{item.line}", " ".join(item.text.split())
        if len(place) + len(text) + 2 <= room:
            lines.append(f"{place}  {text}")
        else:
            lines += [place, "  " + around(text, " ".join(item.focus.split()), room - 2)]
    return lines
