"""Optional dependencies."""

import importlib
import re
from typing import Any


def is_before(version: str, major: int, minor: int) -> bool:
    """Whether a version, such as "1.7rc1", is older than this one."""
    return tuple(map(int, re.findall(r"\d+", version)[:2])) < (major, minor)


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
