"""Values known to be secret: which they are, and the forms in which they may turn up."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote

from collector.redact.rules import words
from collector.redact.secrets import SecretFinder
from collector.redact.values import is_reference, variable_holds_secret

SHORTEST = 6
FRAGMENT = 16
"""A stretch of a known value this long is removed even without the rest, as after a cut or a line wrap."""


def secrets_in_environment(environment: Mapping[str, str]) -> set[str]:
    found: set[str] = set()
    for name, value in environment.items():
        if variable_holds_secret(name, value):
            found.update(line.strip() for line in value.splitlines() if not line.startswith("-----"))
    suspects = "".join(f"{name}={value}\n" for name, value in environment.items() if "://" in value or "{" in value)
    return found | secrets_in_text(suspects)


def secrets_in_text(text: str) -> set[str]:
    if not text:
        return set()
    data = text.encode(errors="replace")
    values = {data[start:stop].decode(errors="replace") for start, stop, _, _ in SecretFinder().find(data)}
    return values | {unquote(value) for value in values}


def is_worth_hunting(value: str) -> bool:
    """A password such as `test` cannot be removed everywhere without wrecking the evidence."""
    is_word = value.lower() in words("ordinary") | words("anonymous") | words("passwords") | words("secrets")
    return len(value) >= SHORTEST and not is_word and not is_reference(value) and "\n" not in value


def disguises(value: str) -> Iterator[bytes]:
    """The value itself, escaped, URL-encoded, and in base64 at each of the three alignments."""
    raw = value.encode(errors="surrogateescape")
    yield raw
    yield json.dumps(value)[1:-1].encode()
    yield raw.replace(b"/", b"\\/")
    yield repr(value)[1:-1].encode(errors="replace")
    yield from (text.encode() for text in (quote(raw, ""), quote(raw), quote_plus(raw), quote(quote(raw, ""), "")))
    for shift in range(3):
        encoded = base64.b64encode(bytes(shift) + raw)
        # The characters at either end also depend on the neighbouring bytes.
        core = encoded[(0, 2, 3)[shift] : (shift + len(raw)) * 4 // 3]
        if len(core) >= 8:
            yield from (core, core.replace(b"+", b"-").replace(b"/", b"_"))
            yield quote(core, "").encode()
