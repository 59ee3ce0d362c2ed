"""Which of a model's columns are its scores, and which only stand beside them.

Files of predictions often carry a row counter, a fold, the decision or a copy of the truth. Taken
for one more class, such a column gives a plausible wrong number. The headings decide where they
can, and otherwise the first rows show a suspect, and the error names the flag for each reading.
"""

import re
import shlex
from collections.abc import Sequence

import numpy as np

from fastmetrics._files import direction
from fastmetrics._files.cells import DISTANCE_HEADING, is_text, is_whole, listed, number
from fastmetrics._files.file import SAMPLE_ROWS
from fastmetrics._files.flags import Flags, for_role
from fastmetrics._files.reading import FileView, Reading
from fastmetrics._inputs.block import dense
from fastmetrics._inputs.names import Names, column_numbers, fold, real_names, unlike_classes
from fastmetrics._inputs.rows import widen
from fastmetrics._support.types import BINARY, MULTICLASS, REGRESSION, Array

_BOOKKEEPING_HEADING = re.compile(
    r"(?i)(k|cv)?[_ ]?fold(_?id)?|split|index|idx|level_0|row|ra?nk|dist(ance)?|epoch|labels"
)
_COLUMNS_ADVISED = 20
# The first rows of a wider table are not searched, which would take longer than reading it.
_WIDEST_SEARCHED = 256
# Fewer rows than this may count up by chance: beside other columns, and where all are needed.
_FEWEST_COUNTED = 3
_FEWEST_COUNTED_TO_DOUBT = 10
_SHORTEST_RANKING = 3
# A table of the truth, a decision and some scores has no more columns than this.
_FEW_COLUMNS = 6
# Rounded probabilities sum to 1 within this.
_SUM_TOLERANCE = 0.03


def with_scores_chosen(
    truth: FileView, model: FileView, flags: Flags, reading: Reading
) -> FileView:
    """Return the view of a model's scores, without the columns that headings show to be none.

    The rows of the two files must have been paired.
    """
    _check_truth_has_no_text(truth)
    said = for_role(flags.cells, "scores")
    if not model.is_table or said in ("classes", "lists"):
        return model
    namesake = _namesake(truth, model, flags)
    if namesake is not None:
        others = dict.fromkeys(model.columns, "not named as the truth is")
        del others[namesake]
        model = reading.record(model, columns=[namesake], left_out=model.left_out | others)

    if flags.task == REGRESSION:  # Ranks, distances and counts are numbers like any other.
        return model
    if len(model.columns) == 1 and flags.lower_is_better is None:
        direction.check_heading(model, model.columns[0])
    if said:
        return model
    if model.holds_vectors:
        _check_not_lists(truth, model)
    elif not model.is_chosen:
        if truth.width != model.width:
            _check_no_counter(truth, model, flags)
        if flags.lower_is_better is None:
            _doubt_counting(truth, model, flags, reading)
    return model


def _check_truth_has_no_text(truth: FileView) -> None:
    """Refuse a column of text among several of the truth, before the scores get the blame."""
    if not truth.is_table or not 1 < len(truth.columns) <= _FEW_COLUMNS:
        return
    for column in truth.columns:
        cells = truth.file.sample(column)
        if is_text(cells) and number(cells[0]) is None:
            raise ValueError(
                f"{truth.name} has {cells[0]!r:.60} at {truth.file.locate(0, column)}, which is "
                f"not a number, but its {truth.width} columns are taken for a label each. If one "
                f"column is the truth, choose it with {truth.file.path}:COLUMN. If one is a key, "
                "name it with --id."
            )


# A column that is named as the truth's is.


def _namesake(truth: FileView, model: FileView, flags: Flags) -> int | None:
    """Return the one of a model's several columns that has the heading of the truth's only one."""
    if truth.width > 1 or model.is_chosen or flags.match_labels or len(model.columns) < 2:
        return None
    if not real_names(truth.names) or not truth.names or not model.names:
        return None
    position = Names(model.names).find(truth.names[0])
    if position is None or truth.names[0] in truth.sample():  # It may be the name of a class.
        return None
    column = model.columns[position]
    with_fractions = [other for other in model.columns if _has_fractions(model, other)]

    if column in with_fractions and flags.task != REGRESSION:
        is_second_class = len(with_fractions) == model.width == 2 and position == 1
        if is_second_class or (flags.task == MULTICLASS and len(with_fractions) > 1):
            return None
        return column if _is_binary(truth) else None
    if unlike_classes(model.names):  # It is refused with better advice.
        return None
    has_rival = any(
        other != column and not _is_bookkeeping(model, other) for other in model.columns
    )
    if has_rival and _is_copy(truth, model, column):
        raise ValueError(
            f"{model.name} has the columns {listed(model.names)}, of which "
            f"{model.names[position]!r:.60} could be a copy of the truth. Choose the scores with "
            f"{model.file.path}:COLUMN, or several with {model.file.path}:A,B."
        )
    return column


def _is_binary(truth: FileView) -> bool:
    """Return whether the truth is one column, whose first cells are 0, 1 or missing."""
    if truth.width > 1:
        return False
    values = [number(cell) for cell in set(truth.sample())]
    return all(value is not None and not value > 1 for value in values)


def _is_copy(truth: FileView, model: FileView, column: int) -> bool:
    """Return whether a model's column has the truth's values in the truth's first rows."""
    true_cells = truth.sample()
    cells = model.file.sample(column)
    if model.row_order is not None:
        rows = model.row_order[: len(true_cells)]
        cells = model.file.text(column)(0, int(rows.max()) + 1)[rows].tolist()
    return all(map(_are_alike, true_cells, cells))


def _are_alike(first: str, second: str) -> bool:
    value = number(first)
    return fold(first) == fold(second) or (value is not None and value == number(second))


def _is_bookkeeping(model: FileView, column: int) -> bool:
    """Return whether a column is a fold, a rank or the like, and not a label with such a name."""
    heading = model.file.names[column] if model.file.names else ""
    if not _BOOKKEEPING_HEADING.fullmatch(heading):
        return False
    return bool(DISTANCE_HEADING.fullmatch(heading)) or not _has_fractions(model, column)


def _has_fractions(model: FileView, column: int) -> bool:
    return bool((_first_values(model, column) % 1 > 0).any())


def _first_values(view: FileView, column: int) -> Array:
    """Return the first numbers of a column, with NaN for any other cell and for an infinity."""
    values = np.array([number(cell) for cell in view.file.sample(column)], np.float64)
    return np.where(np.isfinite(values), values, np.nan)


# Whole numbers that are no scores.


def _check_not_lists(truth: FileView, model: FileView) -> None:
    """Refuse vectors if each could as well be a list of ids, and the truth could be so too."""
    if (truth.width == 1 or _could_be_lists(truth)) and _could_be_lists(model):
        raise ValueError(
            f"The cells of {model.name} could be lists of ids, best first, or a score for each "
            "label. Pass --cells lists for the first, or --cells auto,numbers for the second."
        )


def _could_be_lists(view: FileView) -> bool:
    """Return whether each of a file's first rows is a vector of distinct whole numbers from 0."""
    if not view.holds_vectors:
        return False
    matrix = view.numbers()
    rows = min(matrix.rows, matrix.block_rows, SAMPLE_ROWS)
    values = np.sort(widen(dense(matrix.read(0, rows))).astype(np.float64))
    are_ids = np.isfinite(values).all() and values.min() >= 0 and (np.floor(values) == values).all()
    return bool(are_ids and (values[:, 1:] > values[:, :-1]).all())


def _doubt_counting(truth: FileView, model: FileView, flags: Flags, reading: Reading) -> None:
    """Doubt a column that counts the rows, and rows that count the columns."""
    if model.file.rows < _FEWEST_COUNTED_TO_DOUBT:
        return
    may_be_ids = model.width == 1 and (flags.task == MULTICLASS or not _is_binary(truth))
    counters = [] if may_be_ids else _counters(model, flags)
    if counters:
        reading.doubt(
            f"The column {_flag_for(model, counters)} of {model.name} counts the rows, but is "
            "taken for scores. If it is a key, choose the scores with FILE:COLUMN. "
            + direction.ADVICE,
            model.name,
        )
    elif _SHORTEST_RANKING <= model.width <= _WIDEST_SEARCHED and _rows_count_columns(model):
        reading.doubt(
            f"Each row of {model.name} numbers its columns, as ranks or a ranking's ids do, but a "
            f"higher value is taken for a better score. {direction.ADVICE}",
            model.name,
        )


def _check_no_counter(truth: FileView, model: FileView, flags: Flags) -> None:
    """Refuse a column that counts the rows among several that are to be the labels'."""
    counters = _counters(model, flags)
    if counters and len(counters) < len(model.columns):
        flag = _flag_for(model, counters)
        remedy = f"Pass --ignore-columns {flag} to leave it out"
        if not model.names and truth.file.width > 1:  # That would take the truth's column too.
            others = [column for column in model.columns if column not in counters]
            remedy = f"Choose the others, as in {model.file.path}:{_flag_for(model, others)}"
        raise ValueError(
            f"The column {flag} of {model.name} counts the rows. {remedy}, or pass --cells "
            "auto,numbers to score it."
        )


def _counters(model: FileView, flags: Flags) -> list[int]:
    """Return the columns to be scored whose first cells rise by 1 from row to row."""
    columns = model.columns
    if len(columns) > _WIDEST_SEARCHED:
        columns = [columns[0], columns[-1]]
    counters = []
    for column in columns:
        cells = model.file.sample(column)[:_FEWEST_COUNTED]
        may_count = len(set(cells)) == _FEWEST_COUNTED and is_whole(fold(cells[0]))
        if may_count and (np.diff(_first_values(model, column)) == 1).all():
            counters.append(column)
    return [column for column in counters if _is_scored(model, column, flags)]


def _rows_count_columns(model: FileView) -> bool:
    """Return whether each of the first rows has the numbers from 0 or from 1, in any order."""
    if not is_whole(fold(model.sample()[0])):
        return False
    first_row = {model.file.sample(column)[0] for column in model.columns}
    if len(first_row) < model.width:
        return False
    values = np.sort(np.transpose([_first_values(model, column) for column in model.columns]))
    return values[0, 0] in (0, 1) and bool((values == values[0, 0] + np.arange(model.width)).all())


def _is_scored(model: FileView, column: int, flags: Flags) -> bool:
    """Return whether a column matters. Of two, the binary task takes only the second."""
    return not (flags.task == BINARY and model.width == 2 and column == model.columns[0])


def _flag_for(model: FileView, columns: Sequence[int]) -> str:
    """Return the value of `--ignore-columns` that names these columns."""
    names = model.file.names
    shown = [names[column] if names else str(column) for column in columns[:_COLUMNS_ADVISED]]
    return shlex.quote(",".join(shown))


# Columns that are no classes.


def check_all_are_classes(
    model: FileView, names: Sequence[str] | None, flags: Flags, *, true_classes: Sequence[str]
) -> None:
    """Refuse a column such as `prediction` or `fold` among those of classes, unless it is one.

    `names` are those by which the columns are matched to single classes, if they are.
    """
    if flags.match_labels or model.width < 2:
        return
    known = Names(true_classes)
    suspects = unlike_classes(names) or _unlike_the_others(model, flags)
    if model.names:
        suspects = [name for name in suspects if known.find(name) is None]
    if suspects:
        flag = shlex.quote(",".join(suspects[:_COLUMNS_ADVISED]))
        shown = listed(suspects) if model.names else f"the column {flag}"
        raise ValueError(
            f"Among the classes' scores, {model.name} has {shown}, which could hold something "
            f"else. Pass --ignore-columns {flag} to leave that out, or --match-labels name to "
            "score it as a class."
        )


def check_no_classes_beside_fractions(truth: FileView, model: FileView, flags: Flags) -> None:
    """Refuse a few columns of which one holds only class ids, and another holds fractions.

    The first is then likely a decision or a copy of the truth, unless each row sums to 1.
    """
    said = for_role(flags.cells, "scores")
    is_said = model.is_chosen or flags.match_labels is not None or said is not None
    if is_said or not model.is_table or not 1 < len(model.columns) <= _FEW_COLUMNS:
        return
    true_values = _first_values(truth, truth.columns[0])
    if np.isnan(true_values).all() or column_numbers(real_names(model.names)):
        return
    values = np.array([_first_values(model, column) for column in model.columns])
    has_fractions = (values % 1 > 0).any(axis=1)
    if not has_fractions.any() or not (abs(values.sum(axis=0) - 1) > _SUM_TOLERANCE).any():
        return
    classes = np.union1d(true_values, np.arange(model.width))
    for position in np.flatnonzero(~has_fractions).tolist():
        column = model.columns[position]
        cells = values[position]
        # A column of one value is a class that is never predicted, unless the truth starts so too.
        is_like_truth = cells.min() < cells.max() or bool((true_values == cells[0]).all())
        if is_like_truth and np.isin(cells, classes).all() and _is_scored(model, column, flags):
            scores = _flag_for(model, np.compress(has_fractions, model.columns).tolist())
            raise ValueError(
                f"The column {_flag_for(model, [column])} of {model.name} holds only classes, as a "
                "decision or a copy of the truth does, beside fractions. Choose the scores, as in "
                f"{model.file.path}:{scores}, or pass --cells auto,numbers to score every column "
                "as a class."
            )


def check_no_predicted_names(
    model: FileView, true_classes: Sequence[str], *, has_names: bool
) -> None:
    """Point out a column of the truth's class names, if the model cannot be scored without it.

    That is so if it is among the scores, or unless the model `has_names` for those.
    """
    if not model.is_table or model.is_chosen or model.file.width > _WIDEST_SEARCHED:
        return
    if not is_text(true_classes):
        return
    known = Names(true_classes)
    for column in model.columns if has_names else range(model.file.width):
        cells = model.file.sample(column)
        if is_text(cells) and any(known.find(cell) is not None for cell in cells):
            flag = _flag_for(model, [column])
            raise ValueError(
                f"{model.name} has class names in its column {flag}, beside other columns. If it "
                f"holds the predictions, choose it with {model.file.path}:{flag}. If others are a "
                f"score for each class, choose them with {model.file.path}:A,B and name them with "
                "--label-names."
            )


def _unlike_the_others(model: FileView, flags: Flags) -> list[str]:
    """Return the columns whose headings or values set them apart, as flags would name them."""
    if not model.is_table or model.holds_vectors or model.is_chosen:
        return []
    if for_role(flags.cells, "scores"):
        return []
    names = model.file.names
    suspects = []
    if names:
        suspects = [column for column in model.columns if _is_bookkeeping(model, column)]
    if not suspects and model.width <= _WIDEST_SEARCHED:
        suspects = _whole_beside_probabilities(model)
    suspects = [column for column in suspects if _is_scored(model, column, flags)]
    return [names[column] if names else str(column) for column in suspects]


def _whole_beside_probabilities(model: FileView) -> list[int]:
    """Return the columns of whole numbers that cannot be probabilities, as all the others are."""
    if not any(is_whole(fold(model.file.sample(column)[0])) for column in model.columns):
        return []
    values = np.array([_first_values(model, column) for column in model.columns])
    has_fractions = (values % 1 > 0).any(axis=1)
    others = values[has_fractions]
    if not others.size or (others < 0).any() or (others > 1).any():
        return []
    # Of two classes, one has fractions only if the other has.
    highest_probable = 0 if model.width == 2 else 1
    is_suspect = ~has_fractions & (values > highest_probable).any(axis=1)
    return [model.columns[position] for position in np.flatnonzero(is_suspect).tolist()]
