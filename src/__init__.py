"""Train small language models to reason only when it pays."""

from importlib import import_module
from typing import Any

_EXPORTS = {
    "train": ".api",
    "evaluate": ".api",
    "filter_chains": ".api",
    "Run": ".pipeline.run",
    "Reasoner": ".serve.reasoner",
    "Answer": ".serve.reasoner",
    "InputError": ".errors",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` does not wait for PyTorch."""
    if name == "eval":
        return import_module(".eval", __name__)
    if name in _EXPORTS:
        return getattr(import_module(_EXPORTS[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
