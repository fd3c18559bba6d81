"""Finding secrets by shape and by context."""

from __future__ import annotations

from collector.redact import context, pem
from collector.redact.rules import PLACEHOLDER, RuleScanner, Span, load_rules, matches_near, value_span
from collector.redact.values import is_reference, looks_random
from collector.scan.scanner import Needle


class SecretFinder:
    def __init__(self, engine: str = "auto") -> None:
        extra = dict.fromkeys(context.needles(), "named") | dict.fromkeys(map(Needle, pem.KEYWORDS), "private-key")
        self._scanner = RuleScanner(load_rules("secrets", "rule"), engine, extra)

    def find(self, text: bytes) -> list[Span]:
        spans: list[Span] = []
        # Issuers come first, so that a token that two layers see is counted under its issuer.
        for owner, ends in sorted(self._scanner.scan(text).items(), key=lambda item: isinstance(item[0], str)):
            if isinstance(owner, str):
                finder = context.named_secrets if owner == "named" else pem.key_spans
                kind = "named-secret" if owner == "named" else owner
                spans += [(start, stop, PLACEHOLDER, kind) for start, stop in finder(text, ends)]
                continue
            rule = self._scanner.rules[owner]
            for match in matches_near(rule, text, ends):
                start, stop = value_span(match)
                value = text[start:stop].decode(errors="replace")
                if not (rule.check and is_reference(value)) and (rule.check != "random" or looks_random(value)):
                    spans.append((start, stop, PLACEHOLDER, rule.kind))
        return spans
