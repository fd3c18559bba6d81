"""trainwreck's Python API: `collect`, `open_bundle`, `analyze` and `TrainwreckError`. All else is private."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collector.api import TrainwreckError, analyze, collect, open_bundle

from collector.version import __version__ as __version__

__all__ = ["TrainwreckError", "analyze", "collect", "open_bundle"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `trainwreck --help` does not pay for the analyzer.
    if name in __all__:
        import collector.api

        return getattr(collector.api, name)
    raise AttributeError(f"module 'collector' has no attribute {name!r}")
