"""Judging whether a name announces a secret, and whether a value can be one."""

from __future__ import annotations

import functools
import re

from collector.redact.rules import words

PASSWORD, SECRET, AMBIGUOUS = "password", "secret", "ambiguous"

_REFERENCE = r"""(?x)
      \[REDACTED | \$[{(] | \$[A-Za-z_][A-Z0-9_]*(?:$|[/:]) | \$[a-z_]+$ | \{\{ | \{[\w.\[\]'"]*\}?$ | <[\w -]*>?$
    | %(?:s|\(\w+\)s|\w+%)$ | [*xX.\u2022_-]+$ | os\.(?:environ|getenv) | ![A-Za-z]+$ | [\[({][\])}]?$ | <\|
"""


@functools.lru_cache(maxsize=4096)
def name_strength(name: str) -> str | None:
    """PASSWORD, SECRET or AMBIGUOUS; None for a name such as `eos_token` or `password_file`."""
    parts = [part.lower() for part in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|(?<=[Ss])3", name)]
    if parts[-3:] == ["access", "key", "id"] or parts[-3:] == ["private", "key", "id"]:
        return SECRET
    if parts[-3:] == ["client", "key", "data"]:
        return SECRET
    for position in range(len(parts) - 1, max(-1, len(parts) - 4), -1):
        word, before, after = parts[position], parts[:position], parts[position + 1 :]
        if word in words("passwords") or word.endswith(("password", "passwd")):
            if word in ("pwd", "pw") and (name == "PWD" or before[-1:] in (["old"], ["slurm"])):
                return None
            return AMBIGUOUS if word in ("pwd", "pw") and not before else PASSWORD
        if word in words("secrets") or word.endswith(("apikey", "secret")):
            return SECRET
        if word in words("ambiguous") or word.endswith(("token", "key")):
            if before and before[-1] in words("innocent"):
                return None
            if word.endswith("s") and word not in ("pass", "sas"):
                return AMBIGUOUS
            issuer = "".join(before[-1:]) if word in words("ambiguous") else re.sub("(?:token|key)$", "", word)
            if issuer in words("issuers") and not (after and word == "key" and issuer in ("shared", "master")):
                return PASSWORD if word == "pass" else SECRET
            return PASSWORD if word == "pass" and before and name.isupper() else AMBIGUOUS
        if word in words("describers"):
            return None
    return None


def variable_holds_secret(name: str, value: str) -> bool:
    strength = name_strength(name)
    return bool(strength and value) and not is_path(value) and (strength != AMBIGUOUS or looks_random(value, 8))


def is_reference(value: str) -> bool:
    """`$HF_TOKEN`, `<your key>`, `None`, `****`: what people write in place of a secret."""
    return not value or value.lower().strip(".,!") in words("non_values") or bool(re.match(_REFERENCE, value))


def is_code(value: str) -> bool:
    """An unquoted value that is an expression, as in a traceback's source line."""
    if looks_random(value.partition("(")[0].partition("[")[0]):
        return False
    if re.match(r"[A-Za-z_][A-Za-z_.]*[(\[]|[A-Za-z_]\w*(?:\.[A-Za-z_][a-z_A-Z]*)+$", value):
        return True
    return bool(re.fullmatch(r"[a-z_]+|[A-Z_]+", value) and name_strength(value))


def is_path(value: str) -> bool:
    return bool(re.match(r"(?:~|\.{0,2})/[\w.-]+(?:/|$)|\w+://", value)) and (
        "." in value or "_" in value or not looks_random(value) or value.lower() == value
    )


def looks_random(value: str, shortest: int = 12) -> bool:
    """True unless the value reads as words and numbers. This is asked only where the context suggests a secret."""
    if len(value) < shortest:
        return False
    if re.fullmatch(r"(?:[0-9a-fA-F]{4,}-?){1,8}", value[:40]) and len(value) >= 16:
        return True
    if re.search(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", value[:400]):
        return True
    for piece in re.findall(r"[A-Za-z0-9]{8,}", value[:400]):
        runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", piece)
        is_long = len(piece) >= shortest
        if len(runs) >= 4 and len(piece) / len(runs) < 3.6:
            return True
        if (
            is_long
            and not piece.isalpha()
            and not piece.isdigit()
            and (len(piece) >= 20 or len(piece) >= len(value) - 2)
        ):
            return True
        if len(piece) >= 20 and len(runs) == 1:
            return True
    mixed = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", value[:400])
    return len(mixed) >= 8 and len(value[:400]) / len(mixed) < 3.2 and not value.islower() and not value.isupper()
