"""Read `.npy` and whitespace text."""

import tokenize
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fastmetrics._types import Array


def read_array(path: str) -> Array:
    try:
        return _read_npy(path) if Path(path).suffix.lower() == ".npy" else _read_text(path)
    except OSError as error:
        raise ValueError(f"Cannot read {path}: {error.strerror or error}.") from None
    except UnicodeDecodeError:
        raise ValueError(
            f"{path} is not UTF-8 text. Save it as UTF-8, or as a .npy file."
        ) from None


def _read_npy(path: str) -> Array:
    try:
        return np.lib.format.open_memmap(path, mode="r")  # maps numbers only: never unpickles
    except (ValueError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        raise ValueError(
            f"{path} is cut short, damaged, or not a .npy file of plain numbers ({error})."
        ) from None


def _read_text(path: str) -> Array:
    with open(path, encoding="utf-8-sig") as lines, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of an empty file, which gets an error below
        try:
            array = np.loadtxt(lines, ndmin=2)
        except UnicodeDecodeError:
            raise
        except ValueError as error:
            if lines.seekable():
                lines.seek(0)
            raise ValueError(f"{path}: {next(_complaints(lines), error)}") from None
    if array.size == 0:
        raise ValueError(f"{path} is empty: it has no rows of numbers.")
    return array


def _complaints(lines: Iterator[str]) -> Iterator[str]:
    """NumPy's own messages count rows without the blank lines, and give no remedy."""
    width = None
    for number, line in enumerate(lines, 1):
        fields = line.partition("#")[0].split()
        for column, field in enumerate(fields, 1):
            try:
                float(field)
            except ValueError:
                yield (
                    f"line {number}, field {column} is {field!r:.40}, not a number. Separate "
                    "numbers with spaces or tabs, use a decimal point, and start any header with #."
                )
        width = width or len(fields)
        if fields and len(fields) != width:
            yield f"line {number} has {len(fields)} numbers, but the lines before have {width}."
