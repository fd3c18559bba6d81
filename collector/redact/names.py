"""Finding the names of users and hosts, and deciding how widely each can be replaced."""

from __future__ import annotations

import functools
import re
from collections.abc import Container, Iterator
from typing import NamedTuple

from collector.redact.aliases import ALIAS
from collector.redact.rules import Rule, RuleScanner, compiled, load_rules, matches_near, value_span, words

# What hardware and software are called: a host may be named so, but the word must survive elsewhere.
_TECHNICAL = (
    r"(?i)(?:[abhlvtkp]\d{1,3}s?|gaudi\d?|mi\d{3}x?|rtx-?\d{4}|(?:hl|accel|rank|cuda|eth|ib|tpc|mme|nic|fp|bf"
    r"|int|float|sm_?|python|llama|gpt|resnet|layer|step|epoch)-?\d+|gpu\d)"
)


class Name(NamedTuple):
    kind: str
    text: str
    spreads: bool  # whether it is distinctive enough to be replaced wherever it stands


@functools.lru_cache(maxsize=50_000)
def judge(kind: str, text: str, unsure: bool = False) -> Name | None:
    """None for what is no name, or nobody's in particular."""
    lowered = text.lower()
    if lowered in words("anonymous") or re.match(ALIAS, text) or not re.search("[a-z]", lowered) or len(text) < 2:
        return None
    if kind == "host" and "." in text:
        is_public = any(f".{lowered}".endswith(f".{domain}") for domain in words("public_domains"))
        is_code = lowered.rpartition(".")[2] in words("code_endings") or lowered.startswith(
            ("self.", "args.", "torch.")
        )
        return None if is_public or is_code or (unsure and "_" in text) else Name(kind, text, True)
    is_ordinary = lowered in words("ordinary") or bool(re.fullmatch(_TECHNICAL, text))
    if unsure and (is_ordinary or lowered in words("non_values") or (kind == "host" and "_" in text)):
        return None
    return Name(kind, text, not is_ordinary and not (text.isalpha() and (unsure or len(text) < 3)))


def short_name(host: str) -> str:
    """The first label, which is what a host is known by; the whole name where that label says too little."""
    label = host.partition(".")[0]
    return host if label.isdigit() or label.lower() in ("www", "api") else label


class NameFinder:
    def __init__(self, engine: str = "auto") -> None:
        self._scanner = RuleScanner(load_rules("identities", "name"), engine)

    def names(self, text: bytes) -> set[Name]:
        seen: set[tuple[str, bytes, bool]] = set()
        for owner, ends in self._scanner.scan(text).items():
            rule = self._scanner.rules[int(owner)]
            matches = _in_distinct_starts(rule, text, ends) if rule.looks_back else matches_near(rule, text, ends)
            seen.update((rule.kind, match["value"], rule.unsure) for match in matches)
        return {name for kind, value, unsure in seen if (name := judge(kind, value.decode(), unsure))}

    def places(self, text: bytes, known: Container[Name]) -> Iterator[tuple[int, int, Name]]:
        """Where the rules see a name that is not being hunted for everywhere."""
        for owner, ends in self._scanner.scan(text).items():
            rule = self._scanner.rules[int(owner)]
            if rule.looks_back:
                seen = (
                    judge(rule.kind, match["value"].decode(), rule.unsure)
                    for match in _in_distinct_starts(rule, text, ends)
                )
                if all(name is None or (name.spreads and name in known) for name in seen):
                    continue
            for match in matches_near(rule, text, ends):
                if name := judge(rule.kind, match["value"].decode(), rule.unsure):
                    yield (*value_span(match), name)


def _in_distinct_starts(rule: Rule, text: bytes, ends: list[int]) -> Iterator[re.Match[bytes]]:
    # Most lines start alike, so slices of the first one's length fold them before any is looked at.
    usual = ends[0] - text.rfind(b"\n", 0, ends[0])
    slices = {text[end - usual : end] for end in ends} if 1 < usual <= min(160, ends[0]) else {b""}
    if not all(b"\n" in piece for piece in slices):
        slices = {text[end - 160 if end > 160 else 0 : end] for end in ends}
    starts = {piece.rpartition(b"\n")[2] for piece in slices}
    whole = (start if len(start) < 160 else start.partition(b" ")[2] or start for start in starts)  # no half words
    return compiled(rule.pattern).finditer(b"\n".join(whole))
