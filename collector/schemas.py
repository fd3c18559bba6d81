"""Validation against the JSON schemas."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any


def load_schema(name: str) -> dict[str, Any]:
    package = Path(__file__).parent
    # The wheel carries a copy inside the package; a checkout has them at its top.
    folder = package / "schema_files" if (package / "schema_files").is_dir() else package.parent / "schemas"
    schema: dict[str, Any] = json.loads((folder / f"{name}.schema.json").read_text(encoding="utf-8"))
    return schema


def first_violation(document: object, schema_name: str) -> str | None:
    """Where and how the document breaks the schema, or None."""
    import jsonschema

    validator = jsonschema.Draft202012Validator(load_schema(schema_name))
    error = next(validator.iter_errors(document), None)  # type: ignore[arg-type,unused-ignore]
    if error is None:
        return None
    message = error.message if len(error.message) < 200 else f"{error.message[:60]} ... {error.message[-120:]}"
    return f"{error.json_path}: {message}"
