"""A kernel's cache key changes with all that the kernel uses, however that was imported."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

# In each source, FORM stands for the name of the form. An edit replaces 100 with 2000.
CALLEE = """
from fastmetrics._jit.marks import inlined
from fastmetrics.FORM.deep import DEEP

NUMBER = 100
TABLE = __import__("numpy").array([100])

class Limits:
    MOST = DEEP

@inlined
def value():
    return 100

@inlined
def indirect():
    return DEEP

@inlined
def by_default(number=DEEP):
    return number

def _enclose(number):
    return inlined(lambda: number)

enclosed = _enclose(DEEP)
"""
KERNEL = """
from numba import types
from numba.extending import intrinsic
from fastmetrics._jit.launcher import kernel
import fastmetrics.FORM.unused
from fastmetrics.FORM.unused import UNUSED
{at_top}

@intrinsic
def generated(typing):
    def generate(context, builder, signature, args):
        {inside}
        return context.get_constant(types.int64, {expression})
    return types.int64(), generate

@kernel()
def run(thread: int, threads: int) -> int:
    return {result}
"""
# The import, what the kernel returns, and the file that is edited.
AT_TOP = {
    "from_module": ("from fastmetrics.FORM.callee import value", "value()", "callee"),
    "dotted": ("import fastmetrics.FORM.callee", "fastmetrics.FORM.callee.value()", "callee"),
    "aliased": ("import fastmetrics.FORM.callee as other", "other.value()", "callee"),
    "from_package": ("from fastmetrics.FORM import callee", "callee.value()", "callee"),
    "relative": ("from .callee import value as other", "other()", "callee"),
    "relative_module": ("from . import callee", "callee.NUMBER", "callee"),
    "star": ("from .callee import *", "value()", "callee"),
    "conditional": ("if True:\n    from .callee import value", "value()", "callee"),
    "exported": ("from .exports import value", "value()", "callee"),
    "constant": ("from .exports import NUMBER", "NUMBER", "callee"),
    "derived": ("from .callee import NUMBER\nPAIR = (0, NUMBER)", "PAIR[1]", "callee"),
    "array": ("from .callee import TABLE", "TABLE[0]", "callee"),
    "indirect": ("from .callee import indirect", "indirect()", "deep"),
    "default": ("from .callee import by_default", "by_default()", "deep"),
    "closure": ("from .callee import enclosed", "enclosed()", "deep"),
}
IN_AN_INTRINSIC = {
    "inner": ("from fastmetrics.FORM.callee import NUMBER", "NUMBER", "callee"),
    "inner_dotted": ("import fastmetrics.FORM.callee", "fastmetrics.FORM.callee.NUMBER", "callee"),
    "inner_relative": ("from . import callee", "callee.indirect()", "deep"),
    "inner_class": ("from .callee import Limits", "Limits.MOST", "deep"),
}
FORMS = AT_TOP | IN_AN_INTRINSIC

RUN_FORMS = f"""
import importlib, json
from numba.core import event
found = dict()
for form in {list(FORMS)}:
    run = importlib.import_module(f"fastmetrics.{{form}}.kernels").run
    with event.install_recorder("numba:compile") as recorder:
        found[form] = run(1), bool(recorder.buffer)
print(json.dumps(found))
"""
ALL_FINGERPRINTS = """
import importlib, json, pathlib
from fastmetrics._jit.fingerprint import fingerprint
from fastmetrics._jit.launcher import Kernel
found = {}
paths = [path for path in pathlib.Path("fastmetrics").rglob("*.py") if "kernels" in str(path)]
for path in sorted(paths, reverse=REVERSE):
    module = importlib.import_module(".".join(path.with_suffix("").parts))
    for name, value in vars(module).items():
        if isinstance(value, Kernel):
            found[name] = fingerprint(value._function).hex()
print(json.dumps(found))
"""
COMPILER_KEY = """
import json
from fastmetrics._jit.compiler import _variant_name
print(json.dumps(_variant_name(json.loads, "any", ())))
"""


@pytest.fixture
def package(tmp_path):
    """A scratch copy of the package."""
    ignored = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(ROOT / "fastmetrics", tmp_path / "fastmetrics", ignore=ignored)


def run_in(package, program, **env):
    env = os.environ | {"NUMBA_CACHE_DIR": str(package.parent / "cache")} | env
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, cwd=package.parent, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def edit(path, old, new):
    source = path.read_text("utf-8")
    assert old in source
    path.write_text(source.replace(old, new), "utf-8")


def write_form(package, form):
    statement, expression, _ = FORMS[form]
    if form in AT_TOP:
        kernel = KERNEL.format(at_top=statement, inside="", expression=0, result=expression)
    else:
        kernel = KERNEL.format(
            at_top="", inside=statement, expression=expression, result="generated()"
        )
    sources = {
        "__init__": "",
        "kernels": kernel,
        "callee": CALLEE,
        "deep": "DEEP = 100",
        "exports": "from .callee import NUMBER, value",
        "unused": "UNUSED = 100",
    }
    (package / form).mkdir()
    for name, source in sources.items():
        (package / form / f"{name}.py").write_text(source.replace("FORM", form))


def test_an_edit_is_seen_through_every_form_of_import(package):
    for form in FORMS:
        write_form(package, form)
    assert run_in(package, RUN_FORMS) == {form: [100, True] for form in FORMS}

    for form in FORMS:
        edit(package / form / "unused.py", "100", "2000")
    assert run_in(package, RUN_FORMS) == {form: [100, False] for form in FORMS}

    for form, (_, _, edited) in FORMS.items():
        edit(package / form / f"{edited}.py", "100", "2000")
    assert run_in(package, RUN_FORMS) == {form: [2000, True] for form in FORMS}


def test_the_real_kernels_keys_follow_only_what_they_use(package):
    def keys(seed):
        program = f"REVERSE = {seed % 2}" + ALL_FINGERPRINTS
        return run_in(package, program, PYTHONHASHSEED=str(seed))

    first = keys(1)
    assert len(first) > 20
    edit(package / "_jit" / "threads.py", "import os\n", "import os  # edited\n")
    assert keys(2) == first

    edit(package / "_jit" / "codes.py", "BAD_CLASS = -", "BAD_CLASS = -10 * ")
    second = keys(3)
    assert second["read_one_hot"] != first["read_one_hot"]
    assert second["tabulate_pairs"] == first["tabulate_pairs"]

    # No name leads from a kernel to the operators of vectors.
    before = run_in(package, COMPILER_KEY)
    edit(package / "_jit" / "lowering.py", '"ashr"', '"lshr"')
    assert run_in(package, COMPILER_KEY) != before
