"""Whether a side's cells are numbers, classes or label lists, as far as its first rows show."""

from fastmetrics._files.flags import Flags
from fastmetrics._files.side import Side
from fastmetrics._files.words import BOOLEANS, are_words, is_text, number
from fastmetrics._inputs.names import column_numbers, real_names
from fastmetrics._support.types import MULTICLASS, MULTILABEL


def column_names(side: Side, flags: Flags) -> tuple[str, ...] | None:
    """The names that labels are matched to."""
    given = real_names(side.names) if flags.match_labels != "position" else None
    if given is None and flags.label_names and len(flags.label_names) == side.width:
        return tuple(flags.label_names)
    return given


def hold_labels(truth: Side, scores: Side, flags: Flags) -> tuple[bool, bool]:
    """For each side, whether it is one column that names its labels."""
    sides = truth, scores
    found = _by_their_look(truth, scores, flags)
    for side, cells in zip(sides, flags.cells, strict=True):
        if cells not in (None, "numbers") and side.width > 1:
            raise ValueError(
                f"{side.name} has {side.width:,} columns, but {cells} take one. Choose one with "
                "FILE:COLUMN."
            )
    first, second = (
        guessed if said is None else said != "numbers"
        for guessed, said in zip(found, flags.cells, strict=True)
    )
    return first, second


def _by_their_look(truth: Side, scores: Side, flags: Flags) -> tuple[bool, bool]:
    if truth.width > 1 and scores.width > 1:
        return False, False
    if truth.width > 1 or scores.width > 1:
        wide, narrow = (truth, scores) if truth.width > 1 else (scores, truth)
        labels = flags.task == MULTILABEL or bool(column_numbers(column_names(wide, flags)))
        labels = labels or (narrow.file.is_table if narrow is truth else _has_labels(narrow))
        return labels and narrow is truth, labels and narrow is scores
    if flags.task == MULTICLASS:
        named = bool(flags.not_missing) or any(map(_has_a_word, (truth, scores)))
        return named, named
    true_words, predicted_words = _has_labels(truth), _has_labels(scores)
    if true_words != predicted_words and _has_booleans(truth) and _has_booleans(scores):
        return True, True
    return true_words, true_words and (predicted_words or not are_words(truth.sample()))


def _has_labels(side: Side) -> bool:
    """Whether a column holds words or lists. `0,25` alone is taken as a number."""
    if not side.file.is_table:
        return False
    cells = side.sample()
    lists = sum(number(cell) is None for cell in cells if cell[:1].isdigit() or cell[:1] == "[")
    commas = any("," in cell and not cell.startswith(("0,", "1,", "-")) for cell in cells)
    return are_words(cells) or commas or (lists > 0 and not any("." in cell for cell in cells))


def _has_a_word(side: Side) -> bool:
    return _has_labels(side) or (side.file.is_table and any(is_text([c]) for c in side.sample()))


def _has_booleans(side: Side) -> bool:
    return side.file.is_table and any(cell.lower() in BOOLEANS for cell in side.sample())
