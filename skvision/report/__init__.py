"""Pages and files made from results."""

from skvision.report._check import render_findings as render_findings
from skvision.report._comparison import Comparison
from skvision.report._html import check_can_render as check_can_render
from skvision.report._review import render_review as render_review
from skvision.report._tables import scores_text as scores_text, search_text as search_text
from skvision.report._write_up import (
    WRITE_UP_FILES as WRITE_UP_FILES,
    earlier_write_up as earlier_write_up,
)

__all__ = ["Comparison"]
