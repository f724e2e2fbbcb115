"""Model files."""

from skvision.persistence._file import load, save

__all__ = ["load", "save"]
