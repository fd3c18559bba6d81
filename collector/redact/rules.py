"""Loading the redaction rules, and running one family of them over a text."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tomli

from collector.scan.scanner import Hits, Needle, Scanner, stretches_around

PLACEHOLDER = b"[REDACTED]"
_NAME_STARTS = "abcdefghijklmnopqrstuvwxyz[('"

Span = tuple[int, int, bytes, str]
"""Start, end, replacement and kind. A plain tuple, because a big log has millions."""


class Rule(NamedTuple):
    kind: str
    pattern: str
    keywords: Sequence[str] = ()
    keywords_before_a_name: Sequence[str] = ()  # they do not count in front of a number, where they are common
    shapes: Sequence[str] = ()
    check: str = ""
    unsure: bool = False
    looks_back: bool = False
    reach: int = 1024  # how far from its keyword a match can start or end
    matches: Sequence[str] = ()
    rejects: Sequence[str] = ()


@functools.cache
def _document(name: str) -> dict[str, Any]:
    return tomli.loads((Path(__file__).parent / "rules" / f"{name}.toml").read_text(encoding="utf-8"))


def load_rules(file: str, table: str) -> list[Rule]:
    return [Rule(**entry) for entry in _document(file)[table]]


@functools.cache
def words(name: str) -> frozenset[str]:
    return frozenset(_document("words")[name])


@functools.cache
def compiled(pattern: str) -> re.Pattern[bytes]:
    """Patterns are compiled on first use: most runs need few of them."""
    return re.compile(pattern.encode(), re.MULTILINE)


def value_span(match: re.Match[bytes]) -> tuple[int, int]:
    return match.span("value") if "value" in match.re.groupindex else match.span()


class RuleScanner:
    """Finds where each rule's keywords occur. `extra` needles are reported under their own labels."""

    def __init__(self, rules: Sequence[Rule], engine: str, extra: Mapping[Needle, str] = {}) -> None:
        self.rules = rules
        owners: dict[Needle, list[int | str]] = defaultdict(list)
        for index, rule in enumerate(rules):
            before_names = (keyword + first for keyword in rule.keywords_before_a_name for first in _NAME_STARTS)
            for keyword in (*rule.keywords, *before_names):
                owners[Needle(keyword.lower().encode())].append(index)
            for shape in rule.shapes:
                owners[Needle(shape.encode(), is_shape=True)].append(index)
        for needle, label in extra.items():
            owners[needle].append(label)
        self._owners = list(owners.values())
        self._scanner = Scanner(list(owners), engine)

    def scan(self, text: bytes) -> dict[int | str, list[int]]:
        """Ascending offsets, by rule index or label."""
        hits: Hits = self._scanner.scan(text)
        found: dict[int | str, list[int]] = {}
        for needle, ends in sorted(hits.items()):
            for owner in self._owners[needle]:
                found[owner] = sorted(found[owner] + ends) if owner in found else ends
        return found


def matches_near(rule: Rule, text: bytes, ends: Sequence[int]) -> Iterator[re.Match[bytes]]:
    pattern = compiled(rule.pattern)
    for start, stop in stretches_around(text, ends, rule.reach):
        yield from pattern.finditer(text, start, stop)
