"""The names that the drop-in does not define are scikit-learn's own."""

import ast
from pathlib import Path

import pytest
import sklearn.metrics

import fastmetrics.sklearn as ours
from tests.support import run_python


def test_every_public_name_is_there():
    starred = {}
    exec("from fastmetrics.sklearn import *", starred)
    assert set(starred) - {"__builtins__"} == set(sklearn.metrics.__all__) <= set(dir(ours))
    for name in sklearn.metrics.__all__:
        assert (starred[name] is getattr(sklearn.metrics, name)) == (name not in ours._OWN_NAMES)
    with pytest.raises(ImportError, match="cannot import name 'f2_score'"):
        from fastmetrics.sklearn import f2_score  # noqa: F401


def test_submodules():
    from fastmetrics.sklearn.cluster import contingency_matrix
    from fastmetrics.sklearn.pairwise import cosine_similarity

    assert contingency_matrix is sklearn.metrics.cluster.contingency_matrix
    assert cosine_similarity is sklearn.metrics.pairwise.cosine_similarity
    assert ours.pairwise is sklearn.metrics.pairwise


def test_type_checkers_see_the_same_names():
    stub = ast.parse(Path(ours.__file__).with_suffix(".pyi").read_text())
    assert set(ast.literal_eval(stub.body[-1].value)) == {*ours.__all__, "pairwise"}


def test_without_scikit_learn():
    program = """
import inspect, sys
import fastmetrics.sklearn as ours
print(hasattr(ours, "__wrapped__"), hasattr(ours, "__path__"), "sklearn" in sys.modules)
sys.modules["sklearn"] = None
from fastmetrics.sklearn import *
print(f1_score([0, 1], [0, 1]), "f1_score" in dict(inspect.getmembers(ours)))
for line in "from fastmetrics.sklearn import auc", "import fastmetrics.sklearn.pairwise":
    try:
        exec(line)
    except ImportError as error:
        print(error)
"""
    assert run_python("-c", program).splitlines() == [
        "False True False",
        "1.0 True",
        "fastmetrics.sklearn.auc needs scikit-learn: pip install scikit-learn",
        "fastmetrics.sklearn.pairwise needs scikit-learn: pip install scikit-learn",
    ]
