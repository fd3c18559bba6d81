"""The diagnosis as the document that schemas/diagnosis.schema.json describes."""

from __future__ import annotations

from typing import Any

from collector.model import Diagnosis, Finding, Machine

SCHEMA_VERSION = 1


def as_document(diagnosis: Diagnosis) -> dict[str, Any]:
    return {
        "schema_version": SCHEMA_VERSION,
        "root_cause": _finding(diagnosis.root_cause) if diagnosis.root_cause else None,
        "effects": [_finding(finding) for finding in diagnosis.effects],
        "set_aside": [_finding(finding) for finding in diagnosis.set_aside],
        "notices": [_finding(finding) for finding in diagnosis.notices],
        "gaps": [gap._asdict() for gap in diagnosis.gaps],
        "hosts": [_host(machine) for machine in diagnosis.hosts],
    }


def _finding(finding: Finding) -> dict[str, Any]:
    fields = {name: list(value) if isinstance(value, tuple) else value for name, value in finding._asdict().items()}
    evidence = [{"artifact": item.artifact, "line": item.line, "text": item.text} for item in finding.evidence]
    return fields | {"evidence": evidence}


def _host(machine: Machine) -> dict[str, Any]:
    return {
        "name": machine.name,
        "status": machine.status,
        "driver": machine.driver,
        "devices": [{"name": d.name, "pci": d.pci, "memory_total_mib": d.memory_total_mib} for d in machine.devices],
        "versions": dict(machine.versions),
        "command": machine.command,
    }
