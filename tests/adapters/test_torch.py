import copy
import io
import pickle

import pytest
import torch
from torchmetrics import ClasswiseWrapper, MetricCollection, MetricTracker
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


@pytest.mark.parametrize(
    "changes",
    [
        {"threshold": 0.9},
        {"threshold": torch.linspace(0.1, 0.9, 5)},
        {"threshold": 0.6, "from_logits": True},
        {"top_k": 2},
        {"labels": [1, 3]},
        {"threshold": 2, "zero_division": 1.0},
    ],
    ids=str,
)
def test_options_that_are_set_as_attributes_take_effect(changes):
    truth, scores = problem()
    scores = scores * 2 - 1 if "from_logits" in changes else scores
    metric = Metrics("precision_macro")
    for name, value in changes.items():
        setattr(metric, name, value)
    expected = fm.evaluate(truth, scores, ["precision_macro"], **changes)["precision_macro"]
    assert metric(scores, truth).item() == metric.clone().compute().item() == expected


def test_an_option_cannot_change_under_counted_batches():
    truth, scores = problem()
    metric = Metrics("f1", threshold=0.3)
    metric.update(scores, truth)
    metric.threshold = 0.3
    with pytest.raises(ValueError, match=r"threshold cannot change.*reset"):
        metric.threshold = 0.9
    with pytest.raises(AttributeError, match="f1_macro"):
        metric.average = "macro"
    assert metric.threshold == 0.3
    assert metric.compute().item() == fm.confusion(truth, scores, threshold=0.3).f1()
    assert "threshold 0.3" in metric.reading
    metric.reset()
    metric.threshold = 0.9
    assert metric(scores, truth).item() == fm.confusion(truth, scores, threshold=0.9).f1()


def test_a_tracker_knows_which_way_is_better():
    truth, scores = problem()
    single = MetricTracker(Metrics("log_loss"))
    both = MetricTracker(MetricCollection({name: Metrics(name) for name in ("f1", "log_loss")}))
    for tracker in single, both:
        for given in scores.flip(1), scores, scores.roll(1, 1):
            tracker.increment()
            tracker.update(given, truth)
    assert single.best_metric(return_step=True)[1] == 1
    assert both.best_metric(return_step=True)[1] == {"f1": 1, "log_loss": 1}
    assert Metrics(["f1", "log_loss"]).higher_is_better is None


def test_values_by_label():
    truth, scores = problem()
    names = list("abcde")
    expected = MultilabelF1Score(5, average=None)(scores, truth).tolist()
    wrapped = ClasswiseWrapper(Metrics("f1", per_label=True), names, prefix="f1/")
    listed = Metrics(["f1_macro"], per_label=True, label_names=names)
    for metric in wrapped, listed:
        for values in metric(scores, truth), metric.compute():
            assert [values[f"f1/{name}"].item() for name in names] == pytest.approx(expected)
    binary = Metrics(["f1"], per_label=True, prefix="val_")(scores[:, 0], truth[:, 0])
    assert numbers(binary) == pytest.approx({"val_f1": expected[0], "val_f1/1": expected[0]})


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_a_module_that_holds_metrics_becomes_torchscript():
    class Doubling(Passing):
        def forward(self, inputs):
            return 2 * inputs

    model = Doubling()
    model.single.update(*reversed(problem()))
    model.single.compute()
    assert model.to_torchscript()(torch.ones(1)).item() == 2


def test_errors_speak_of_the_arguments_in_their_order():
    truth, scores = problem()
    with pytest.raises(ValueError, match=r"^target has .* the scores come first"):
        Metrics("f1").update(truth, scores)
    with pytest.raises(ValueError, match="the scores come first"):
        Metrics("f1", task="multiclass").update(scores.argmax(dim=1), scores)
    with pytest.raises(ValueError, match=r"^target has shape \(64, 5\) and preds \(3, 5\)"):
        Metrics("f1").update(scores[:3], truth)
