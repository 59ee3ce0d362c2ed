"""When an unknown name is a known one, spelt in another way or mistyped.

A suggestion gets followed, so one that merely looks alike leads to a wrong number: `bleu` is no
`brier`, and `female` is no `male`. Nothing here goes by likeness. A name is recognized only if it
differs in case and separators, or by one slip of the fingers that fits one known name alone.
"""

import re
import unicodedata
from collections.abc import Iterable

# Short names are mostly acronyms, in which another letter makes another name. From these lengths,
# letters may be swapped or doubled, one may be lost, and one may be wrong or extra.
_LETTERS_FOR_SWAP = 4
_LETTERS_FOR_LOSS = 5
_LETTERS_FOR_ANY_SLIP = 6

# A separator between two digits, or a sign before the first character, tells names apart.
_SEPARATORS = re.compile(r"(?<=[^\W\d_])[-\s_]+(?=\w)|(?<=\w)[-\s_]+(?=[^\W\d_])")


def folded(name: str) -> str:
    """Return what the spellings of a name share, without case and separators."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFC", name).strip().casefold())


def respelt(name: str, known: Iterable[str]) -> str | None:
    """Return the one known name that differs only in case and separators, or None."""
    wanted = folded(name)
    return _only({other for other in known if folded(other) == wanted})


def retyped(name: str, known: Iterable[str]) -> str | None:
    """Return the one known name from which one slip of the fingers makes `name`, or None."""
    return _only({other for other in known if _is_slip(name, other)})


def unswapped(name: str, known: Iterable[str]) -> str | None:
    """Return the one known name that has two small letters of `name` the other way round, or None.

    It is the only slip to look for among a user's own names, where "ileum" may stand by "ilium".
    """
    swaps = set()
    for index in range(1, len(name) - 1):
        pair = name[index : index + 2]
        if pair.isalpha() and pair.islower():
            swaps.add(name[:index] + pair[::-1] + name[index + 2 :])
    return _only(swaps.intersection(known))


def _only(names: set[str]) -> str | None:
    return names.pop() if len(names) == 1 else None


def _is_slip(typed: str, meant: str) -> bool:
    """Return whether one slip turns `meant` into `typed`. It spares the first letter and digits."""
    if typed[:1] != meant[:1] or re.findall(r"\d+", typed) != re.findall(r"\d+", meant):
        return False
    for index in range(1, len(meant)):
        before = meant[:index]
        letter = meant[index]
        after = meant[index + 1 :]
        swapped = before + after[:1] + letter + after[1:]
        doubled = before + letter + letter + after
        if len(meant) >= _LETTERS_FOR_SWAP and typed in (swapped, doubled):
            return True
        if len(meant) >= _LETTERS_FOR_LOSS and typed == before + after:
            return True
        stray = typed[index : index + 1]
        with_stray = (before + stray + after, before + stray + letter + after, meant + typed[-1:])
        if len(meant) >= _LETTERS_FOR_ANY_SLIP and typed in with_stray:
            return True
    return False
