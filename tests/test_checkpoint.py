"""Saving and loading."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import fastmetrics as fm
from tests.support import ROOT, assert_values

TRUTH = pd.DataFrame({"a": [1, 0, 1], "é": [0, 1, 1]})
SCORES = pd.DataFrame({"a": [0.9, 0.4, 0.2], "é": [0.6, 0.8, 0.7]})
NAMES = {"mine/f1": "f1_macro", "rows": "f1_samples", "exact": "subset_accuracy"}
NAMES |= {name: name for name in ("roc_auc", "log_loss", "ece", "psp@1", "coverage@1", "lrap")}


def example(bins=None):
    """What tests/cases/evaluator_v1.npz holds, and with 8 bins evaluator_v1_bins.npz."""
    evaluator = fm.Evaluator(
        NAMES,
        threshold=pd.Series({"é": 0.65, "a": 0.3}),
        zero_division=np.nan,
        bins=bins,
        inverse_propensity=[1, 2],
    )
    evaluator.update(TRUTH, SCORES)
    evaluator.update(*map(scipy.sparse.csr_array, (TRUTH, SCORES * TRUTH)))
    evaluator.update(TRUTH[:2], SCORES[:2], [1, 2.5])
    return evaluator


@pytest.fixture
def saved(tmp_path):
    example().save(tmp_path / "state")
    return tmp_path / "state"


def assert_carries_on_alike(loaded, original):
    assert_values(loaded.last_batch(), original.last_batch())
    for evaluator in loaded, original:
        evaluator.update(TRUTH[["é", "a"]], 1 - SCORES)
    today, then = (str(evaluator.result()).split("\n\n") for evaluator in (loaded, original))
    assert today[1:] == then[1:]
    assert today[0] == then[0] or "an earlier release did not count" in today[0]
    loaded.merge(original)


def test_a_loaded_evaluator_carries_on(saved):
    assert_carries_on_alike(fm.Evaluator.load(saved), example())


@pytest.mark.parametrize(("name", "bins"), [("evaluator_v1", None), ("evaluator_v1_bins", 8)])
def test_a_version_1_file_opens(name, bins):
    assert_carries_on_alike(fm.Evaluator.load(ROOT / f"tests/cases/{name}.npz"), example(bins))


def test_counts_and_the_kind_of_threshold_survive(saved):
    fm.Evaluator(["accuracy"], threshold=0.7).save(saved)
    evaluator = fm.Evaluator.load(saved)
    evaluator.update([1, 1], [0.25, 0.25])
    evaluator.save(saved)
    evaluator = fm.Evaluator.load(saved)
    evaluator.update([1], np.float32([0.7]))
    assert evaluator.result() == {"accuracy": 1 / 3}


def test_damage_is_refused_or_harmless(saved):
    whole, expected, refused = saved.read_bytes(), example().result(), 0
    for position in range(0, len(whole), 37):
        flipped = whole[:position] + bytes([whole[position] ^ 0x21]) + whole[position + 1 :]
        for content in flipped, whole[:position]:
            saved.write_bytes(content)
            try:
                assert fm.Evaluator.load(saved).result() == expected
            except ValueError as error:
                refused += 1
                assert "is damaged" in str(error)  # noqa: PT017
    assert refused > len(whole) / 37


def rewrite(path, header=None, **changes):
    arrays = dict(np.load(path))
    text = json.dumps(json.loads(arrays["header"].tobytes()) | (header or {}))
    with path.open("wb") as file:
        np.savez(file, **arrays | changes | {"header": np.frombuffer(text.encode(), np.uint8)})


def test_a_newer_file(saved):
    rewrite(saved, {"version": 4})
    with pytest.raises(ValueError, match=r"version 4, newer .* Upgrade"):
        fm.Evaluator.load(saved)


@pytest.mark.parametrize("table", [np.ones((4, 3)), -np.ones((4, 2)), np.array([{}])])
def test_a_table_that_makes_no_sense(saved, table):
    rewrite(saved, **{"total/counts/table": table})
    with pytest.raises(ValueError, match="is damaged"):
        fm.Evaluator.load(saved)


def test_kept_indices_out_of_range(saved):
    name, indices = next((k, v) for k, v in np.load(saved).items() if k.endswith("/indices"))
    rewrite(saved, **{name: indices + 1})
    with pytest.raises(ValueError, match="kept scores cannot be right"):
        fm.Evaluator.load(saved)


def test_a_killed_writer_leaves_the_old_file(saved):
    program = """
import os, sys, numpy as np, fastmetrics as fm
np.savez = lambda file, **arrays: (file.write(b"PK"), file.flush(), os._exit(9))
fm.Evaluator().save(sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", program, saved], cwd=ROOT).returncode == 9
    assert fm.Evaluator.load(saved).result() == example().result()


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere/state"):
        example().save(tmp_path / "nowhere/state")


def test_version_2_opens_and_goes_on():
    recall = fm.count_metric(lambda tp, fp, fn, tn: tp / (tp + fn))
    evaluator = fm.Evaluator.load(ROOT / "tests/cases/evaluator_v2.npz", metrics={"g": recall})
    assert evaluator.result() == {"g": 0.5, "f1": 2 / 3}
    evaluator.update(fm.label_lists([["b", "0"]]), fm.ranked([["b"]]))
    assert (evaluator.result()["g"], evaluator.result().label_names) == (0.75, ("0", "a", "b", "c"))
