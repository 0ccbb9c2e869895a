"""Trials, the comparison of routers, statistics, and the typed report."""

from importlib import import_module
from typing import Any

_EXPORTS = {"grade": "..grading.answers", "stated_answer": "..grading.grader", "z_test": ".significance"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `python -m src.eval` loads no module twice."""
    if name in _EXPORTS:
        return getattr(import_module(_EXPORTS[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
