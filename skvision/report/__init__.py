"""The HTML page of a comparison."""

from skvision.report._page import (
    Exhibits as Exhibits,
    check_can_render as check_can_render,
    render as render,
)
