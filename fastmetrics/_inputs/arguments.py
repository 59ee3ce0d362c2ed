"""From the arguments of a call to its batch.

`read_batch` is the whole way. Its two halves, `read_arguments` and `make_batch`, serve the callers
that have something to do in between.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from fastmetrics._inputs import dicts
from fastmetrics._inputs.axes import flattened, for_each_row, refuse_unlike_tensors
from fastmetrics._inputs.batch import Batch, Scrutiny
from fastmetrics._inputs.columns import MatchedSides, match_exclude, match_sides
from fastmetrics._inputs.conflicts import Fact, facts_of, refuse_conflicts
from fastmetrics._inputs.containers import as_dense, as_matrix, as_side, together
from fastmetrics._inputs.findings import LARGE_IDS
from fastmetrics._inputs.flat import Lines, check_weights_of_queries, read_lines
from fastmetrics._inputs.forms import (
    signs_of_emptied_rows,
    with_detail,
    with_index_columns,
    with_min_grade,
    with_origins,
    with_row_axes,
    with_soft_labels,
)
from fastmetrics._inputs.grades import as_grades, facts_of_grades
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.large_ids import have_large_ids, with_ids_as_names
from fastmetrics._inputs.lists import named_if_blank
from fastmetrics._inputs.matrix import Matrix, check_row_order
from fastmetrics._inputs.options import Options, parse_options
from fastmetrics._inputs.soft import SoftTarget
from fastmetrics._inputs.tags import batch_of_tags, refuse_beside_tags
from fastmetrics._inputs.target import (
    CellTarget,
    ClassTarget,
    Decision,
    RealTarget,
    Target,
    shapes_of,
)
from fastmetrics._support.errors import AxesError, InputError, option
from fastmetrics._support.types import BINARY, MULTICLASS, REGRESSION, TAGGING, Data


class Arguments(NamedTuple):
    """The two sides as matrices, each row's weight and query, and the rows' shape if not flat."""

    truth: Matrix
    scores: Matrix
    weights: Data
    row_shape: tuple[int, ...] | None
    queries: Data = None

    def with_blank_lists_named(self) -> "Arguments":
        """Return the arguments with lists of names in place of any that are blank."""
        return self._replace(truth=named_if_blank(self.truth), scores=named_if_blank(self.scores))


def read_batch(
    y_true: Data,
    y_score: Data,
    sample_weight: Data,
    options: Options,
    *,
    exclude: Data = None,
    queries: Data = None,
    hold: bool = False,
) -> Batch:
    """Return the batch of a call that has all its rows.

    With `hold`, Dask frames are persisted, so that rows keep their numbers from pass to pass.
    """
    arguments = read_arguments(y_true, y_score, sample_weight, options, queries=queries, hold=hold)
    batch = whole_batch(
        arguments.truth,
        arguments.scores,
        arguments.weights,
        options,
        exclude,
        queries=arguments.queries,
    )
    return with_row_shape(batch, arguments.row_shape)


def with_row_shape(batch: Batch, row_shape: tuple[int, ...] | None) -> Batch:
    """Return a new batch, which now knows the shape of its rows if they lie along several axes."""
    batch.row_shape = row_shape
    if row_shape is not None and len(row_shape) > 1:
        batch.match = with_row_axes(batch.match, len(row_shape))
    return batch


def read_arguments(
    y_true: Data,
    y_score: Data,
    sample_weight: Data,
    options: Options,
    *,
    queries: Data = None,
    hold: bool = False,
    names: tuple[str, str] = ("y_true", "y_score"),
) -> Arguments:
    """Recognize the containers of the arguments, and flatten tensors into rows.

    Errors call the two sides by these `names`.
    """
    y_true, y_score, row_shape = flattened(y_true, y_score, options, names)
    weights = weights_for(sample_weight, row_shape)
    given = {"y_true": y_true, "y_score": y_score, "sample_weight": weights, "queries": queries}
    try:
        true_rows, score_rows, weights, queries = together(given, hold=hold)
        truth, scores = read_sides(true_rows, score_rows, names)
    except AxesError:
        if options.task == REGRESSION:
            raise InputError(
                "Regression needs two vectors or two matrices. Flatten the sides, or name the axis "
                "of their columns with ",
                option("label_axis"),
                ".",
            ) from None
        refuse_unlike_tensors(y_true, y_score)
        raise
    return Arguments(truth, scores, weights, row_shape, queries)


def read_sides(
    y_true: Data, y_score: Data, names: tuple[str, str] = ("y_true", "y_score")
) -> tuple[Matrix, Matrix]:
    """Return the two sides as matrices, which errors call by these names."""
    if dicts.is_dict(y_true):
        truth = dicts.read_truth(y_true, names[0])
    else:
        truth = as_side(y_true, names[0], is_truth=True)
    return truth, read_scores(y_score, truth, names[1])


def read_scores(y_score: Data, truth: Matrix, argument: str) -> Matrix:
    """Return one model's scores as a matrix. Those of a dict get the rows of the truth."""
    if dicts.is_dict(y_score) or dicts.keys_of(truth) is not None:
        return dicts.read_run(y_score, truth, argument)
    return as_side(y_score, argument)


def read_exclude(exclude: Data, truth: Matrix) -> Matrix:
    """Return `exclude` as a matrix. That of a dict gets the rows of the truth."""
    if dicts.is_dict(exclude):
        return dicts.read_exclude(exclude, truth)
    return as_side(exclude, "exclude", is_truth=True)


def weights_for(sample_weight: Data, row_shape: tuple[int, ...] | None) -> Data:
    """Return a weight for each row, from weights that may hold for a whole image or sequence."""
    weights, repeats = for_each_row(sample_weight, row_shape, "sample_weight")
    if repeats == 1:
        return weights
    return as_dense(weights, "sample_weight").repeat(repeats)


def whole_batch(
    truth: Matrix,
    scores: Matrix,
    sample_weight: Data,
    options: Options,
    exclude: Data = None,
    *,
    queries: Data = None,
) -> Batch:
    """Return the batch of two sides that have all the rows, of which there must be some."""
    if truth.rows == scores.rows == 0:
        raise ValueError(f"{truth.argument} and {scores.argument} are empty: no rows to score.")
    return make_batch(truth, scores, sample_weight, options, exclude, queries=queries)


def make_batch(
    truth: Matrix,
    scores: Matrix,
    sample_weight: Data,
    options: Options,
    exclude: Data = None,
    *,
    queries: Data = None,
    is_streamed: bool = False,
    earlier: LabelSpace | None = None,
    names_ids: bool = False,
) -> Batch:
    """Check the shapes of the sides, and decide their target and their label space.

    `is_streamed` says that other batches will be added to this one, and `earlier` is the space of
    those that have been. `names_ids` says that those had ids too large to be columns.
    """
    _check_rows(truth, scores)
    options = _with_file_options(options, truth)
    if options.task == REGRESSION:
        refuse_conflicts(_facts_of_regression(truth, scores, options, exclude))
    if options.task == TAGGING:
        refuse_beside_tags(options, exclude=exclude, queries=queries)
        return batch_of_tags(truth, scores, _read_weights(sample_weight, truth, scores), options)
    if truth.from_file is not None and truth.from_file.queries is not None:
        queries = truth.from_file.queries if queries is None else queries
        truth = replace(truth, from_file=replace(truth.from_file, queries=None))
    if queries is not None:
        lines = read_lines(
            truth,
            scores,
            sample_weight=sample_weight,
            exclude=exclude,
            queries=queries,
            options=options,
        )
        return _batch_of_lines(lines, options, is_streamed=is_streamed, earlier=earlier)
    if exclude is not None:
        exclude = read_exclude(exclude, truth)
    if not names_ids and (truth.lists is not None or scores.lists is not None):
        names_ids = have_large_ids([truth, scores] if exclude is None else [truth, scores, exclude])
    if names_ids:
        truth = with_ids_as_names(truth, options)
        scores = with_ids_as_names(scores, options)
        if exclude is not None and exclude.lists is not None:
            exclude = with_ids_as_names(exclude, options)
    spare_labels = None
    if is_streamed and exclude is not None and exclude.lists is not None:
        spare_labels = exclude
    matched = match_sides(truth, scores, options, earlier=earlier, spare_labels=spare_labels)
    target = _target_of(
        matched, options, has_exclusions=exclude is not None, is_streamed=is_streamed
    )
    if options.min_grade is not None:
        facts = facts_of_grades(options.min_grade, truth)
        refuse_conflicts(facts | target.facts(matched.truth, matched.scores))
        if truth.lists is None:  # Lists that repeat a label still name it once.
            matched = matched._replace(truth=as_grades(matched.truth))
    space = matched.space
    ignored_classes = target.ignored_labels(space.width)
    if ignored_classes:
        space = replace(space, ignored=ignored_classes)

    batch = Batch(
        truth=target.with_one_marker(matched.truth),
        scores=matched.scores,
        weights=_read_weights(sample_weight, matched.truth, matched.scores),
        exclude=exclude,
        options=options,
        target=target,
        space=space,
        match=matched.match,
    )
    batch.options = options.in_order_of(space, uses_threshold=batch.decision is Decision.THRESHOLD)
    if batch.weights is not None or truth.origin or scores.origin:
        batch.match = with_origins(batch.match, truth, scores, batch.weights)
    if options.min_grade is not None:
        batch.match = with_min_grade(batch.match, options.min_grade)
    if isinstance(target, SoftTarget):
        batch.match = with_soft_labels(batch.match)
    if names_ids:
        batch.match = with_detail(batch.match, LARGE_IDS)
    if truth.index is not None or scores.index is not None:
        batch.match = with_index_columns(batch.match, truth, scores)
    if exclude is not None or options.labels is not None or len(options.ignore_index) > 1:
        # The steps below would meet such a conflict first, and word it less well.
        refuse_conflicts(batch.facts())
        space.check_choice()
    if exclude is not None:
        batch.exclude = match_exclude(exclude, matched)
        if is_streamed and target.keeps_emptied_rows and batch.exclude.sparse:
            signs = batch.match.signs | signs_of_emptied_rows(batch.exclude, space)
            batch.match = batch.match._replace(signs=signs)
    return batch


def _batch_of_lines(
    lines: Lines, options: Options, *, is_streamed: bool, earlier: LabelSpace | None
) -> Batch:
    """Return the batch of flat lines, which is their binary task and knows their queries."""
    batch = make_batch(
        lines.truth,
        lines.scores,
        lines.weights,
        replace(options, task=BINARY),
        lines.exclude,
        is_streamed=is_streamed,
        earlier=earlier,
    )
    batch.queries = lines.queries
    batch.target = replace(batch.target, has_queries=True)
    check_weights_of_queries(batch)
    return batch


def silent(batch: Batch) -> Batch:
    """Return a new batch that no pass is to look at, for callers that give no reading or doubt."""
    batch.scrutiny = Scrutiny.NONE
    return batch


def _check_rows(truth: Matrix, scores: Matrix) -> None:
    if truth.rows != scores.rows:
        problem = f"{shapes_of(truth, scores)}: they must have the same number of rows."
        if truth.shape == scores.shape[::-1]:
            problem += " One is the other transposed."
        raise ValueError(problem)
    check_row_order(truth, scores)


def _facts_of_regression(
    truth: Matrix, scores: Matrix, options: Options, exclude: Data
) -> dict[str, str]:
    """Return what holds of a call of the regression task, before its sides are matched."""
    facts = facts_of(REGRESSION, *options.given_for_classes())
    if exclude is not None:
        facts[Fact.EXCLUDE] = ""
    for side in (scores, truth):
        if side.vocabulary is not None or side.lists is not None:
            facts[Fact.NAMES_LABELS] = side.argument
    from_file = truth.from_file
    if from_file is not None and from_file.options.get("task") not in (None, REGRESSION):
        facts[Fact.READ_AS_CLASSES] = truth.argument
    return facts


def _with_file_options(options: Options, truth: Matrix) -> Options:
    """Add the options that the reader of files has decided. The caller's own go first."""
    if truth.from_file is None:
        return options
    if truth.from_file.has_lost_grades and options.min_grade is not None:
        raise ValueError(
            f"The grades of {truth.argument} have been read as just true or false. To keep them, "
            "pass min_grade to fastmetrics.read."
        )
    if truth.from_file.options.get("task") == TAGGING and options.task not in (None, TAGGING):
        raise ValueError(f"{truth.argument} holds sequences of tags, and no {options.task} task.")
    decided = parse_options(**truth.from_file.options)
    changes: dict[str, Any] = {}
    for name in truth.from_file.options:
        if getattr(options, name) in (None, ()):
            changes[name] = getattr(decided, name)
    return replace(options, **changes)


def _target_of(
    matched: MatchedSides, options: Options, *, has_exclusions: bool, is_streamed: bool
) -> Target:
    """Return the target of matched sides, with the values of the truth that it leaves out."""
    if matched.task == REGRESSION:
        return RealTarget(matched.task, options.ignore_index)
    has_class_ids = matched.task == MULTICLASS and matched.truth.is_vector
    if options.soft_labels and not has_class_ids:
        if options.min_grade is not None:
            refuse_conflicts(facts_of("soft_labels", Fact.GRADES))
        ignored = () if matched.ignores_labels else options.ignore_index
        return SoftTarget(matched.task, ignored, has_exclusions=has_exclusions)
    if matched.task == MULTICLASS:
        return ClassTarget(
            task=matched.task,
            ignored=options.ignore_index,
            has_exclusions=has_exclusions,
            is_one_hot=not matched.truth.is_vector,
        )
    space = matched.space
    may_empty_rows = has_exclusions or bool(space.ignored)
    lacks_labels = space.is_open and (is_streamed or space.spare == space.width)
    return CellTarget(
        task=matched.task,
        ignored=() if matched.ignores_labels else options.ignore_index,
        has_exclusions=has_exclusions,
        keeps_emptied_rows=may_empty_rows and lacks_labels and not options.omit_nan,
        min_grade=options.min_grade,
    )


def _read_weights(sample_weight: Data, truth: Matrix, scores: Matrix) -> Matrix | None:
    if sample_weight is None:
        return None
    weights = as_matrix(dicts.in_rows_of(truth, sample_weight, "sample_weight"), "sample_weight")
    if weights.shape != (truth.rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but needs one weight for each of the "
            f"{truth.rows} rows."
        )
    check_row_order(truth, weights)
    check_row_order(scores, weights)
    return weights
