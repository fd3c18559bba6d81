"""Going over a finished bundle: scanning it again for secrets, or rewriting it with more removed."""

from __future__ import annotations

import dataclasses
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from collector.bundle.reader import Bundle
from collector.capture import destination, state
from collector.capture.destination import Written
from collector.capture.request import Request
from collector.capture.stores import local_redactor
from collector.model import Source
from collector.redact.aliases import Aliases
from collector.redact.redactor import Redactor
from collector.scan.windows import windows


def secrets_left(bundle: Bundle) -> Iterator[str]:
    """Where a fresh redaction would still remove a secret. Reading everything also checks every hash."""
    redactor = local_redactor()
    stored = {source.artifact.member: (name, source) for name, source in bundle.entries().items() if source.chunks}
    texts: dict[str, Iterable[bytes]] = {name: source.chunks() for name, source in stored.values() if source.chunks}
    texts["README.md"] = [bundle.readme.encode()]
    texts["manifest.json"] = [json.dumps(bundle.manifest, indent=1).encode()]
    for name, chunks in texts.items():
        yield from (f"{name}:{number}" for number in _changed_lines(chunks, redactor))


def _changed_lines(chunks: Iterable[bytes], redactor: Redactor) -> Iterator[int]:
    number = 1
    for window in windows(chunks):
        before, after = window.text[window.start : window.end], redactor.redact(window, Counter())
        if before != after:
            pairs = enumerate(zip(before.split(b"\n"), after.split(b"\n"), strict=True), number)
            yield from (line for line, (old, new) in pairs if old != new)
        number += before.count(b"\n")


def rewrite(bundle: Bundle, patterns: Sequence[str], drop: Sequence[str], keep_names: bool, path: Path | None, force: bool) -> Written:
    dropped = {id(source.artifact) for name in drop for source in _named(bundle, name)}
    hosts = []
    entries = list(bundle.entries().values())
    for host, _ in bundle.records.hosts:
        own = [source for source in entries if source.host is host]
        hosts.append((host, [_without_content(source) if id(source.artifact) in dropped else source for source in own]))
    aliases = None if keep_names else Aliases(state.salt())
    if aliases:
        aliases.real_names.update(state.load_names(bundle.records.bundle_id) or {})
    request = Request(max_size=0, label=bundle.records.label)
    return destination.write(hosts, local_redactor(aliases, patterns), request, path, force)


def _named(bundle: Bundle, name: str) -> list[Source]:
    """A name may stand for a folder of artifacts, or for one artifact on every host."""
    wanted = name.strip("/")
    sources = [s for s in bundle.entries().values() if s.artifact.name == wanted or s.artifact.name.startswith(f"{wanted}/")]
    return sources or [bundle.find(name)]


def _without_content(source: Source) -> Source:
    changes = {"status": "withheld", "detail": "dropped by its owner", "stderr": "", "member": None, "sha256": None, "omitted": ()}
    return Source(dataclasses.replace(source.artifact, **changes))  # type: ignore[arg-type]
