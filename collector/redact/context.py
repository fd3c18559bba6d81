"""Secrets that only their name gives away: `wandb_key   3f9a…`, in whatever layout."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from collector.redact.rules import compiled, words
from collector.redact.values import (
    AMBIGUOUS,
    PASSWORD,
    is_code,
    is_path,
    is_reference,
    looks_random,
    name_strength,
)
from collector.scan.scanner import Needle

# What may stand between a name and its value.
_SEPARATOR = r"""(?x)
    [\w-]{0,40} (?P<name_end>) (?P<closed>\\{0,7}["'`])? \]?
    (?: (?P<pair> (?: \s{0,40} ,? \s{0,40} | : \s{1,40} desc:\ null \s{1,40} | : [\s{]{1,40} )
          (?:\[\w{1,12}\]:\s{1,20})? \\{0,3}["']? [Vv]alue \\{0,3}["']? \s? [:=] [ \t]{0,8} )
      | (?P<assign> [ \t]{0,200} (?: :\ ?(?:Optional\[)?(?:str|SecretStr)\]?\ ?= | := | => | -> | ==? | :
      | %3[Dd] ) [ \t]{0,200} )
      | (?P<comma> , \s{0,80} )
      | (?P<aligned> [ \t]{0,200} (?: \.{2,200} | \| | \xe2(?:\x94[\x82\x83]|\x95\x91) ) [ \t]{0,200} | >
      | \t[ \t]{0,200} | \ {2,200} )
      | (?P<space> \ (?:is:?\ |set\ to:?\ )? (?![a-z]{1,11}[\s,.]\ ?[a-z]{1,11}\s) | (?=\r?\n) )
    )"""
# Some logs speak of tokens on every line. This spares the usual ways of doing so a closer look.
_PLAINLY_NONE = r"""(?x) (?:(?<=[Tt]oken)|(?<=key)) ["']? (?: \ ?[:=]\ ? | \ )
    (?!is|set|value) (?: \d{1,5} | [a-z]{1,10} | ["'][^"'\n\\]{0,3}["'] (?!["']) )
    (?: [,)}] (?=\s) | (?=\r?\n|\ [^=:]) )"""
_NAME = r"[\w.-]{1,80}\Z"
_QUOTED = r"""(?:SecretStr\(|[bur]|\[)?(\\{0,7}(?:\"\"\"|["'`]))(?P<value>(?:\\.|[^\n]){0,8000}?)(?:\1|(?=\r?\n)|\Z)"""
# A bare value ends at white space, at an escaped line break, or where the next `name=` begins.
_BARE = r"""(?:(?![,;&]\ ?[\w.-]{1,40}=|\\[rn]|\\*["'](?:[\s,)\]}]|$)|</|\xe2[\x94\x95])\S){1,8000}"""
_SCHEME = r"(?i)(?:bearer|basic|token|digest|negotiate|ntlm|api-?key|key|bot|oauth|splunk|sharedkey|dsn) +"
_ENDS_LINE = r"(?:[>|][+-]?|\\|\(|\"\"\"|''')?[ \t]*\r?\n"
_NEXT_LINE = r"""[ \t]{0,200}(?:- )?["']?(?P<value>[^\s"']{1,8000}?)["']?,?[ \t\\]{0,8}\r?$"""

_NAME_ENDINGS = "token key keys secret secrets pass pwd _pw auth authorization cookie cookies credential credentials \
creds signature sig _pat session sessionid sas jwt passphrase passcode tokens"
_FOLLOWERS = ["=", ":", " ", "\t", '"', "'", "`", "\\", "]", ">", "|", "..", "\n", "\r", "%3d", "1", "2"]
_NAME_PARTS = "password passwd secret_ secret- api_key_ apikey_ api-key- key_id keyid key-data _token_v token_value \
key_value= hf_token_ api_token_ access_token_ auth_token_ hub_token_ wandb_key_ api_keys"


def needles() -> list[Needle]:
    """Name endings with the character that follows, since half of an ML log's lines hold `token` or `key`."""
    endings = [ending + follower for ending in _NAME_ENDINGS.split() for follower in _FOLLOWERS]
    # Counts of tokens and dictionary keys fill whole logs, and never come with an assignment's quote.
    kept = [text for text in endings if not text.startswith(("tokens", "keys")) or text[-1] in "=\"'"]
    return [Needle(text.encode()) for text in kept + _NAME_PARTS.split()] + [Needle(b"_TOKEN_[A-Z]|_KEY_[A-Z]", True)]


def named_secrets(text: bytes, ends: Iterable[int]) -> Iterator[tuple[int, int]]:
    """The spans of values whose names end at, or just before, these offsets."""
    separator, last, is_plainly_none = compiled(_SEPARATOR), -1, compiled(_PLAINLY_NONE).match
    for end in [end for end in ends if not is_plainly_none(text, end - 1)]:
        end -= 3 if text[end - 3 : end] in (b"%3D", b"%3d") else 2 if text[end - 2 : end] == b".." else 1
        if (match := separator.match(text, end)) is None or match.start("name_end") == last:
            continue
        last = match.start("name_end")
        floor = max(0, last - 80)
        floor = max(floor, text.rfind(b" ", floor, last) + 1)
        if name := compiled(_NAME).search(text, floor, last):
            yield from _values_of(text, name, match)


def _values_of(text: bytes, name_match: re.Match[bytes], separator: re.Match[bytes]) -> Iterator[tuple[int, int]]:
    name, layout, at = name_match[0].decode(), str(separator.lastgroup), separator.end()
    line_start = text.rfind(b"\n", max(0, name_match.start() - 300), name_match.start()) + 1
    lead = text[max(line_start, name_match.start() - 300) : name_match.start()]
    is_flag = name.startswith("-")
    previous_word = lead[-16:].split()[-1].decode(errors="replace") if lead[-1:] == b" " and lead[-16:].strip() else ""
    strength = name_strength(name)
    if strength == AMBIGUOUS and name.isalpha() and previous_word.isalpha():  # "API key: …", "cache key: …"
        strength = name_strength(f"{previous_word} {name}")
    if strength is None or (layout == "comma" and not separator["closed"]):
        return
    if compiled(_ENDS_LINE).match(text, at):
        if layout != "space" or is_flag:
            yield from _next_lines(text, text.index(b"\n", at) + 1, strength, lead, is_flag)
        return
    quoted = compiled(_QUOTED).match(text, at)
    bare = None if quoted else compiled(_BARE).match(text, at)
    if quoted:
        start, stop = quoted.span("value")
    elif bare and layout != "comma":
        start, stop = at, at + len(bare[0].rstrip(b",;)]}\\" if strength == PASSWORD else b",;)]}\\.>|`'\""))
    else:
        return
    is_header = name.lower().endswith(("authorization", "cookie", "auth"))
    if is_header and (scheme := compiled(_SCHEME).match(text, start)):
        start = scheme.end()
        if not quoted:
            rest = compiled(r"""[^\s"'\\,]*""").match(text, start)
            stop = rest.end() if rest else start
    elif name.lower().endswith(("cookie", "cookies")) and not quoted and b"=" in text[start:stop]:
        rest = compiled(r"""(?:[^\r\n"'\\]|(?<==)"[^"\n]*"){0,8000}""").match(text, start)
        stop = rest.end() if rest else stop
    elif strength == PASSWORD and bare and layout == "assign" and not lead.strip(b" \t-"):
        phrase = compiled(r"(?<= )[^\s=:#]+(?: [^\s=:#]+){1,8}(?=[ \t]*\r?$)").match(text, start)
        stop = phrase.end() if phrase and not is_reference(bare[0].decode(errors="replace")) else stop
    value = text[start:stop].decode(errors="replace")
    ends_line = not text[stop : stop + 200].partition(b"\n")[0].strip()
    is_prose = layout == "space" and not (is_flag or quoted or (ends_line and ("_" in name or not lead.strip())))
    is_prose |= layout == "comma" and not is_flag and lead[-2:-1] != b"("
    is_prose |= strength != PASSWORD and name.isalpha() and bool(previous_word) and not quoted and not is_header
    if _is_secret(value, name, strength, is_quoted=bool(quoted), is_prose=is_prose):
        yield start, stop


def _is_secret(value: str, name: str, strength: str, is_quoted: bool, is_prose: bool) -> bool:
    if is_reference(value) or value.startswith(("--", "-----BEGIN")) or (not is_quoted and is_code(value)):
        return False
    if strength == AMBIGUOUS:
        is_setting = name.isupper() or name.startswith("-") or name.lower().endswith(("token", "pass", "pwd", "pw"))
        if " " in value or is_path(value) or value.startswith(("{", "<", "(", "[", "0x")):
            return False
        return looks_random(value, 8 if is_setting and not is_prose else 16)
    if not is_quoted and strength != PASSWORD and value.startswith(("(", "[")):
        return False
    if is_prose:
        return looks_random(value, 8) and not is_path(value) and not name_strength(value)
    if strength == PASSWORD:
        return not (is_path(value) and value.count("/") > 1)
    is_words = re.fullmatch(r"[a-z]{1,10}|\d{1,5}|\{.*", value)
    return len(value) >= 4 and not is_path(value) and not is_words


def _next_lines(text: bytes, at: int, strength: str, lead: bytes, is_flag: bool) -> Iterator[tuple[int, int]]:
    """A value that stands alone on the next line, or on several as in a YAML block."""
    # A launcher's prefix repeats on the next line, with other digits.
    prefix = re.match(rb".*[:\]Z>|)](?= )|", lead)
    same_prefix = re.compile(re.sub(rb"\d+", rb"\\d+", re.escape(prefix[0] if prefix else b"")))
    for count in range(200):
        skipped = same_prefix.match(text, at)
        if (match := compiled(_NEXT_LINE).match(text, skipped.end() if skipped else at)) is None:
            return
        value = match["value"].decode(errors="replace")
        is_nested = is_flag or match.start("value") - at > len(lead)
        is_mapping = value.endswith(":")
        if is_mapping or is_reference(value) or is_path(value) or value.startswith("-") or value in words("ordinary"):
            return
        if not (looks_random(value) or (is_nested and (count or strength != AMBIGUOUS) and not is_code(value))):
            return
        yield match.span("value")
        at = match.end() + 1
