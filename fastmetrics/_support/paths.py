"""Files' names without their folders.

Pages and figures are published, and a folder tells their readers only how the author's disk is laid
out. A file keeps just as many folders as tell it from the others.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable

_SEPARATOR = re.compile(r"[/\\](?=[^/\\])")


def short_paths(paths: Iterable[str]) -> dict[str, str]:
    """Return the shortest end of each path that no other has. Any other name stays as it is."""
    folders = {path: _folders_of(path) for path in paths}
    while True:
        ends = {path: path.removeprefix(own[-1]) if own else path for path, own in folders.items()}
        counts = Counter(ends.values())
        alike = [path for path, end in ends.items() if counts[end] > 1 and folders[path]]
        if not alike:
            return ends
        for path in alike:
            folders[path].pop()


def path_shortener(paths: Iterable[str]) -> Callable[[str], str]:
    """Return a function that shortens these paths wherever a sentence has them.

    Any other path in one of their folders loses that folder, unless it is within the working one.
    There it gives nothing away, and could be a label such as "news/sport".
    """
    ends = short_paths(paths)
    folders = {folder for path in ends for folder in _folders_of(path) if _is_outside(folder)}
    starts = sorted({*ends, *folders}, key=len, reverse=True)
    if not starts:
        return str
    pattern = re.compile(rf"(?<![^\s('\"])(?:{'|'.join(map(re.escape, starts))})")
    return lambda text: pattern.sub(lambda match: ends.get(match[0], ""), text)


def _folders_of(path: str) -> list[str]:
    """Return each start of a path that is a folder. A slash in FILE:COLUMN may be the column's."""
    starts = [path[: separator.end()] for separator in _SEPARATOR.finditer(path)]
    return [start for start in starts if os.path.isdir(start)]


def _is_outside(folder: str) -> bool:
    """Return whether a folder is named from outside the working one. The root says nothing."""
    return len(folder) > 1 and (os.path.isabs(folder) or folder.startswith(os.pardir))
