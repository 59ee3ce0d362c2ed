"""Users' names as the text of a figure: of a bounded width, and never set as mathematics."""

import unicodedata

from fastmetrics._support.output import as_typed

_END_OF_LATIN = "\u0250"
_SIGNS = "\N{HORIZONTAL ELLIPSIS}\N{MINUS SIGN}"  # those beyond Latin that figures themselves use
_WITHOUT_WIDTH = ("Mn", "Me", "Cf")  # Unicode's categories of accents and joiners


def in_latin(text: str) -> str:
    """Return Latin text that takes about as much room as `text`, and rather more than less."""
    return "".join(map(_in_latin, text))


def _in_latin(character: str) -> str:
    if character < _END_OF_LATIN or character in _SIGNS:
        return character
    if unicodedata.category(character) in _WITHOUT_WIDTH:
        return ""
    return "nn" if unicodedata.east_asian_width(character) in ("W", "F") else "n"


def width_of(text: str) -> int:
    """Return the width of `text`, in Latin letters."""
    return len(in_latin(text))


def as_text(name: str, longest: int = 24) -> str:
    """Return a name for matplotlib, shortened in the middle to the width of `longest` letters."""
    name = unicodedata.normalize("NFC", as_typed(name))
    if width_of(name) > longest:
        letters = _letters(name)
        start = _as_many_as_fit(letters, longest // 2 - 1)
        end = _as_many_as_fit(letters[::-1], longest // 2)
        name = "".join([*start, "…", *reversed(end)])
    return name.replace("$", r"\$")


def from_text(text: str) -> str:
    """Return what matplotlib shows for text that was made by `as_text`."""
    return text.replace(r"\$", "$")


def _letters(name: str) -> list[str]:
    """Split a name into its letters, each of which keeps its accents and vowel signs."""
    letters: list[str] = []
    for character in name:
        if letters and unicodedata.category(character).startswith("M"):
            letters[-1] += character
        else:
            letters.append(character)
    return letters


def _as_many_as_fit(letters: list[str], room: int) -> list[str]:
    """Return the first letters, up to a width of `room`."""
    for count, letter in enumerate(letters):
        room -= width_of(letter)
        if room < 0:
            return letters[:count]
    return letters
