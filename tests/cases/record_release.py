"""Record what a release offers and stores, for `tests/test_released.py`.

Run it from the root of this repository. FOLDER holds the release's package and nothing else:

    PYTHONPATH=FOLDER:. python -P -c "import tests.cases.record_release as r; r.record('COMMIT')"

Each stored object is made by one entry of `evaluators` or `other_objects`, and `observe` turns what
it does into plain data. The tests load the release's bytes into today's code, and observe again.
"""

import argparse
import contextlib
import functools
import importlib
import inspect
import io
import json
import lzma
import pickle
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

import fastmetrics as fm
from fastmetrics._cli.flags import make_parser
from fastmetrics._cli.main import main

CASES = Path(__file__).parent
MODULES = ["", ".chalearn", ".sklearn", ".torch", ".keras", ".huggingface"]


# What a release offers.


def _parameters(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [
        [p.name, p.kind.name, "required" if p.default is p.empty else repr(p.default)]
        for p in parameters
        if p.name not in ("self", "origin", "state")  # The last two take private objects.
    ]


def _members(value):
    """Return a class's public members, without those that an adapter has from its framework."""
    if not inspect.isclass(value):
        return []
    bases = [base for base in value.__mro__ if not base.__module__.startswith(("torch", "keras"))]
    return sorted({name for base in bases for name in vars(base) if not name.startswith("_")})


@functools.cache
def public_names():
    """Return the parameters of each function, class and method, or the value of a constant."""
    found = {}
    for suffix in MODULES:
        module = importlib.import_module(f"fastmetrics{suffix}")
        for name in module.__all__:
            value = getattr(module, name)
            path = f"{module.__name__}.{name}"
            found[path] = value if isinstance(value, int) else _parameters(value)
            for member in _members(value):
                found[f"{path}.{member}"] = _parameters(getattr(value, member))
    return found


def _actions():
    (commands,) = (a for a in make_parser()._actions if isinstance(a, argparse._SubParsersAction))
    return {command: parser._actions for command, parser in commands.choices.items()}


def flags():
    """Return the default of each command's flags."""
    return {
        f"{command} {flag}": repr(action.default)
        for command, actions in _actions().items()
        for action in actions
        for flag in action.option_strings or [action.dest]
    }


def flag_choices():
    """Return the values that each flag allows, where it lists them."""
    return {
        f"{command} {flag}": list(action.choices)
        for command, actions in _actions().items()
        for action in actions
        for flag in action.option_strings
        if action.choices
    }


def positional_arguments():
    """Return the arguments that each command takes by position, in order."""
    return {
        command: [action.dest for action in actions if not action.option_strings]
        for command, actions in _actions().items()
    }


OPTIONS = {
    **json.loads((CASES / "released_c5b3b43.json").read_text())["options"],
    "labels": None,
    "label_axis": None,
    "label_weight": None,
}


def _averaged(*names):
    suffixes = ["", "_macro", "_micro", "_weighted", "_samples"]
    return [name.format(suffix) for name in names for suffix in suffixes]


METRICS = [
    *json.loads((CASES / "released_c5b3b43.json").read_text())["metrics"],
    *_averaged("iou{}", "dice{}", "auroc{}", "auprc{}"),
    *(
        name
        for name in _averaged(
            "recall{}@fpr=0.1",
            "recall{}@precision=0.5",
            "precision{}@recall=0.8",
            "roc_auc{}@fpr=0.5",
            "ks{}",
        )
        if "_samples" not in name
    ),
    *["exact_match", "accuracy@2", "map@2", "map_trec@2", "mrr@2", "r_precision", "psrecall@2"],
    *["fmax", "smin"],
]


# The data. NumPy promises that the stream of a `RandomState` never changes.

_random = np.random.RandomState(0)
ROWS = 24
NAMES = ["ant", "bee", "cat", "dog"]
TRUTH = _random.rand(ROWS, 4) < 0.4
SCORES = np.round(0.3 * TRUTH + 0.7 * _random.rand(ROWS, 4), 2)
OTHER_SCORES = np.round(0.2 * TRUTH + 0.8 * _random.rand(ROWS, 4), 2)
CLASSES = _random.randint(0, 4, ROWS)
CHANCES = (SCORES + 0.3 * np.eye(4)[CLASSES]) / (SCORES.sum(axis=1, keepdims=True) + 0.3)
WEIGHTS = np.round(_random.rand(ROWS) + 0.5, 1)
EXCLUDED = (_random.rand(ROWS, 4) < 0.15) & (np.arange(4) != CLASSES[:, None])
GROUPS = np.arange(ROWS) // 2
SMALL_GROUPS = ["one"] + ["two"] * 2 + ["rest"] * (ROWS - 3)

COUNTS = ["f1_macro", "precision_micro", "recall_weighted", "accuracy", "mcc", "kappa"]
OVER_ROWS = ["f1_samples", "specificity_samples", "subset_accuracy", "roc_auc_samples"]
RANKINGS = ["roc_auc", "average_precision_weighted", "roc_auc_micro"]
POINTS = ["recall@fpr=0.1", "precision_micro@recall=0.8", "roc_auc@fpr=0.5", "ks"]
LOSSES = ["log_loss", "brier", "ece"]
TOPS = ["precision@2", "ndcg@3", "map@2", "mrr@3", "r_precision", "coverage@1"]
ORDERS = ["lrap", "ranking_loss", "coverage_error"]
CHALEARN = ["f1_metric", "bac_metric", "acc_metric", "auc_metric", "pac_metric"]


def g_mean(tp, fp, fn, tn):
    """Return the geometric mean of recall and specificity. Pickles name this function."""
    return np.sqrt(tp / (tp + fn) * tn / (tn + fp))


OWN = {"g": fm.count_metric(g_mean), "g_rows": fm.count_metric(g_mean, average="samples")}


def _frame(cells):
    return pd.DataFrame(cells, columns=NAMES)


def _sparse(cells):
    return scipy.sparse.csr_array(cells)


def _batch(truth, scores, **more):
    return {"y_true": truth, "y_score": scores, **more}


def _lists(truth, ranking):
    return _batch(fm.label_lists(truth), fm.ranked(ranking))


class Stream(NamedTuple):
    """An evaluator's arguments, the batches it has when stored, and one for afterwards."""

    metrics: object
    options: dict
    batches: list
    later: dict

    def evaluator(self):
        evaluator = fm.Evaluator(self.metrics, **self.options)
        for batch in self.batches:
            evaluator.update(**batch)
        return evaluator


def _repeating(metrics, batch, **options):
    return Stream(metrics, options, [batch], batch)


# Release d4d343f filled these out with a made-up label, of which only the values are pinned.
PADDED = ["only empty lists", "only empty id lists", "one class name"]


@functools.cache
def evaluators():
    """Return a `Stream` for each statistic, and for each way in which its totals are held."""
    cells = _batch(TRUTH, SCORES)
    weighted = _batch(TRUTH, SCORES, sample_weight=WEIGHTS)
    frames = _batch(_frame(TRUTH), _frame(SCORES))
    sparse = _batch(_sparse(TRUTH), _sparse(SCORES * (SCORES > 0.3)))
    classes = _batch(CLASSES, CHANCES)
    binary = _batch(TRUTH[:, 0], SCORES[:, 0])
    unusual = np.concatenate([[255, -100], CLASSES[2:]])
    every_family = COUNTS + OVER_ROWS + RANKINGS + POINTS + LOSSES + TOPS + ORDERS + CHALEARN
    for_classes = COUNTS + RANKINGS + LOSSES + TOPS + ["perplexity", "confusion_matrix"]
    for_lists = ["f1_macro", "f1_micro", "f1_samples", "subset_accuracy", "hit@1", "coverage@2"]
    for_ids = ["f1_macro", "accuracy", "mcc", "confusion_matrix"]
    return {
        "no batch": Stream(COUNTS + RANKINGS, {}, [], cells),
        "default metrics": _repeating(None, cells),
        "multilabel": Stream([*every_family, "fmax", "smin"], {}, [cells, cells], weighted),
        "weighted": Stream(every_family, {"zero_division": np.nan}, [weighted], cells),
        "sparse": _repeating(COUNTS + RANKINGS + LOSSES + TOPS + ORDERS, sparse),
        "dense and sparse": Stream(RANKINGS, {}, [cells, sparse], cells),
        "binary": _repeating(COUNTS + RANKINGS + POINTS + LOSSES, binary),
        "binary names": _repeating(
            ["f1", "roc_auc"],
            _batch(np.where(TRUTH[:, 0], "yes", "no"), SCORES[:, 0]),
            label_names=["no", "yes"],
        ),
        "multiclass": _repeating(for_classes + POINTS + CHALEARN, classes),
        "weighted multiclass": _repeating(for_classes, classes | {"sample_weight": WEIGHTS}),
        "multiclass logits": _repeating(
            for_classes, _batch(CLASSES, 4 * SCORES - 2), from_logits=True
        ),
        "one-hot": _repeating(COUNTS, _batch(np.eye(4)[CLASSES] > 0, CHANCES), task="multiclass"),
        "class names": _repeating(for_classes, _batch(np.array(NAMES)[CLASSES], _frame(CHANCES))),
        "numbered columns": _repeating(
            for_ids, _batch(CLASSES, pd.DataFrame(CHANCES, columns=["p2", "p0", "p3", "p1"]))
        ),
        "names": Stream(
            COUNTS + RANKINGS,
            {"threshold": pd.Series([0.3, 0.4, 0.5, 0.6], NAMES[::-1]), "strict": True},
            [frames],
            _batch(_frame(TRUTH)[NAMES[::-1]], _frame(OTHER_SCORES)[NAMES[::-1]]),
        ),
        "thresholds": _repeating(COUNTS, cells, threshold=[0.3, 0.4, 0.5, 0.6], label_names=NAMES),
        "top_k": _repeating(COUNTS, cells, top_k=2),
        "bins": _repeating(RANKINGS, cells, bins=16),
        "weighted bins": _repeating(RANKINGS, weighted, bins=16),
        "multiclass bins": _repeating(RANKINGS, classes, bins=16),
        "label_weight": _repeating(["fmax", "smin"], weighted, label_weight=[1, 2, 3, 0.5]),
        "weights by name": _repeating(
            ["fmax", "psp@2", "psndcg@2", "psrecall@2"],
            frames,
            label_weight=dict(zip(NAMES[::-1], [1, 2, 3, 4], strict=True)),
            inverse_propensity=dict(zip(NAMES[::-1], [4, 1, 2, 3], strict=True)),
        ),
        "labels": _repeating(COUNTS + RANKINGS + ["f1_samples"], cells, labels=[2, 0]),
        "labels by name": _repeating(COUNTS + RANKINGS, frames, labels=["dog", "bee"]),
        "chosen classes": _repeating(for_classes, classes, labels=[1, 3]),
        "ignore_index": _repeating(
            for_classes, _batch(unusual, CHANCES), ignore_index=[255, -100, 0]
        ),
        "omitted": _repeating(
            COUNTS + RANKINGS, _batch(TRUTH, np.where(EXCLUDED, np.nan, SCORES)), nan_policy="omit"
        ),
        "exclude": _repeating(COUNTS + RANKINGS + TOPS, cells | {"exclude": _sparse(EXCLUDED)}),
        "excluded classes": _repeating(COUNTS + TOPS, classes | {"exclude": _sparse(EXCLUDED)}),
        "label_axis": _repeating(
            COUNTS, _batch(CLASSES.reshape(4, 6), CHANCES.reshape(4, 6, 4)), label_axis=-1
        ),
        "count_metric": _repeating(OWN | {"f": "f1"}, cells),
        "misread logits": _repeating(["f1"], _batch(TRUTH, 4 * SCORES - 2)),
        "growing names": Stream(
            for_lists,
            {},
            [_lists([["c"], ["b", "d"]], [["c", "b"], ["d"]]), _lists([["e"]], [["c"]])],
            _lists([["a", "c"], []], [["a"], ["f", "b"]]),
        ),
        "growing ids": Stream(
            for_lists, {}, [_lists([[2], [0, 3]], [[2, 0], [3]])], _lists([[5, 2]], [[5, 1]])
        ),
        "growing class names": Stream(
            for_ids, {}, [_batch(["c", "d", "c"], ["c", "b", "d"])], _batch(["a", "c"], ["a", "e"])
        ),
        "growing class ids": Stream(
            for_ids, {"task": "multiclass"}, [_batch([0, 2, 2], [0, 1, 2])], _batch([5, 1], [5, 3])
        ),
        "num_classes": _repeating(
            for_ids, _batch([0, 2, 2], [0, 1, 2]), task="multiclass", num_classes=6
        ),
        "only empty lists": Stream(
            for_lists, {}, [_lists([[], []], [[], []])], _lists([["a"], ["b"]], [["a"], ["c"]])
        ),
        "only empty id lists": Stream(
            for_lists, {}, [_lists([[], []], [[], []])], _lists([[0], [1]], [[0], [2]])
        ),
        "one class name": Stream(
            for_ids[:2] + for_ids[3:],
            {},
            [_batch(["b", "b"], ["b", "b"])],
            _batch(["a", "c"], ["a", "b"]),
        ),
    }


def torch_metrics():
    """Return an adapter without batches, into which a `state_dict` is loaded."""
    from fastmetrics.torch import Metrics

    metrics = Metrics(["f1_macro", "roc_auc", "ece", "hit@1"], prefix="val_")
    metrics.persistent(True)
    return metrics


def _used_torch_metrics():
    metrics = torch_metrics()
    metrics.update(SCORES, TRUTH)
    return metrics


def _computer(*, has_batch):
    from fastmetrics.huggingface import compute_metrics

    compute = compute_metrics(["accuracy", "f1_macro", "perplexity"])
    if has_batch:
        compute((OTHER_SCORES, CLASSES), compute_result=False)
    return compute


def _error(*arguments, **options):
    try:
        fm.evaluate(*arguments, **options)
    except ValueError as error:
        return error
    raise AssertionError("The call was not refused.")


def other_objects():
    """Return everything but evaluators that a user may have pickled."""
    reports = {
        f"report: {name}": fm.evaluate(**stream.later, metrics=stream.metrics, **stream.options)
        for name, stream in evaluators().items()
    }
    names = np.array(NAMES)[CLASSES]
    mixed = ["f1_macro", "roc_auc", "hit@1", "log_loss", "accuracy"]
    kinds = ["head", "tail", "head", "tail"]
    read_report = fm.evaluate(TRUTH, SCORES, mixed)
    str(read_report)  # This computes the columns of `per_label`, which are then pickled too.
    return reports | {
        "report that was read": read_report,
        "report of an evaluator": evaluators()["multilabel"].evaluator().result(),
        "report of no batch": evaluators()["no batch"].evaluator().result(),
        "slices": fm.evaluate_by(SMALL_GROUPS, TRUTH, SCORES, mixed),
        "slices of counts": fm.evaluate_by(SMALL_GROUPS, TRUTH, SCORES, COUNTS),
        "slices of classes": fm.evaluate_by(SMALL_GROUPS, names, _frame(CHANCES), mixed),
        "slices of one column": fm.evaluate_by(SMALL_GROUPS, TRUTH[:, 0], SCORES[:, 0], RANKINGS),
        "kinds": fm.evaluate_by_label(kinds, _frame(TRUTH), _frame(SCORES), mixed),
        "kinds of class": fm.evaluate_by_label(kinds, CLASSES, CHANCES, mixed),
        "confusion": fm.confusion(_frame(TRUTH), _frame(SCORES), sample_weight=WEIGHTS),
        "confusion of one column": fm.confusion(TRUTH[:, 0], SCORES[:, 0]),
        "confusion with labels": fm.confusion(TRUTH, SCORES, labels=[0, 2]),
        "confusion with an ignored class": fm.confusion(CLASSES, CHANCES, ignore_index=1),
        "confusion with ignored classes": fm.confusion(CLASSES, CHANCES, ignore_index=[1, 2]),
        "confusion with top_k": fm.confusion(CLASSES, CHANCES, top_k=2),
        "confusion matrix": fm.confusion_matrix(CLASSES, CHANCES, sample_weight=WEIGHTS),
        "confusion matrix of names": fm.confusion_matrix(names, names[::-1]),
        "curves": fm.curves(_frame(TRUTH), _frame(SCORES)),
        "intervals": fm.bootstrap(TRUTH, SCORES, mixed, resamples=8, seed=0),
        "intervals by DeLong": fm.bootstrap(TRUTH, SCORES, ["roc_auc"], method="delong"),
        "comparisons": fm.compare(TRUTH, SCORES, OTHER_SCORES, mixed, resamples=8, seed=0),
        "scorer": fm.scorer("roc_auc", pos_label=0),
        "scorer with options": fm.scorer("f1", threshold=0.3, zero_division=1.0),
        "scorer of a formula": fm.scorer(OWN["g"]),
        "count_metric": fm.count_metric(g_mean, average="weighted", greater_is_better=False),
        "label_lists": fm.label_lists([[0, 2], [], [1]]),
        "label_lists of names": fm.label_lists([["c", "a"], [], ["b"]]),
        "ranked": fm.ranked([[2, 0], [1], [1, 1, 0]]),
        "ranked names": fm.ranked([["c", "a"], ["b"], ["b", "b", "a"]]),
        "sparse_scores": fm.sparse_scores([[2, 0], [1, 2], [0, 1]], SCORES[:3, :2], 3),
        "torch": _used_torch_metrics(),
        "compute_metrics": _computer(has_batch=False),
        "compute_metrics with a batch": _computer(has_batch=True),
        "error of a cell": _error([[1, 2]], [[0.5, 0.5]]),
        "error of a missing value": _error([[1, 0]], [[0.5, np.nan]]),
        "error of a probability": _error([[1, 0]], [[0.5, 1.5]], "log_loss"),
        "error of the input": _error(["a", "b"], [[0.5, 0.5], [0.5, 0.5]]),
    }


# What stored objects do, as plain data.


def _plain(values):
    return np.asarray(values).tolist()


def _observe_report(report):
    return {
        "values": report.to_dict(),
        "per_label": {name: _plain(column) for name, column in report.per_label.items()},
        "thresholds": {name: _plain(value) for name, value in report.thresholds.items()},
        "bounds": dict(report.bounds),
        "undefined": dict(report.undefined),
        "notes": report.notes,
        "task": report.task,
        "label_names": report.label_names,
        # The released text had no reading above its tables.
        "text": str(report).removeprefix(getattr(report, "reading", "")).lstrip("\n"),
    }


def _observe_confusion(counts):
    averaged = [counts.precision, counts.recall, counts.f1, counts.jaccard, counts.specificity]
    whole = [counts.accuracy, counts.hamming_loss, counts.balanced_accuracy, counts.f1_metric]
    return {
        "counts": _plain([counts.tp, counts.fp, counts.fn, counts.tn]),
        "task": counts.task,
        "label_names": counts.label_names,
        "averages": [
            _plain(method(average=average))
            for method in averaged
            for average in ("macro", "micro", "weighted", None)
        ],
        "whole": [method() for method in whole],
        "agreement": [_unless_refused(counts.mcc), _unless_refused(counts.kappa)],
        "doubled": (counts + counts).f1(),
    }


def _unless_refused(method):
    try:
        return observe(method())
    except ValueError:
        return "refused"


def _observe_evaluator(evaluator):
    methods = ["result", "last_batch", "confusion", "confusion_matrix", "curves", "tune_thresholds"]
    return {name: _unless_refused(getattr(evaluator, name)) for name in methods}


class _Classifier:
    """A fitted scikit-learn classifier whose input is its probability of class 1."""

    classes_ = np.array([0, 1])

    def predict_proba(self, chances):
        return np.stack([1 - chances, chances], axis=1)

    def predict(self, chances):
        return (chances >= 0.5).astype(int)


def observe(thing):
    """Return what a result shows of itself through the public API, as plain data."""
    if isinstance(thing, fm.Report):
        return _observe_report(thing)
    if isinstance(thing, fm.Confusion):
        return _observe_confusion(thing)
    if isinstance(thing, fm.Evaluator):
        return _observe_evaluator(thing)
    if isinstance(thing, fm.ConfusionMatrix):
        cells = [_plain(thing.to_numpy()), _plain(thing.to_sparse().toarray())]
        return [cells, thing.shape, thing.label_names, thing.most_confused(3)]
    if isinstance(thing, fm.Interval | fm.Comparison):
        return [list(thing), _plain(thing.samples), thing.undefined]
    if isinstance(thing, Mapping):
        return {key: observe(value) for key, value in thing.items()}
    if isinstance(thing, list | fm.Curve):
        return [observe(value) for value in thing]
    return _plain(thing)


def use(name, thing):
    """Return what the object of `other_objects` with this name does, as plain data."""
    if name.startswith("scorer"):
        return [repr(thing), thing(_Classifier(), SCORES[:, 0], TRUTH[:, 0].astype(int))]
    if name == "count_metric":
        return observe(fm.evaluate(TRUTH, SCORES, {"own": thing}))
    if name.startswith(("label_lists", "ranked", "sparse_scores")):
        truth = [["a"], ["b"], ["a", "c"]] if "names" in name else [[0], [1], [0, 2]]
        return observe(fm.evaluate(fm.label_lists(truth), thing, ["f1", "mrr@3"]))
    if name == "torch":
        thing.update(OTHER_SCORES, TRUTH)
        return {key: value.item() for key, value in thing.compute().items()}
    if name.startswith("compute_metrics"):
        return thing((SCORES, CLASSES))
    if name.startswith("error"):
        return [isinstance(thing, ValueError), type(thing).__name__, str(thing)]
    return observe(thing)


def go_on(name, evaluator):
    """Return what the evaluator with this name gives, before and after a batch and a merge."""
    before = evaluator.result().to_dict() if name in PADDED else observe(evaluator)
    stream = evaluators()[name]
    evaluator.update(**stream.later)
    after_update = observe(evaluator)
    evaluator.merge(stream.evaluator())
    return {"before": before, "updated": after_update, "merged": observe(evaluator.result())}


PLOTTED = [
    *(f"report: {name}" for name in ("multilabel", "binary", "multiclass", "bins", "labels")),
    "report: class names",
    "report of an evaluator",
]


def drawn(report):
    """Return the title of each panel of a report's plot, and the sum of its lines' points."""
    from matplotlib import pyplot

    figure = report.plot()
    pyplot.close(figure)
    return [
        [axes.get_title(), sum(float(np.nansum(line.get_xydata())) for line in axes.lines)]
        for axes in figure.axes
    ]


def seeded():
    """Return the calls whose intervals must not change, by name."""
    mixed = ["f1_macro", "f1_samples", "roc_auc", "ks", "ece", "ndcg@2", "lrap", "fmax"]
    for_classes = ["f1_macro", "mcc", "roc_auc", "log_loss", "hit@2"]
    seed = {"resamples": 20, "seed": 1}
    one = functools.partial(fm.bootstrap, TRUTH, SCORES)
    two = functools.partial(fm.compare, TRUTH, SCORES, OTHER_SCORES)
    sparse = (_sparse(TRUTH), _sparse(SCORES * (SCORES > 0.3)))
    return {
        "rows": lambda: one(mixed, **seed),
        "weights": lambda: one(mixed, sample_weight=WEIGHTS, confidence=0.8, **seed),
        "groups": lambda: one(mixed, groups=GROUPS, **seed),
        "strata": lambda: one(mixed, stratify=CLASSES, **seed),
        "groups in strata": lambda: one(mixed, groups=GROUPS, stratify=GROUPS % 2, **seed),
        "sparse": lambda: fm.bootstrap(*sparse, mixed, **seed),
        "classes": lambda: fm.bootstrap(CLASSES, CHANCES, for_classes, **seed),
        "DeLong": lambda: one(["roc_auc", "roc_auc_micro"], method="delong"),
        "DeLong with groups": lambda: one(["roc_auc"], method="delong", groups=GROUPS),
        "compare": lambda: two(mixed, **seed),
        "compare with groups": lambda: two(mixed, groups=GROUPS, stratify=GROUPS % 2, **seed),
        "compare by DeLong": lambda: two(["roc_auc"], method="delong", sample_weight=WEIGHTS),
    }


# Files of thresholds.

TUNINGS = {
    "for each label": [],
    "common": ["--common", "--strict", "--metric", "jaccard"],
    "for a precision": ["--min-precision", "0.9", "--from-logits"],
}


def _command(folder, command, *arguments):
    _frame(TRUTH.astype(int)).to_csv(folder / "truth.csv", index=False)
    _frame(SCORES)[NAMES[::-1]].to_csv(folder / "scores.csv", index=False)
    files = [folder / "truth.csv", folder / "scores.csv"]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main([command, *map(str, files), *map(str, arguments)]) == 0
    return printed.getvalue()


def tuned(folder, name):
    """Return the text of the file that `fastmetrics tune` writes for this entry of `TUNINGS`."""
    _command(folder, "tune", "-o", folder / "tuned.json", *TUNINGS[name])
    return (folder / "tuned.json").read_text()


def scored_with(folder, text):
    """Return the values that `fastmetrics score` gives with a file of thresholds."""
    (folder / "given.json").write_text(text)
    printed = _command(folder, "score", "--threshold", folder / "given.json", "--json")
    return json.loads(printed)["metrics"]


# Writing it all down.


def load_checkpoint(folder, name, content):
    """Return the evaluator that `content` holds, with the formulas that a checkpoint lacks."""
    path = folder / "checkpoint.npz"
    path.write_bytes(content)
    return fm.Evaluator.load(path, metrics=OWN if name == "count_metric" else None)


def _stored(folder):
    """Return the bytes of each stored object, and what this release makes of those bytes."""
    stored = {"checkpoints": {}, "evaluators": {}, "pickles": {}, "thresholds": {}}
    for name, stream in evaluators().items():
        stream.evaluator().save(folder / "saved.npz")
        content = (folder / "saved.npz").read_bytes()
        stored["checkpoints"][name] = content, go_on(name, load_checkpoint(folder, name, content))
        content = pickle.dumps(stream.evaluator())
        stored["evaluators"][name] = content, go_on(name, pickle.loads(content))
    for name, thing in other_objects().items():
        content = pickle.dumps(thing)
        stored["pickles"][name] = content, use(name, pickle.loads(content))
    for name in TUNINGS:
        text = tuned(folder, name)
        stored["thresholds"][name] = text, scored_with(folder, text)
    stored["plots"] = {name: drawn(pickle.loads(stored["pickles"][name][0])) for name in PLOTTED}
    stored["intervals"] = {name: observe(call()) for name, call in seeded().items()}
    stored["values"] = every_metric()
    state = _used_torch_metrics().state_dict()
    stored["state_dict"] = {key: value.numpy().tobytes() for key, value in state.items()}
    return stored


def every_metric():
    """Return the value of each of `METRICS`."""
    return fm.evaluate(TRUTH, SCORES, METRICS, inverse_propensity=[1, 2, 3, 4]).to_dict()


def _lines(section):
    entries = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in section.items())
    return "{\n" + ",\n".join(entries) + "\n}"


def record(release):
    """Write the two files of the release that is imported, whose commit is `release`."""
    sections = {
        "names": _lines(public_names()),
        "flags": _lines(flags()),
        "choices": _lines(flag_choices()),
        "positional": _lines(positional_arguments()),
        "options": json.dumps(OPTIONS),
        "metrics": json.dumps(METRICS),
    }
    text = ",\n".join(f'"{name}": {section}' for name, section in sections.items())
    (CASES / f"released_{release}.json").write_text("{\n" + text + "\n}\n")
    with tempfile.TemporaryDirectory() as folder:
        content = pickle.dumps(_stored(Path(folder)))
    (CASES / f"released_{release}.pickle.xz").write_bytes(lzma.compress(content))
