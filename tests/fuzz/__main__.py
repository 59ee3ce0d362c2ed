"""`python -m tests.fuzz TARGET [libFuzzer flags]`, which needs `pip install atheris`."""

import importlib
import sys
import tempfile
from functools import partial
from pathlib import Path

import atheris

import fastmetrics

# Numba cannot compile instrumented functions, so the kernels are imported first.
package = Path(fastmetrics.__file__).parent
for path in (*package.rglob("kernels.py"), *package.rglob("kernels/*.py")):
    importlib.import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
with atheris.instrument_imports(include=["fastmetrics"]):
    for module in "_cli.chalearn", "_cli.score", "_api.evaluator":
        importlib.import_module(f"fastmetrics.{module}")
    from tests.fuzz.targets import SEEDS, TARGETS

target = TARGETS[sys.argv[1]]
with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as corpus:
    for number, seed in enumerate(SEEDS[target]):
        Path(corpus, str(number)).write_bytes(seed)
    atheris.Setup([sys.argv[0], corpus, *sys.argv[2:]], partial(target, folder=Path(folder)))
    atheris.Fuzz()
