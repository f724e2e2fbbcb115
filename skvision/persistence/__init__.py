"""Model files."""

from skvision.persistence._file import load, read_header as read_header, save, skops as skops

__all__ = ["load", "save"]
