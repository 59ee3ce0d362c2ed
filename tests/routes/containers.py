"""Show a problem as a user would: as arguments in Python, or as files and flags."""

import json

import numpy as np
import pandas as pd
import scipy.sparse

import fastmetrics as fm
from tests.routes.problem import (
    MULTICLASS,
    PADDING,
    SCORES_AS_LISTS,
    TRUTH_BY_NAME,
)

VALUE_FOR_EACH_LABEL = ("threshold", "label_weight", "inverse_propensity")


class Lists(list):
    """A list of ids or of names for each row, which is not yet wrapped for the package."""


def _lists(rows, names):
    return Lists([names[label] if names else int(label) for label in row] for row in rows)


def _classes(ids, names):
    return np.array(names)[ids] if names else ids


def _sparse(values, stored):
    """Return a CSR matrix that stores just these cells, even those that are 0."""
    rows, columns = np.nonzero(stored)
    starts = np.searchsorted(rows, np.arange(len(values) + 1))
    parts = (values[stored], columns.astype(np.int32), starts.astype(np.int32))
    return scipy.sparse.csr_array(parts, shape=values.shape)


def _truth(problem):
    form = problem.truth_form
    cells = (problem.true if problem.grades is None else problem.grades).astype(np.int8)
    ids = problem.true.argmax(axis=1)
    if problem.padded is not None:
        cells[problem.padded] = PADDING
        ids[problem.padded.any(axis=1)] = PADDING
    names = problem.names if form in TRUTH_BY_NAME else None
    match form:
        case "vector":
            return cells[:, 0]
        case "yes or no":
            return _classes(cells[:, 0], ["no", "yes"])
        case "array":
            return cells
        case "frame":
            return pd.DataFrame(cells, columns=problem.names)
        case "sparse":
            return _sparse(cells, cells != 0)
        case "class ids" | "class names":
            return _classes(ids, names)
        case "id lists" | "name lists":
            return _lists(map(np.flatnonzero, problem.true), names)


def _scores(problem, columns):
    scores = problem.scores.astype(np.float32)
    names = problem.names if problem.truth_form in (*TRUTH_BY_NAME, "frame") else None
    match problem.score_form:
        case "vector":
            return scores[:, 0]
        case "array":
            return scores
        case "frame":
            return pd.DataFrame(scores, columns=problem.names).iloc[:, columns]
        case "sparse":
            return _sparse(scores, problem.stored)
        case "classes":
            return _classes(problem.stored.argmax(axis=1), names)
        case "ranked" | "listed":
            orders = zip(np.argsort(-scores, axis=1), problem.stored, strict=True)
            return _lists((order[stored[order]] for order, stored in orders), names)


def _exclude(problem, columns):
    match problem.exclude_form:
        case "sparse":  # It has no names, so it follows the scores as they are given.
            cells = problem.excluded[:, columns]
            return _sparse(cells.astype(np.int8), cells)
        case "id lists":
            return _lists(map(np.flatnonzero, problem.excluded), None)
        case "name lists":
            return _lists(map(np.flatnonzero, problem.excluded), problem.names)


def _data(problem, random):
    """Return what belongs to a batch. Shuffled columns get a new order in each one."""
    columns = np.arange(problem.width)
    if problem.shuffles_columns:
        columns = random.permutation(columns)
    data = {
        "y_true": _truth(problem),
        "y_score": _scores(problem, columns),
        "sample_weight": problem.weights,
        "exclude": _exclude(problem, columns),
    }
    return {name: value for name, value in data.items() if value is not None}


def batch(problem, random):
    """Return the keywords that give the problem's rows to a function or to `update`."""
    data = _data(problem, random)
    for name, value in data.items():
        if name == "y_score" and problem.score_form == "ranked":
            data[name] = fm.ranked(value)
        elif isinstance(value, Lists):
            data[name] = fm.label_lists(value)
    return data


def options(problem):
    """Return the keywords that give the problem's options."""
    given = dict(problem.options)
    names = problem.names
    if "labels" in problem.by_name:
        given["labels"] = [names[label] for label in given["labels"]]
    for option in problem.by_name.intersection(VALUE_FOR_EACH_LABEL):
        given[option] = pd.Series(given[option], names).sort_index()
    if problem.score_form == "classes":
        given["task"] = MULTICLASS
    if problem.truth_form == "yes or no":
        given["label_names"] = ["no", "yes"]
    match problem.declared_by:
        case "num_classes":
            given["num_classes"] = problem.width
        case "label_names":
            given["label_names"] = names
        case "name to id":
            given["label_names"] = {name: names.index(name) for name in sorted(names)}
        case "id to name":
            given["label_names"] = {names.index(name): name for name in sorted(names)}
    return given


def write(folder, stem, value):
    """Write a container in the format that is most like it, and return the file's path."""
    if isinstance(value, Lists):
        path = folder / f"{stem}.jsonl"
        path.write_text("".join(json.dumps({"labels": row}) + "\n" for row in value))
    elif scipy.sparse.issparse(value):
        path = folder / f"{stem}.npz"
        scipy.sparse.save_npz(path, value)
    elif isinstance(value, pd.DataFrame):
        path = folder / f"{stem}.csv"
        value.to_csv(path, index=False)
    elif isinstance(value, pd.Series):
        path = folder / f"{stem}.csv"
        value.to_csv(path, header=False)
    elif value.dtype.kind == "U":
        path = folder / f"{stem}.csv"
        pd.DataFrame({"label": value}).to_csv(path, index=False)
    else:
        path = folder / f"{stem}.npy"
        np.save(path, value)
    return str(path)


def _flag(option):
    return "--" + option.replace("_", "-")


def command_line(problem, random, folder):
    """Write the problem's files, and return the arguments that `fastmetrics score` needs."""
    paths = {name: write(folder, name, value) for name, value in _data(problem, random).items()}
    arguments = [paths.pop("y_true"), paths.pop("y_score")]
    arguments += [f"{_flag(name)}={path}" for name, path in paths.items()]
    given = options(problem)
    if problem.target == MULTICLASS:
        given["task"] = MULTICLASS
    if problem.score_form in SCORES_AS_LISTS:
        given["cells"] = ["auto", "lists"]
    if isinstance(given.get("label_names"), dict):
        given["label_names"] = problem.names
    for option, value in given.items():
        if isinstance(value, bool):
            arguments += [_flag(option)] if value else []
        elif isinstance(value, pd.Series) or option in ("label_weight", "inverse_propensity"):
            arguments.append(f"{_flag(option)}={write(folder, option, value)}")
        else:
            arguments.append(f"{_flag(option)}={','.join(map(str, np.atleast_1d(value)))}")
    return arguments
