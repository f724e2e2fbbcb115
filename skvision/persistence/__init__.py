"""Model files."""

from skvision.persistence._file import load, read_header as read_header, save, skops as skops
from skvision.persistence._types import estimators_in as estimators_in

__all__ = ["load", "save"]
