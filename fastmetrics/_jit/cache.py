"""Where compiled kernels are kept, and a look into that folder that needs no Numba.

A variant's files are named after its kernel and its types, and then after a digest of all that
went into its code. Only Numba can finish that name, but its start shows whether it is worth asking.
"""

import hashlib
import os
from pathlib import Path

_DIGITS = 12


def cache_folder() -> Path:
    """Return the folder of compiled kernels. Files in the package itself would outlive it."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    if chosen:
        return Path(chosen, "fastmetrics")
    users_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(users_cache, "numba", "fastmetrics")


def with_digest(name: str, content: bytes) -> str:
    """Return a name, followed by a short digest of some content."""
    return f"{name}_{hashlib.sha256(content).hexdigest()[:_DIGITS]}"


def is_stored(name: str) -> bool:
    """Return whether the folder has a variant whose name starts with this one."""
    try:
        files = os.listdir(cache_folder())
    except OSError:
        return False
    return any(f".{name}" in file for file in files)
