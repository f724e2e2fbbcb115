"""Fonts for the letters of users' names that Matplotlib's own font lacks."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def add_fallback_fonts(figure: Figure) -> list[str]:
    """Let a figure's texts fall back on installed fonts. Return the letters that no font has."""
    from matplotlib import font_manager
    from matplotlib.text import Text

    def lacking_in(family: list[str], letters: set[str]) -> set[str]:
        path = font_manager.findfont(font_manager.FontProperties(family=family))
        font = font_manager.get_font(path)
        return {letter for letter in letters if not font.get_char_index(ord(letter))}

    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    if not texts:
        return []
    families = list(texts[0].get_fontfamily())
    lacking = lacking_in(families, {it for text in texts for it in text.get_text() if it > "~"})
    # The "Last Resort" font has a box for every letter.
    installed = {
        font.name
        for font in font_manager.fontManager.ttflist
        if (font.style, font.weight) == ("normal", 400) and "Last Resort" not in font.name
    }
    for name in sorted(installed, key=lambda name: ("Sans" not in name, name)):
        if lacking and (rest := lacking_in([name], lacking)) != lacking:
            families, lacking = [*families, name], rest
    for text in texts:
        text.set_fontfamily(families)
    return sorted(lacking)
