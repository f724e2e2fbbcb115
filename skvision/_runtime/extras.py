"""Optional dependencies."""

import importlib
from typing import Any


def missing_extra(module: str, extra: str, purpose: str) -> ImportError:
    """The error that says which extra installs a module."""
    return ImportError(
        f"{purpose} needs {module.partition('.')[0]}, from skvision's '{extra}' extra. "
        f"In skvision's source folder, run: pip install '.[{extra}]'"
    )


def require(module: str, extra: str, purpose: str) -> Any:
    """Import a module, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(module, extra, purpose) from error
