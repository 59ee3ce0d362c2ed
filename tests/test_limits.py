"""Each stated limit refuses its input before taking the memory that the input asks for."""

import gzip
import sys

import numpy as np
import pytest

from tests.support import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")

CAPPED = """
import os, re, resource, sys
import numpy as np, scipy.sparse, pyarrow.csv
import fastmetrics as fm
from fastmetrics._cli.main import main

def command(*words):
    sys.stderr = sys.stdout
    main(list(words))

def wide(labels, rows=1):
    return [scipy.sparse.csr_array((rows, labels), dtype=np.float32)] * 2

def long(rows):
    return [np.broadcast_to(np.uint8(1), (rows,))] * 2

fm.evaluate([0, 1], [0, 1], task="multiclass")
os.chdir(sys.argv[1])
used = int(re.findall(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[0]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + 2**30, used + 2**30))
try:
    eval(sys.argv[2])
except ValueError as error:
    print(error)
"""
REFUSALS = {
    "fm.evaluate([0, 10**12], [0, 1], task='multiclass')": "50,000,000",
    "fm.evaluate([0, 1], [0, 1], task='multiclass', num_classes=50_000_001)": "50,000,000",
    "fm.evaluate(*wide(50_000_001))": "50,000,000",
    "command('score', 'wide.txt', 'wide.txt')": "50,000,000",
    "fm.evaluate(*wide(100_000), ['roc_auc'], bins=1_001)": "100,000,000",
    "command('score', 'line.txt.gz', 'line.txt.gz')": "268,435,456",
    "command('score', 'tall.npz', 'tall.npz')": "250,000,000",
    "command('chalearn', '.', 'out')": "1,048,576",
    "fm.evaluate_by(np.arange(1_000_001), *long(1_000_001))": "1,000,000",
    "fm.evaluate_by(np.arange(101), *wide(1_000_000, 101))": "100,000,000",
    "fm.evaluate(*[scipy.sparse.coo_array((10**10, 2))] * 2)": "250,000,000",
    "fm.bootstrap(*wide(5_000_001), 'f1')": "5,000,000",
    "fm.bootstrap([0, 1], [0, 1], 'f1', resamples=10**12)": "1,000,000",
    "fm.bootstrap(*long(1_000_000_001), 'f1')": "1,000,000,000",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    (folder / "wide.txt").write_text("1 99999999999\n0:1\n")
    (folder / "line.txt.gz").write_bytes(gzip.compress(b"1 " * 2**22) * 256)
    entries = {"row": [0], "col": [0], "data": [1]}
    np.savez(folder / "tall.npz", format=b"coo", shape=[10**12, 2], **entries)
    files = {"ref/a_test.solution": "1\n0\n", "res/a_test.predict": "1\n0\n"}
    for name, text in (files | {"ref/a_public.info": "#" * 2**21}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize("call", REFUSALS)
def test_refused_within_a_gigabyte(call, folder):
    printed = run_python("-c", CAPPED, folder, call)
    assert "limit of" in printed
    assert f"of {REFUSALS[call]} " in printed.replace(".", " ").replace(", ", " ")
