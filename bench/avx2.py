"""Cases run again with kernels built for AVX2 alone, as on a CPU without AVX-512."""

import os
import subprocess
import sys
from collections.abc import Iterator

from llvmlite.binding import get_host_cpu_features

_FEATURES = "avx avx2 bmi bmi2 cx16 f16c fma lzcnt movbe popcnt sse3 sse4.1 sse4.2 ssse3"
HASWELL = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": ",".join(f"+{feature}" for feature in _FEATURES.split()),
}
_CASES = "^(Main, `f1|float|bfloat|Fortran|arg-max|weights|`precision@|`log_loss|"
_CASES += "`hit@|`lrap|`average_p|`roc_auc(`$|_micro|`, `bins))"


def runs_here() -> bool:
    return bool(get_host_cpu_features().get("avx2"))


def rows() -> Iterator[tuple[str, ...]]:
    if not runs_here():
        yield "every case", "skipped: needs a CPU with AVX2", ""
        return
    command = [sys.executable, "-m", "bench", "counting", "ranking", "-k", _CASES, "--no-peers"]
    for line in subprocess.check_output(command, env=os.environ | HASWELL).decode().splitlines():
        if " R" in line:
            name, measured, _ = line[2:-2].split(" | ")
            yield f"AVX2: {name}", measured, ""
