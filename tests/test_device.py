"""The reductions for tensors on a GPU, with CPU tensors made to take their path."""

from contextlib import contextmanager, nullcontext
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import fastmetrics as fm
from fastmetrics._engine.device import DeviceRows
from fastmetrics._engine.statistic import RunsOnDevice
from fastmetrics._families.catalog import lookup
from fastmetrics._families.ranking import device as ranking_device
from fastmetrics._inputs.containers import DeviceReader
from tests.problems import names_for, problems
from tests.support import assert_counts, assert_values, constants, table, tied_scores


@contextmanager
def on_device(*, has_float64=True, cells=60):
    """Yields a list of how many rows of scores or truth each copy to the host had."""
    copied, read = [], DeviceReader.__call__

    def copy(reader, start, stop):
        copied.extend([stop - start] * (stop > start))
        return read(reader, start, stop)

    with (
        constants(_IN_MEMORY=(), DEVICE_CELLS=cells),
        mock.patch("fastmetrics._engine.device.has_float64", return_value=has_float64),
        mock.patch.object(DeviceReader, "__call__", copy),
    ):
        yield copied


def reduced_there(task):
    return [name for name in names_for(task) if lookup(name).plan.offering(RunsOnDevice)]


@given(problems(), st.booleans(), st.sampled_from([None, None, 1, 3]), st.booleans())
def test_the_whole_catalog_equals_the_kernels(problem, has_float64, top_k, truth_is_there):
    truth, scores, weights, options = problem
    names = reduced_there(options["task"])
    assert {"f1", "log_loss", "ece"} <= {*names}
    options |= {"sample_weight": weights if has_float64 else None}
    options |= {"top_k": None if options["task"] == "binary" else top_k}
    if options["top_k"]:
        names = [name for name in names if not name.startswith("kappa_")]
    tensors = torch.tensor(truth) if truth_is_there else truth, torch.tensor(scores)
    expected = fm.evaluate(truth, scores, names, **options)
    with on_device(has_float64=has_float64) as copied:
        assert_values(
            fm.evaluate(*tensors, names, **options), expected, 1e-12 if has_float64 else 2e-5
        )
        del options["inverse_propensity"]
        counts = fm.confusion(*tensors, **options)
    assert copied == []
    assert_counts(counts, table(fm.confusion(truth, scores, **options)))


@pytest.mark.parametrize(
    "dtype", ["float16", "bfloat16", "float64", "float8_e4m3fn", "int64", "bool"]
)
@pytest.mark.parametrize("threshold", [0.3, np.float64(0.3), [0.7, 1.0, np.inf, -np.inf]])
@pytest.mark.parametrize("strict", [False, True])
def test_thresholds_in_every_type(dtype, threshold, strict):
    random = np.random.default_rng(0)
    truth = torch.tensor(random.random((50, 4)) < 0.4)
    scores = torch.tensor(tied_scores(random, (50, 4)).clip(-9, 9)).to(getattr(torch, dtype))
    expected = fm.confusion(truth, scores, threshold=threshold, strict=strict)
    with on_device() as copied:
        assert fm.confusion(truth, scores, threshold=threshold, strict=strict) == expected
    assert copied == []


@pytest.mark.parametrize("cells", [7, 100, 10_000])
def test_images_tokens_ids_and_one_hot_truth(cells):
    generator = torch.manual_seed(0)
    logits = torch.randn(3, 5, 4, 6, generator=generator, requires_grad=True)
    masks = torch.randint(-1, 5, (3, 4, 6), generator=generator)
    tokens, one_hot = logits.permute(0, 2, 3, 1)[:, :, :-1], torch.eye(5)[masks[0, 0].abs()]
    names, usual = (
        ["iou", "perplexity", "hit@2", "confusion_matrix"],
        {"from_logits": True, "ignore_index": -1},
    )
    for truth, scores, metrics, options in [
        (masks, logits, names, usual | {"label_axis": 1, "sample_weight": [1, 0, 2.5]}),
        (masks[:, :, 1:], tokens, names, usual | {"label_axis": -1}),
        (masks, logits.argmax(1), ["iou", "confusion_matrix"], usual | {"task": "multiclass"}),
        (one_hot, logits[0, :, 0].T, names, {"task": "multiclass", "from_logits": True}),
        (masks * 0 - 1, logits, names, usual | {"label_axis": 1}),
    ]:
        weights, found = options.pop("sample_weight", None), []
        for context in nullcontext([]), on_device(cells=cells):
            with context as copied:
                evaluator = fm.Evaluator(metrics, **options)
                for _ in range(3):
                    evaluator.update(truth, scores, weights)
            found.append((evaluator.result(), evaluator.confusion_matrix().to_numpy()))
        assert copied == []
        assert_values(found[1][0], found[0][0])
        np.testing.assert_array_equal(found[1][1], found[0][1], strict=True)


@pytest.mark.parametrize(
    ("is_multiclass", "side", "value", "name"),
    [
        *((False, 0, value, "f1") for value in (2, -1, 0.5, np.nan)),
        *((True, 0, value, "f1") for value in (4, -1, 0.5, np.nan, np.inf)),
        *((kind, 1, np.nan, name) for kind in (False, True) for name in ("f1", "hit@1", "brier")),
        *((kind, 1, 1.5, "log_loss") for kind in (False, True)),
        *((kind, 2, -1, "f1") for kind in (False, True)),
    ],
)
def test_bad_cells_get_the_same_error(is_multiclass, side, value, name):
    given = [
        torch.zeros(40) if is_multiclass else torch.zeros(40, 4),
        torch.full((40, 4), 0.25),
        torch.ones(40),
    ]
    given[side].view(40, -1)[33, -1] = value
    messages = []
    for context in nullcontext(), on_device():
        with context, pytest.raises(ValueError, match="at row 33") as caught:
            fm.evaluate(*given[:2], name, sample_weight=given[2])
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_logits_at_the_default_threshold_warn():
    with on_device() as copied, pytest.warns(UserWarning, match="from_logits"):
        fm.evaluate(torch.eye(3), torch.eye(3) * 5.5 - 2)
    assert copied == []


def test_other_jobs_copy_the_scores_in_blocks():
    scores = torch.rand(100, 6, generator=torch.manual_seed(0))
    truth, names = scores.flip(0) > 0.6, ["f1", "roc_auc", "lrap", "fmax"]
    expected = fm.evaluate(truth, scores, names), fm.bootstrap(truth, scores, "f1", seed=0)
    with on_device() as copied:
        assert_values(fm.evaluate(truth, scores, names), expected[0])
        assert fm.bootstrap(truth, scores, "f1", seed=0) == expected[1]
    assert max(copied) == 10


@pytest.mark.parametrize("classes", [100, 46_340, 46_341, 3_000_000])
@pytest.mark.parametrize("is_declared", [False, True])
def test_high_class_ids_on_a_device_that_sorts_in_int32(classes, is_declared):
    def narrowing(method):
        return lambda values, **options: method(values.int().long(), **options)

    truth, predicted = classes - 1 - np.random.default_rng(0).integers(60, size=(2, 500))
    options = {"task": "multiclass", "num_classes": classes if is_declared else None}
    expected = fm.evaluate(truth, predicted, ["accuracy", "f1_macro"], **options)
    with (
        on_device(has_float64=False, cells=200) as copied,
        mock.patch.object(torch.Tensor, "unique", narrowing(torch.Tensor.unique)),
        mock.patch.object(torch.Tensor, "argsort", narrowing(torch.Tensor.argsort)),
    ):
        found = fm.evaluate(torch.tensor(truth), torch.tensor(predicted), [*expected], **options)
    assert copied == []
    assert_values(found, expected)


RANKINGS = ["roc_auc", "average_precision", "ks", "recall@fpr=0.2"]
POOLED_RANKINGS = ["roc_auc_micro", "average_precision_micro"]


@given(problems(), st.booleans(), st.booleans())
def test_rankings_equal_the_kernels(problem, has_float64, has_subset):
    truth, scores, weights, options = problem
    del options["inverse_propensity"]
    options.pop("threshold", None)
    names = RANKINGS if options["task"] == "binary" else RANKINGS + POOLED_RANKINGS
    if has_subset and options["task"] != "binary":
        options["labels"] = [1]
    if not has_float64:
        scores, weights = scores.astype(np.float32), None
    options["sample_weight"] = weights
    expected = fm.evaluate(truth, scores, names, **options)
    with on_device(has_float64=has_float64) as copied:
        found = fm.evaluate(torch.tensor(truth), torch.tensor(scores), names, **options)
    assert_values(found, expected, 0 if weights is None else 1e-12)
    assert bool(copied) == (options["task"] == "multiclass" and options["from_logits"])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "float8_e4m3fn", "int32"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_rankings_with_a_block_that_goes_to_the_kernels(dtype, is_weighted):
    random = np.random.default_rng(0)
    truth = torch.tensor(random.random((50, 4)) < [0, 0.05, 0.4, 0.9])
    scores = torch.tensor(tied_scores(random, (50, 4)).clip(-9, 9)).to(getattr(torch, dtype))
    names = RANKINGS + POOLED_RANKINGS
    weights = random.random(50) if is_weighted else None
    expected = fm.evaluate(truth, scores, names, sample_weight=weights)
    with (
        on_device() as copied,
        mock.patch.object(DeviceRows, "_has_sound_weights", lambda rows: not rows.is_first),
    ):
        found = fm.evaluate(truth, scores, names, sample_weight=weights)
    assert_values(found, expected, 1e-12 if is_weighted else 0)
    if dtype != "int32":
        assert copied == [15] * 4  # the first block's two sides, in each pass


def test_pivots_are_sent_once_and_hardly_padded():
    scores = torch.rand(2000, 50, generator=torch.manual_seed(0))
    truth = torch.eye(2000, 50)
    truth[:1900, 0] = 1
    bands, bands_of = [], ranking_device._bands_of

    def send(*arguments):
        sent = bands_of(*arguments)
        bands.extend(sent)
        return sent

    with on_device(cells=10_000), mock.patch.object(ranking_device, "_bands_of", send):
        found = fm.evaluate(truth, scores, "roc_auc")
    assert_values(found, fm.evaluate(truth, scores, "roc_auc"), 0)
    assert sum(band.pivots.numel() for band in bands) <= truth.sum() + 50


def test_a_ranking_that_is_upside_down_warns_as_on_the_host():
    scores = torch.rand(3000, 8, generator=torch.manual_seed(0))
    messages = []
    for context in nullcontext([]), on_device(cells=1 << 20):
        with context as copied, pytest.warns(fm.ReadingWarning) as caught:
            fm.evaluate(scores < 0.2, scores, ["roc_auc", "precision@1"])
        messages.append([str(each.message) for each in caught])
    assert copied == []
    assert messages[0] == messages[1]
