"""The routes through the package, and what each may refuse.

A route is given a `Trial`, and yields what it found beside what the reference says, under a title.
"""

import contextlib
import io
import json
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import torch

import fastmetrics as fm
from fastmetrics._cli.main import main
from tests.routes import containers, reference
from tests.routes.problem import BINARY, MULTICLASS, Problem, chance, pick
from tests.routes.reference import table_of
from tests.test_device import on_device


class Trial(NamedTuple):
    """A problem, the metrics to ask for, and what a route needs for choices of its own."""

    problem: Problem
    metrics: list
    random: np.random.Generator
    folder: Path

    @property
    def names(self):
        return [metric.name for metric in self.metrics]

    def arguments(self):
        """Return the keywords of `evaluate`."""
        batch = containers.batch(self.problem, self.random)
        return {"metrics": self.names, **batch, **containers.options(self.problem)}

    def expected(self, rows=slice(None)):
        """Return the reference's values for these rows alone."""
        return reference.values(table_of(self.problem.take(rows)), self.metrics)


def _whole_report(trial, report, *, is_streamed=False):
    """Yield a report's values, and what shows that its labels are in the right order."""
    problem = trial.problem
    table = table_of(problem, is_streamed=is_streamed)
    yield "values", report, reference.values(table, trial.metrics)
    if problem.names and problem.target != BINARY:
        names = [problem.names[label] for label in table.labels]
        assert list(report.label_names or ()) == names
    if any(metric.family == "counts" for metric in trial.metrics):
        found = report.per_label.get("support", ())
        yield "support", _without_zeros(found), _without_zeros(table.weights @ table.true)


def _without_zeros(values):
    return {position: value for position, value in enumerate(values) if value}


def one_call(trial):
    yield from _whole_report(trial, fm.evaluate(**trial.arguments()))


def evaluator(trial):
    """Deal batches, some of them empty, to evaluators that are saved, loaded and merged."""
    problem, _, random, folder = trial
    options = containers.options(problem)
    evaluators = [fm.Evaluator(trial.names, **options) for _ in range(random.integers(1, 4))]
    cuts = np.sort(random.integers(0, len(problem) + 1, random.integers(0, 6)))
    has_truth = problem.true.any(axis=1)
    if not has_truth.all() and chance(random, 0.5):  # The first batches have only empty lists.
        problem = problem.take(np.argsort(has_truth, kind="stable"))
        cuts = np.sort([*cuts, np.count_nonzero(~has_truth)])
    for start, stop in pairwise([0, *cuts, len(problem)]):
        index = random.integers(len(evaluators))
        evaluators[index].update(**containers.batch(problem.take(slice(start, stop)), random))
        if chance(random, 0.3):
            evaluators[index].save(folder / "checkpoint.npz")
            evaluators[index] = fm.Evaluator.load(folder / "checkpoint.npz")
        if chance(random, 0.2):
            evaluators[index].result()  # Looking must change nothing.
    total, *others = evaluators
    for other in others:
        total.merge(other)
    report = total.result()
    yield from _whole_report(trial, report, is_streamed=True)
    # Only a stream counts a row that excludes every label, and it must say so.
    streamed = table_of(problem, is_streamed=True)
    if (streamed.counted != table_of(problem).counted).any():
        assert any("exclude every label" in note for note in report.notes)


def _draw_groups(trial):
    keys = ["north", "east", "south", "west"][: trial.random.integers(1, 5)]
    groups = trial.random.choice(keys, len(trial.problem))
    if trial.problem.target == MULTICLASS and chance(
        trial.random, 0.7
    ):  # One slice then has no prediction.
        groups = np.where(trial.problem.stored.any(axis=1), groups, "blank")
    return groups


def _each_slice(trial, groups, found):
    assert sorted(found) == sorted(set(groups))
    for key, values in found.items():
        part = trial.problem.take(groups == key)
        if part.target != MULTICLASS and not len(table_of(part).labels):
            continue  # It gets a blank column. `test_a_slice_without_any_label` holds it to a call.
        yield f"rows {np.flatnonzero(groups == key)}", values, trial.expected(groups == key)


def slices(trial):
    groups = _draw_groups(trial)
    yield from _each_slice(trial, groups, fm.evaluate_by(groups, **trial.arguments()))


def table(trial):
    is_sliced = trial.random.random() < 0.5
    groups = _draw_groups(trial) if is_sliced else None
    arguments = trial.arguments()
    arguments["y_score"] = {"model": arguments["y_score"]}
    found = {}
    for line in fm.table(**arguments, by=groups):
        found.setdefault(line.get("by"), {})[line["metric"]] = line["value"]
    if is_sliced:
        yield from _each_slice(trial, groups, found)
    else:
        yield "all the rows", found[None], trial.expected()


def rows(trial):
    found = fm.evaluate_rows(**trial.arguments())
    table = table_of(trial.problem)
    for row in trial.random.permutation(len(trial.problem))[:20]:
        expected = {
            metric.name: reference.value_of_row(table, metric, row) for metric in trial.metrics
        }
        yield f"row {row}", {name: values[row] for name, values in found.items()}, expected


def kinds(trial):
    problem = trial.problem
    if problem.is_open and not problem.names:  # The kinds say how many ids there are.
        in_use = len(table_of(problem).labels)
        width = trial.random.integers(in_use, problem.width + 1)  # `exclude` may have more.
        problem = replace(problem.first_labels(width), declared_by="num_classes")
    table = table_of(problem)
    kind_of = trial.random.choice(["head", "torso", "tail"], len(table.labels))
    given = kind_of
    if problem.names and (problem.is_open or chance(trial.random, 0.5)):
        names = [problem.names[label] for label in table.labels]
        given = dict(sorted(zip(names, kind_of, strict=True)))
    found = fm.evaluate_by_label(given, **trial.arguments())
    for kind in np.unique(kind_of[table.covered]):
        members = kind_of == kind
        expected = {
            metric.name: reference.value_of_kind(table, metric, members) for metric in trial.metrics
        }
        yield f"labels {table.labels[members]}", found[kind], expected


def resamples(trial):
    count = len(trial.problem)
    drawn = trial.random.integers(0, count, (3, count))
    found = fm.bootstrap(resamples=drawn, **trial.arguments())
    yield "values", {name: interval.value for name, interval in found.items()}, trial.expected()
    table = table_of(trial.problem)
    for index, rows in enumerate(drawn):
        samples = {name: interval.samples[index] for name, interval in found.items()}
        yield f"rows {rows}", samples, reference.values(table.take(rows), trial.metrics)


def confusion_matrix(trial):
    arguments = trial.arguments()
    for name in ("metrics", "zero_division"):
        arguments.pop(name, None)
    found = fm.confusion_matrix(**arguments).to_numpy()
    table = table_of(trial.problem)
    expected = (table.true.T * table.weights) @ table.predicted
    if "labels" in table.options:  # The matrix has these, in the caller's order.
        columns = [list(table.labels).index(label) for label in table.options["labels"]]
        expected = expected[np.ix_(columns, columns)]
    pairs = [{at: n for at, n in np.ndenumerate(matrix) if n} for matrix in (found, expected)]
    yield "pairs of classes", *pairs


def _lazy(value, random):
    """Return a container as a Dask collection with its own chunks, if Dask has one like it."""
    if not isinstance(value, np.ndarray | pd.DataFrame):
        return value
    pieces = int(random.integers(1, 4))
    if isinstance(value, pd.DataFrame):
        return dd.from_pandas(value, npartitions=pieces)
    if value.dtype.kind == "U":
        return dd.from_pandas(pd.Series(value), npartitions=pieces)
    return da.from_array(value, chunks=-(-len(value) // pieces))


def with_dask(trial):
    arguments = trial.arguments()
    lazy = pick(trial.random, [["y_score"], ["y_true", "y_score", "sample_weight"]])
    for name in lazy:
        arguments[name] = _lazy(arguments.get(name), trial.random)
    with dask.config.set(scheduler="synchronous"):
        report = fm.evaluate(**arguments)
    yield from _whole_report(trial, report)


def _stays_on_device(problem):
    """Return whether the rows are plain enough that none may be copied to the host."""
    if problem.excluded is not None or len(problem.options.get("ignore_index", ())) > 1:
        return False
    if {"min_grade", "ties"} & problem.options.keys():
        return False
    return problem.truth_form in ("vector", "array", "class ids")


def device(trial):
    arguments = trial.arguments()
    arguments["y_score"] = torch.tensor(arguments["y_score"])
    if trial.problem.truth_form in ("vector", "array", "class ids") and chance(trial.random, 0.7):
        arguments["y_true"] = torch.tensor(arguments["y_true"])
    with on_device() as copied:
        report = fm.evaluate(**arguments)
    if _stays_on_device(trial.problem):
        assert copied == []
    yield from _whole_report(trial, report)


def _score(trial, *flags):
    """Run the command, and return what it printed."""
    arguments = containers.command_line(trial.problem, trial.random, trial.folder)
    arguments = ["score", *arguments, "--metrics", ",".join(trial.names), "--json", *flags]
    print("fastmetrics", *arguments)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        status = main(arguments)
    assert status == 0
    return json.loads(printed.getvalue())


def _values_in(result, expected):
    """Return the command's values. JSON has null for NaN, and also for an infinite loss."""
    values = dict(result["metrics"])
    for name, value in values.items():
        if value is None:
            values[name] = np.inf if expected[name] == np.inf else np.nan
    return values


def command(trial):
    expected = trial.expected()
    yield "values", _values_in(_score(trial), expected), expected


def command_by(trial):
    problem = trial.problem
    if problem.is_open and not problem.names:  # In files, an id that a slice lacks is no label.
        trial = trial._replace(problem=replace(problem, declared_by="num_classes"))
    groups = _draw_groups(trial)
    result = _score(trial, "--by", containers.write(trial.folder, "groups", groups) + ":label")
    for title, found, expected in _each_slice(trial, groups, result["groups"]):
        yield title, _values_in(found, expected), expected


# Each function below returns the reason why a metric is not asked for, or else None. No error is
# ever caught: whatever has no reason here must give the reference's answer.


def refused_everywhere(problem, metric):
    if problem.target == MULTICLASS:
        if problem.score_form == "classes" and not metric.family.startswith("counts"):
            return "Predicted classes have no scores and no order."
        if problem.excluded is not None and not metric.rules.reads_only_choices:
            return "Beside one class a row, exclude only limits what is chosen."
        if "top_k" in problem.options and metric.name in ("mcc", "kappa"):
            return "These are defined for one prediction a row."
    if metric.name.startswith("psp") and "inverse_propensity" not in problem.options:
        return "It needs propensities."
    return None


def _refuses_nothing(problem, metric):
    return None


def _refused_by_evaluator(problem, metric):
    if problem.is_open and not metric.rules.reads_only_choices:
        return "It depends on labels that a batch has not seen."
    return None


def _refused_for_rows(problem, metric):
    of_rows = ("accuracy", "subset_accuracy", "hamming_loss", "log_loss", "brier")
    if metric.name in of_rows or metric.name.endswith("_samples") or metric.family == "order":
        return None
    if metric.is_by_rank and not metric.name.startswith(("coverage", "psp")):
        return None
    return "It is no mean over rows."


def _refused_for_kinds(problem, metric):
    if problem.target == BINARY:
        return "There is one label."
    if not len(table_of(problem).labels):
        return "There is no label to give a kind."
    return None


def _refused_for_matrix(problem, metric):
    if problem.target != MULTICLASS or "top_k" in problem.options:
        return "A confusion matrix needs one true class and at most one predicted class a row."
    return None


def _refused_by_dask(problem, metric):
    if problem.score_form not in ("vector", "array", "frame", "classes"):
        return "Dask has no such container."
    return None


def _refused_on_device(problem, metric):
    if problem.score_form not in ("vector", "array"):
        return "The scores are no tensor."
    ranks_each_row = metric.family == "rankings" and metric.name.endswith("_samples")
    if not metric.family.startswith(("counts", "losses", "top", "rankings")) or ranks_each_row:
        return "It would make the whole call copy the scores to the host."
    needs_softmax = problem.target == MULTICLASS and problem.options.get("from_logits")
    if metric.family == "rankings" and needs_softmax:
        return "Ranking a softmax would make the whole call copy the scores to the host."
    return None


def _refused_by_command(problem, metric):
    if problem.score_form == "ranked" and not metric.rules.reads_only_choices:
        return "Lists in a file are read as label_lists are, so ranks do not become scores."
    if problem.is_open and problem.names and "labels" in problem.options:
        is_in_use = (problem.true | problem.stored).any(axis=0)
        if not is_in_use[problem.options["labels"]].all():
            return "--labels refuses a name that no file has, which is most likely misspelt."
    return None


class Route(NamedTuple):
    run: Callable
    refusal: Callable = _refuses_nothing

    def takes(self, problem, metric):
        return not (refused_everywhere(problem, metric) or self.refusal(problem, metric))


ROUTES = {
    "one call": Route(one_call),
    "evaluator": Route(evaluator, _refused_by_evaluator),
    "slices": Route(slices),
    "table": Route(table),
    "rows": Route(rows, _refused_for_rows),
    "kinds": Route(kinds, _refused_for_kinds),
    "resamples": Route(resamples),
    "confusion matrix": Route(confusion_matrix, _refused_for_matrix),
    "dask": Route(with_dask, _refused_by_dask),
    "device": Route(device, _refused_on_device),
    "command": Route(command, _refused_by_command),
    "command by": Route(command_by, _refused_by_command),
}
