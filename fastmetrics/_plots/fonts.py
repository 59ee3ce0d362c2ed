"""Fonts for the letters that matplotlib's own lacks, in figures that no browser draws."""

from typing import Any

from fastmetrics._support.errors import require

_OF_BOXES = "Last Resort"  # This font has every letter, and draws each as a box.
_REGULAR_WEIGHT = 400


def add_fallback_fonts(figure: Any) -> None:
    """Let a finished figure's text fall back on installed fonts, for letters that its own lack."""
    texts = figure.findobj(require("matplotlib.text", "A plot").Text)
    foreign = [text for text in texts if not text.get_text().isascii()]
    if not foreign:
        return
    fonts = require("matplotlib.font_manager", "A plot")
    usual = fonts.get_font(fonts.findfont(foreign[0].get_fontproperties()))
    missing = _lacked_by(usual, {letter for text in foreign for letter in text.get_text()})

    families = []
    for entry in sorted(fonts.fontManager.ttflist, key=_preference):
        if not missing:
            break
        if entry.name.startswith(_OF_BOXES) or entry.name in families:
            continue
        try:
            still_missing = _lacked_by(fonts.get_font(entry.fname), missing)
        except (OSError, RuntimeError):  # Matplotlib's list may name fonts that are gone.
            continue
        if still_missing != missing:
            families.append(entry.name)
            missing = still_missing
    for text in foreign:
        text.set_fontfamily([*text.get_fontfamily(), *families])


def _lacked_by(font: Any, letters: set[str]) -> set[str]:
    """Return the letters that a font cannot draw."""
    return {x for x in letters if x.isprintable() and not font.get_char_index(ord(x))}


def _preference(entry: Any) -> tuple[bool, bool, str]:
    """Return a key by which regular fonts without serifs come first."""
    is_regular = entry.style == "normal" and entry.weight == _REGULAR_WEIGHT
    return not is_regular, "Sans" not in entry.name, entry.name
