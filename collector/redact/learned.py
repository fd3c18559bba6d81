"""Exact strings to hunt for everywhere: known secrets, and the names learned so far."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from collector.redact.known import FRAGMENT, disguises
from collector.redact.rules import PLACEHOLDER, Span, compiled
from collector.redact.values import looks_random
from collector.scan.scanner import Needle, Scanner

_PIECE, _STRIDE = 12, 4  # any FRAGMENT characters in a row hold one whole piece
_ALPHANUMERIC = frozenset(b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz")
# A domain, as opposed to the extension of a file that is named after the host.
_DOMAIN = (
    r"(?:\.[A-Za-z][A-Za-z0-9-]{0,62}){1,6}\.(?:com|org|net|edu|gov|io|ai|cloud|(?!py|pt|sh|gz|xz|so"
    r"|md)[a-z]{2})(?![\w-])"
)


class Learned:
    """A snapshot; the redactor builds a new one when it learns more. `names` maps a name to its kind and alias."""

    def __init__(self, secrets: Iterable[str], names: Mapping[str, tuple[str, str]], engine: str) -> None:
        pieces: dict[bytes, list[tuple[bytes, int]]] = defaultdict(list)
        for secret in secrets:
            is_random = looks_random(secret, FRAGMENT)
            for form in set(disguises(secret)):
                offsets = range(0, len(form) - _PIECE + 1, _STRIDE) if is_random and len(form) > FRAGMENT else [0]
                for offset in offsets:
                    pieces[form[offset : offset + _PIECE]].append((form, offset))
        self._pieces = list(pieces.items())
        self._names = [(name.encode(), kind, alias.encode()) for name, (kind, alias) in names.items()]
        self.host_aliases = {name: alias for name, kind, alias in self._names if kind == "host"}
        literals = [piece for piece, _ in self._pieces] + [name for name, _, _ in self._names]
        self._scanner = Scanner([Needle(literal) for literal in literals], engine) if literals else None

    def find(self, text: bytes) -> list[Span]:
        spans: list[Span] = []
        for index, ends in self._scanner.scan(text).items() if self._scanner else ():
            if index < len(self._pieces):
                piece, owners = self._pieces[index]
                spans += _secret_spans(text, [end - len(piece) for end in ends], owners)
            else:
                spans += _name_spans(text, ends, *self._names[index - len(self._pieces)])
        return spans


def _secret_spans(text: bytes, starts: list[int], owners: list[tuple[bytes, int]]) -> Iterable[Span]:
    for at in starts:
        for form, offset in owners:
            origin = at - offset  # where the whole value would begin
            if origin >= 0 and text.startswith(form, origin):
                start, stop = origin, origin + len(form)
                is_wordlike = len(form) < _PIECE and (form.isalpha() or form.isdigit())
                if is_wordlike and (text[start - 1 : start].isalnum() or text[stop : stop + 1].isalnum()):
                    continue
            else:
                start = stop = at
                while start > max(0, origin) and text[start - 1] == form[start - 1 - origin]:
                    start -= 1
                while stop < min(len(text), origin + len(form)) and text[stop] == form[stop - origin]:
                    stop += 1
                if stop - start < FRAGMENT:
                    continue
            yield start, stop, PLACEHOLDER, "known-secret"


def _name_spans(text: bytes, ends: list[int], name: bytes, kind: str, alias: bytes) -> list[Span]:
    size, spans, inside = len(name), [], _ALPHANUMERIC
    padded = text + b"\n" if ends[-1] == len(text) else text
    for end in ends:
        start = end - size
        if padded[end] in inside or (start and text[start - 1] in inside and not _follows_escape(text, start)):
            continue
        if size < 6 and not text.startswith(name, start):  # short names count only as they are spelt
            continue
        if padded[end] == 46 and kind == "host" and (domain := compiled(_DOMAIN).match(text, end)):
            end = domain.end()
        spans.append((start, end, alias, kind))
    return spans


def _follows_escape(text: bytes, start: int) -> bool:
    return text[start - 2 : start] in (b"\\n", b"\\t") or text[start - 3 : start] in (b"%2F", b"%40", b"%3D")
