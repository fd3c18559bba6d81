"""Private key blocks, however they are prefixed, escaped or cut."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from collector.redact.rules import compiled

KEYWORDS = (b"PRIVATE KEY-----", b"PRIVATE KEY BLOCK-----")
_LONGEST_BLOCK = 16_000
_BODY = r"(?:[A-Za-z0-9+/=]|\\/){16,}"
_LAST_LINE = r"(?:\\[rn]|\s|^)(?P<value>[A-Za-z0-9+/=]{2,15})(?:\\+[rn]|\s)*\Z"


def key_spans(text: bytes, ends: Iterable[int]) -> Iterator[tuple[int, int]]:
    """The base64 after each BEGIN line and, where the beginning was cut off, before each END line."""
    covered = 0
    for end in ends:
        is_begin = text.rfind(b"BEGIN", max(0, end - 60), end) > text.rfind(b"END", max(0, end - 60), end)
        if is_begin:
            stop = text.find(b"-----END", end, end + _LONGEST_BLOCK)
            yield from _after_begin(text, end, stop)
            covered = stop + 60 if stop >= 0 else end
        elif end > covered:
            yield from _before_end(text, max(covered, end - _LONGEST_BLOCK), end)
            covered = end


def _after_begin(text: bytes, at: int, stop: int) -> Iterator[tuple[int, int]]:
    limit = stop if stop >= 0 else min(len(text), at + _LONGEST_BLOCK)
    misses = 0
    while at < limit and misses < (400 if stop >= 0 else 6):
        line_end = text.find(b"\n", at, limit)
        line_end = limit if line_end < 0 else line_end
        runs = [_without_escape(text, *match.span()) for match in compiled(_BODY).finditer(text, at, line_end)]
        yield from runs
        if stop >= 0 and text.count(b"\n", line_end, limit) <= 1:
            short = compiled(_LAST_LINE).search(text, max(at, line_end - 40), line_end)
            yield from [short.span("value")] if short else []
        misses = 0 if runs else misses + 1
        at = line_end + 1


def _before_end(text: bytes, floor: int, at: int) -> Iterator[tuple[int, int]]:
    misses = 0
    while at > floor and misses < 3:
        line_start = max(floor, text.rfind(b"\n", floor, at))
        runs = [_without_escape(text, *match.span()) for match in compiled(_BODY).finditer(text, line_start, at)]
        yield from runs
        misses = 0 if runs else misses + 1
        at = line_start


def _without_escape(text: bytes, start: int, stop: int) -> tuple[int, int]:
    """The `n` of a `\\n` stays, so that JSON stays valid."""
    return start + (text[start - 1 : start] == b"\\"), stop
