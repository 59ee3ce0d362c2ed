import copy
import io
import pickle

import pytest
import torch
from torchmetrics import MetricCollection
from torchmetrics.classification import MultilabelF1Score

import fastmetrics as fm
from fastmetrics.torch import Metrics
from tests.adapters.models import NAMES, Passing, batches_of, problem, quiet_trainer
from tests.support import assert_values, run_ranks


def numbers(tensors):
    return {key: value.item() for key, value in tensors.items()}


def test_lightning_logs_steps_and_epochs_and_resets_between_them():
    (truth, scores), model = problem(), Passing()
    quiet_trainer(max_epochs=2).fit(model, batches_of(truth, scores), batches_of(truth, scores))
    for logged, given in zip(model.epochs, [scores, 1 - scores], strict=True):
        expected = fm.evaluate(truth, given, NAMES)
        assert_values({name: logged[f"val_{name}"] for name in NAMES}, expected, 1e-6)
        assert logged["single"] == pytest.approx(expected["roc_auc"])
        assert logged["f1_epoch"] == pytest.approx(fm.confusion(truth, scores).f1())
    assert model.steps[1] == pytest.approx(fm.confusion(truth[8:16], scores[8:16]).f1())


def test_two_ranks_of_an_evaluator_a_collection_and_lightning():
    assert run_ranks("-m", "tests.adapters.ranks").count("finished") == 2


def test_a_collection_keeps_apart_metrics_whose_first_batch_agrees():
    truth, scores = problem()
    members = {"low": Metrics("f1", threshold=0.3), "high": Metrics("f1", threshold=0.7)}
    collection = MetricCollection(members | {"theirs": MultilabelF1Score(5, 0.7)})
    for given in truth.float(), scores:
        collection.update(given, truth)
    values, both = numbers(collection.compute()), (truth.repeat(2, 1), torch.cat([truth, scores]))
    assert values["low"] == fm.confusion(*both, threshold=0.3).f1() != values["high"]
    assert values["high"] == pytest.approx(values["theirs"])
    forced = MetricCollection(copy.deepcopy(members), compute_groups=[["low", "high"]])
    forced.update(scores, truth)
    with pytest.raises(ValueError, match="compute group"):
        forced.compute()


def test_state_dicts_copies_and_moves():
    (truth, scores), metrics = problem(), Metrics(NAMES)
    metrics.update(scores[:20], truth[:20])
    assert metrics.state_dict() == {}
    metrics.persistent(True)
    torch.save(torch.nn.ModuleDict({"inner": metrics}).state_dict(), file := io.BytesIO())
    stored, loaded = torch.load(io.BytesIO(file.getvalue())), Metrics(NAMES)
    loaded.update(scores, ~truth)
    torch.nn.ModuleDict({"inner": loaded}).load_state_dict(stored)
    others = [metrics.clone(), pickle.loads(pickle.dumps(metrics)), metrics.to("cpu").half()]
    for resumed in loaded, *others:
        resumed.update(scores[20:], truth[20:])
        assert_values(numbers(resumed.compute()), fm.evaluate(truth, scores, NAMES))
    assert metrics.to("meta").compute()["f1"].is_meta
    with pytest.raises(ValueError, match="threshold differs"):
        Metrics(NAMES, threshold=0.9).load_state_dict({"evaluator": stored["inner.evaluator"]})
