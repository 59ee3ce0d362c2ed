"""`python -m tests.fuzz TARGET [libFuzzer flags]`, which needs `pip install atheris`."""

import importlib
import pkgutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import atheris

from fastmetrics import _kernels

# Numba cannot compile instrumented functions, so the kernels are imported first.
for module in pkgutil.iter_modules(_kernels.__path__, "fastmetrics._kernels."):
    importlib.import_module(module.name)
with atheris.instrument_imports(include=["fastmetrics"]):
    import fastmetrics._cli.chalearn
    import fastmetrics._cli.score
    import fastmetrics._evaluator  # noqa: F401
    from tests.fuzz.targets import SEEDS, TARGETS

target = TARGETS[sys.argv[1]]
with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as corpus:
    for number, seed in enumerate(SEEDS[target]):
        Path(corpus, str(number)).write_bytes(seed)
    atheris.Setup([sys.argv[0], corpus, *sys.argv[2:]], partial(target, folder=Path(folder)))
    atheris.Fuzz()
