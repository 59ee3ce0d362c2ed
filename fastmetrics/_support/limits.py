"""The stated limits on a job's size, and the block sizes that keep memory flat.

A tiny input can ask for a huge table: one id of a billion means a billion labels. Such a job is
refused before the table is allocated. docs/inputs.md lists the limits for users.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Labels, or classes. Their tallies take 32 bytes each: 1.6 GB at the limit.
MAX_LABELS = 50_000_000
# Distinct names in the data, at about 150 bytes each.
MAX_NAMES = 20_000_000
# Histogram bins over all labels, at 16 bytes each.
MAX_BINS = 100_000_000
# Bytes in a line of text.
MAX_LINE = 1 << 28
# Bytes that the table in a zip archive unpacks to, and how many times the archive's size that is.
MAX_UNPACKED = 1 << 31
MAX_INFLATION = 200
# So few bytes may come from an archive of any size.
_SMALL_UNPACKED = 1 << 26
# Rows of a sparse matrix that is not in CSR form.
MAX_HELD_ROWS = 250_000_000
# Groups of `evaluate_by`, and their labels all together, at 64 bytes each.
MAX_GROUPS = 1_000_000
MAX_GROUPED_LABELS = 100_000_000
# Resamples, and the rows that they draw from: a row's number shares 32 bits with two flags.
MAX_RESAMPLES = 1_000_000
MAX_RESAMPLED_ROWS = 1_000_000_000
# Labels, or classes in use, that are scored on every resample.
MAX_RESAMPLED_LABELS = 5_000_000

# Input read in place goes to a kernel this much at a time, so that Ctrl-C is heard in between.
BLOCK_BYTES = 1 << 27
# A memory map has smaller blocks, because its pages count as used until they are given back.
MAPPED_BYTES = 1 << 25
# A block of a sparse matrix is measured in stored entries.
BLOCK_ENTRIES = 1 << 22
# Input that needs a copy (another layout or byte order, a mask, a frame) is copied in pieces.
PIECE_CELLS = 1 << 20
# On a GPU, each step makes a temporary as large as the block.
DEVICE_CELLS = 1 << 22


def check_rows_held(rows: int, argument: str) -> None:
    """Refuse a sparse matrix, named by `argument`, that has too many rows to convert to CSR."""
    if rows > MAX_HELD_ROWS:
        raise ValueError(
            f"{argument} claims {rows:,} rows, above the limit of {MAX_HELD_ROWS:,} for a matrix "
            "that must be converted to CSR."
        )


def check_unpacked(path: str, *, packed: int, unpacked: int) -> None:
    """Refuse an archive of `packed` bytes whose table would unpack to too many."""
    most = min(MAX_UNPACKED, max(_SMALL_UNPACKED, MAX_INFLATION * packed))
    if unpacked > most:
        raise ValueError(
            f"{path} unpacks to {unpacked:,} bytes, above the limit of {most:,} for an archive of "
            "its size. If that is meant, give the table itself."
        )


def check_resampled_labels(labels: int) -> None:
    """Refuse to score this many labels on every resample, if they are above the limit."""
    if labels > MAX_RESAMPLED_LABELS:
        raise ValueError(
            f"{labels:,} labels is above the limit of {MAX_RESAMPLED_LABELS:,} for resampling."
        )


def check_names(names: int, argument: str) -> None:
    """Refuse an argument that has more distinct names than could be held."""
    if names > MAX_NAMES:
        raise ValueError(
            f"{argument} has {names:,} different names, above the limit of {MAX_NAMES:,}. Pass ids "
            "in their place."
        )


def check_width(labels: int, what: str) -> None:
    """Refuse a job whose tallies could not be held. `what` says where the number came from."""
    if labels > MAX_LABELS:
        raise ValueError(
            f"{what} is {labels:,}, above the limit of {MAX_LABELS:,} labels or classes. "
            "Number the ones in use from 0, for example with np.unique(..., return_inverse=True)."
        )


@contextmanager
def without_collecting() -> Iterator[None]:
    """Pause Python's collector of cycles while a `with` block runs.

    Making many small objects would set it off again and again, which doubles the time.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
