"""Optional dependencies."""

import importlib
from typing import Any


def require(module: str, extra: str, purpose: str) -> Any:
    """Import a module, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]}, from skvision's '{extra}' extra. "
            f"In skvision's source folder, run: pip install '.[{extra}]'"
        ) from error
