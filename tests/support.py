"""Seeded inputs in awkward forms, and comparisons."""

import functools
import importlib
import os
import pkgutil
import re
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from unittest import mock

import ml_dtypes
import numpy as np
import scipy.sparse
from hypothesis import strategies as st

import fastmetrics
from fastmetrics._jit.launcher import Kernel
from fastmetrics._jit.payoff import Account

ROOT = Path(__file__).parents[1]
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.float16), BFLOAT16]
ALL_TYPES = [np.dtype(bool), *INTEGERS, *FLOATS]

randoms = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def around(*boundaries):
    return st.sampled_from(sorted({max(1, at + by) for at in boundaries for by in (-1, 0, 1)}))


def _unaligned(array):
    buffer = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    buffer[:] = array
    return buffer


def _read_only(array):
    return np.broadcast_to(array, array.shape)


LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "every other row": lambda a: np.repeat(a, 2, axis=0)[::2],
    "every other column": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "rows of F": lambda a: np.asfortranarray(np.concatenate([a, a]))[: len(a)],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "swapped": lambda a: a if a.dtype == BFLOAT16 else a.astype(a.dtype.newbyteorder()),
    "unaligned": _unaligned,
    "read-only": _read_only,
}
layouts = st.sampled_from(list(LAYOUTS))


def tied_scores(random, shape, dtype=np.float32):
    """Scores with many ties, values on usual thresholds, signed zeros and infinities."""
    if np.dtype(dtype) not in FLOATS:
        return random.integers(0, 2 if dtype == np.bool_ else 4, shape).astype(dtype)
    values = [-np.inf, -1.5, -0.0, 0.0, 1e-6, 0.25, 0.3, 0.5, 0.7, 0.75, 1.0, 3.0, np.inf]
    return random.choice(values, shape).astype(dtype)


def some_weights(random, rows):
    return random.choice([0.0, 0.1, 1.0, 2.5, 1e3], rows) * random.random(rows)


def scrambled_csr(random, dense, *, split):
    """CSR for the same matrix with unsorted indices, stored zeros and repeats."""
    stored = (dense != 0) | (random.random(dense.shape) < 0.05)
    rows, columns = np.nonzero(stored)
    values = dense[stored]
    again = (random.random(len(values)) < 0.2) & (split | (values == 1))
    if split:
        values = np.where(again, values / 2, values).astype(dense.dtype)
    rows, columns, values = (np.concatenate([a, a[again]]) for a in (rows, columns, values))
    order = np.lexsort((random.random(len(rows)), rows))
    indptr = np.searchsorted(rows[order], np.arange(len(dense) + 1))
    return scipy.sparse.csr_array((values[order], columns[order], indptr), shape=dense.shape)


@functools.cache
def _modules():
    """Every private module of the package whose extras are installed."""
    found = pkgutil.walk_packages(fastmetrics.__path__, "fastmetrics.")
    names = [module.name for module in found if re.match(r"fastmetrics\._[a-z]", module.name)]
    modules = []
    for name in names:
        with suppress(ModuleNotFoundError):
            modules.append(importlib.import_module(name))
    return modules


@contextmanager
def constants(**values):
    """Give constants other values, in every module that defines or imports them."""
    with ExitStack() as patches:
        for name, value in values.items():
            holders = [module for module in _modules() if name in vars(module)]
            assert holders, f"No module has the constant {name}."
            for module in holders:
                patches.enter_context(mock.patch.object(module, name, value))
        yield


def always_shortlisting(enabled=True):
    """Make inputs of any size take shortlists, if their metrics allow it."""
    if not enabled:
        return nullcontext()
    return constants(_MOST_CELLS_READ_WHOLE=0, _LEAST_SAVING=0, _LEAST_SAVING_IF_DENSE=0)


def small_blocks(enabled=True):
    """Make small inputs cross the boundaries of blocks, pieces and threads."""
    if not enabled:
        return nullcontext()
    return constants(
        BLOCK_BYTES=20_000,
        PIECE_CELLS=3_000,
        BLOCK_ENTRIES=700,
        BYTES_PER_THREAD=64,
        CACHED_PIVOTS=150,
        _COPIED_CELLS=2_000,
        _RUN_CELLS=500,
        _MOST_RUN_CELLS=900,
        _MOST_TILE_ROWS=1100,
        _PIVOTS_PER_BUCKET=20,
        _SAMPLED_PIVOTS=40,
        _TILE_CELLS=1,
    )


def always_renumbering(enabled=True):
    """Make small sparse batches take the path of those with very many labels."""
    if not enabled:
        return nullcontext()
    return constants(_FEWEST_LABELS=2, _BYTES_PER_LABEL=10**9)


def table(counts):
    return np.array([counts.tp, counts.fp, counts.fn, counts.tn])


def assert_counts(counts, expected):
    assert table(counts).dtype == expected.dtype
    assert table(counts).shape == expected.shape
    tolerance = 1e-12 if expected.dtype.kind == "f" else 0
    np.testing.assert_allclose(table(counts), expected, rtol=tolerance, atol=0)


def assert_values(report, expected, tolerance=1e-12):
    assert list(report) == list(expected)
    for name, value in expected.items():
        assert type(report[name]) is float
        np.testing.assert_allclose(report[name], value, tolerance, tolerance, err_msg=name)


def run_python(*arguments, env=None, timeout=240):
    """Run a new interpreter, which must succeed, and return what it printed."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=env,
        cwd=ROOT,
        timeout=timeout,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_ranks(*arguments):
    """`run_python` as two ranks of torch.distributed, which meet on the loopback address."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = ["--master-addr=127.0.0.1", f"--master-port={port}", "--nproc-per-node=2"]
    env = os.environ | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})
    return run_python("-m", "torch.distributed.run", *flags, *arguments, env=env)


def switching_forms(random, *, enabled=True):
    """Make each call of a kernel in NumPy or as usual, at random, since a job may switch forms."""
    as_usual = Kernel.__call__

    def call(kernel, threads, *args, **named):
        if kernel._numpy_form is None or random.random() < 0.5:
            return as_usual(kernel, threads, *args, **named)
        return kernel._run_in_numpy(threads, kernel._in_order(args, named), Account())

    return mock.patch.object(Kernel, "__call__", call) if enabled else nullcontext()
