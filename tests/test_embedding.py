"""The package inside other people's processes, under both threading layers."""

import ast
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import ROOT, run_python

PRELUDE = """
import numpy as np
import fastmetrics as fm

def check(dtype=np.float32, rows=4000, **options):
    truth = np.random.default_rng(0).random((rows, 500)) < 0.3
    scores = np.random.default_rng(1).random((rows, 500)).astype(dtype)
    tp = fm.confusion(truth, scores, **options).tp
    assert (tp == (truth & (scores >= 0.5)).sum(axis=0)).all()
"""


@pytest.fixture(params=["omp", "workqueue"])
def env(request):
    if request.param == "omp":
        pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    return os.environ | {"NUMBA_THREADING_LAYER": request.param, "NUMBA_NUM_THREADS": "2"}


def run(program, env):
    return run_python("-c", PRELUDE + program, env=env).strip()


def test_large_input_runs_on_the_layer(env):
    program = """
import fastmetrics._jit.threads, numba
fastmetrics._jit.threads.ThreadPoolExecutor = None
check(); print(numba.threading_layer())
"""
    assert run(program, env) == env["NUMBA_THREADING_LAYER"]


def test_one_thread_never_starts_the_layer(env):
    program = """
check(threads=1); check(rows=10)
from numba.np.ufunc import parallel
print(parallel._is_initialized)
"""
    assert run(program, env) == "False"


def test_concurrent_threads(env):
    program = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(6) as pool:
    print(len(list(pool.map(lambda _: check(), range(36)))))
"""
    assert run(program, env) == "36"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_after_a_parallel_call(env):
    program = """
import multiprocessing
check()
child = multiprocessing.get_context("fork").Process(target=check)
child.start(); child.join(); check()
print(child.exitcode)
"""
    assert run(program, env) == "0"


def test_the_callers_settings_are_left_as_found(env):
    program = """
import multiprocessing, numba, torch
torch.set_num_threads(1)
check()
numba.set_num_threads(1)
check(threads=2)
print(torch.get_num_threads(), numba.get_num_threads(), multiprocessing.get_start_method(True))
"""
    assert run(program, env) == "1 1 None"


def test_cold_processes_share_a_cache_which_may_then_be_damaged(tmp_path):
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_NUM_THREADS": "2"}
    calls = ["check(np.float32)", "check(np.float32)", "check(np.float64, threads=1)"]
    with ThreadPoolExecutor(len(calls)) as pool:
        list(pool.map(lambda call: run(call, env), calls))
    compiles = f"""
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    {"; ".join(calls)}
print(bool(recorder.buffer))
"""
    assert run(compiles, env) == "False"

    index, code = sorted(tmp_path.rglob("*.nbi"))[0], sorted(tmp_path.rglob("*.nbc"))[-1]
    index.write_bytes(b"")
    stored = code.read_bytes()
    code.write_bytes(stored[:2000] + bytes(500) + stored[2500:])
    assert run(compiles, env) == "True"
    assert run(compiles, env) == "False"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have other cache folders")
def test_the_cache_is_in_the_users_folder_and_names_the_cpu(tmp_path):
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "NUMBA_CACHE_DIR": ""}
    other_cpu = "from llvmlite import binding; binding.get_host_cpu_name = lambda: 'x86-64'\n"
    run("check(rows=10)", env)
    ours = len(list(tmp_path.rglob("*.nbi")))
    run(other_cpu + "check(rows=10)", env)
    assert 0 < 2 * ours == len(list(tmp_path.rglob("*.nbi")))


def test_no_folder_is_writable():
    # File modes do not bind root, so the failure is made where Numba probes a folder.
    program = """
from numba.core import caching
def refuse(self):
    raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
check(); print("right")
"""
    assert run(program, os.environ) == "right"


@pytest.mark.skipif(os.name != "posix", reason="needs SIGINT")
def test_ctrl_c_stops_a_call_that_would_take_hours(env):
    program = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
check()
shape = (10**11, 500)
truth, scores = np.broadcast_to(True, shape), np.broadcast_to(np.float32(1), shape)
try:
    print("counting", flush=True)
    fm.confusion(truth, scores)
except KeyboardInterrupt:
    check(); print("stopped")
"""
    command = [sys.executable, "-c", PRELUDE + program]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env, cwd=ROOT) as child:
        try:
            assert child.stdout.readline() == "counting\n"
            time.sleep(0.3)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "stopped\n"
        finally:
            child.kill()


HIDING = """
import importlib, sys
real = importlib.import_module
def hidden(name, *rest):
    if "numba" in name and "fastmetrics" in sys._getframe(1).f_globals["__name__"]:
        raise ModuleNotFoundError(name)
    return real(name, *rest)
importlib.import_module = hidden
"""


def test_results_outlive_numbas_private_parts(tmp_path):
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_NUM_THREADS": "2"}
    program = """
check()
print(fm.evaluate([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.8], "roc_auc")["roc_auc"])
from fastmetrics._families.counts.kernels.dense import count_by_rows
print(*(variant._store for variant in count_by_rows._variants.values()))
"""
    assert run(HIDING + program, env).split() == ["0.75", "None"]
    assert not list(tmp_path.rglob("*.nbi"))


def test_only_one_module_reaches_into_numba():
    sources = (ROOT / "fastmetrics").rglob("*.py")
    reaching = [path.name for path in sources if "numba.core" in path.read_text("utf-8")]
    assert reaching == ["internals.py"]


def test_no_other_module_uses_numbas_undocumented_attributes():
    undocumented = {"config", "make_array", "populate_array", "call_conv", "disable_compile"}
    used = set()
    for path in (ROOT / "fastmetrics" / "_jit").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if not isinstance(node, ast.Attribute) or ast.unparse(node.value) in ("self", "sys"):
                continue
            is_private = node.attr.startswith("_") and not node.attr.endswith("__")
            if is_private or node.attr in undocumented:
                used.add(path.name)
    assert used == {"internals.py"}


def test_a_terminal_is_told_why_it_waits(tmp_path):
    program = """
import sys, fastmetrics._jit.compiler
fastmetrics._jit.compiler._PATIENCE = 0.1
sys.stderr = sys.stdout
sys.stdout.isatty = lambda: True
fm.evaluate([0, 1], [0, 1], task="multiclass")
"""
    printed = run(program, os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)})
    assert printed.count("compiling kernels") == 1
