"""Number the distinct strings of a fixed-width array."""

import numpy as np

from fastmetrics._jit.codes import BAD_INDEX
from fastmetrics._jit.launcher import kernel
from fastmetrics._support.types import Array

_MIXER = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio
_MOST_PROBES = 128


@kernel("table", "firsts", "codes")
def number_strings(
    thread: int, threads: int, characters: Array, table: Array, firsts: Array, codes: Array
) -> int:
    """`codes[row]` in order of appearance, and each code's first row, on one thread.

    `table` is a hash table of -1s, whose length is a power of two. If it gets crowded or `firsts`
    runs out, the result is BAD_INDEX.
    """
    width, mask, found = np.uint64(len(characters) // len(codes)), np.uint64(len(table) - 1), 0
    for row in range(np.uint64(len(codes))):
        digest = np.uint64(0)
        for at in range(width):
            digest = (digest ^ characters[row * width + at]) * np.uint64(_MIXER)
        code = -1
        for probe in range(np.uint64(_MOST_PROBES)):
            place = ((digest >> np.uint64(40)) + probe) & mask
            if table[place] < 0 and found < len(firsts):
                table[place], firsts[found], found = found, row, found + 1
            if table[place] < 0:
                break
            other, differences = np.uint64(firsts[np.uint64(table[place])]) * width, 0
            for at in range(width):
                differences |= characters[row * width + at] ^ characters[other + at]
            if not differences:
                code = table[place]
                break
        if code < 0:
            return BAD_INDEX
        codes[row] = code
    return 0
